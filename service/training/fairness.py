"""The warnings about fairness in a version's record."""

from collections.abc import Iterator

from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.evidence import Fairness
from service.training.evaluation.adverse_impact import FOUR_FIFTHS, lowest_group
from service.training.evaluation.value_groups import is_of_people
from service.training.protection import looks_like_age, looks_protected
from service.training.schemas import TrainingOptions

STRONG_PROXY = 0.5


def fairness_warnings(
    fairness: list[Fairness], options: TrainingOptions, data: TrainingData
) -> list[Notice]:
    protected = options.protected or []
    warnings = [
        notice("rule_reads_protected", rule.name, feature=name)
        for rule, condition in zip(data.overlay.rules, data.overlay.conditions, strict=True)
        for name in protected
        if name in condition.inputs
    ]
    inputs = {*data.types, *data.overlay.types, *options.inputs_beside_the_model()["cost_formula"]}
    inputs.update(data.derived.sources(inputs))
    warnings += [
        notice("looks_protected", name)
        for name in sorted(inputs.difference(protected))
        if looks_protected(name) or looks_like_age(name)
    ]
    return warnings + [finding for tested in fairness for finding in _findings(tested)]


def _findings(tested: Fairness) -> Iterator[Notice]:
    name = tested["feature"]
    if sum(map(is_of_people, tested["groups"])) < 2:
        yield notice("too_few_groups", name)
    lowest = lowest_group(tested["groups"])
    if lowest and lowest["flagged"]:
        low, high = lowest["ratio_interval"]
        key = "adverse_impact.unsure" if high >= FOUR_FIFTHS else "adverse_impact"
        yield notice(key, name, ratio=lowest["adverse_impact_ratio"], low=low, high=high)
    for proxy in tested["proxies"]:
        if proxy["in_model"] and proxy["strength"] >= STRONG_PROXY:
            yield notice("proxy", proxy["feature"], protected=name, strength=proxy["strength"])
