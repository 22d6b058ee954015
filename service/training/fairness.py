"""The warnings about fairness in a version's record."""

import re
from collections.abc import Iterator

from service.domain.training_data import TrainingData
from service.evaluation.adverse_impact import FOUR_FIFTHS, lowest_group
from service.evaluation.value_groups import UNNAMED
from service.models.fairness import Fairness
from service.training.schemas import TrainingOptions

STRONG_PROXY = 0.5
# These match a name in lower case, with spaces between its words.
PROTECTED_WORD = re.compile(
    r"\b(sex|gender|(fe)?male|race|racial|ethnic\w*|religio\w*|nationality|national origin"
    r"|citizen\w*|foreign worker|marital\w*|marriage|married|civil status|personal status"
    r"|disab\w*|pregnan\w*|sexual\w*|birth\w*|dob|public assistance)\b"
)
# Not the age of an account or a car.
AGE = re.compile(
    r"((applicant|borrower|client|customer|person|co)s? )*age"
    r"( (in|at|of|years?|yrs|band|group|range|applicant|application|borrower))*"
)


def fairness_warnings(
    fairness: list[Fairness], options: TrainingOptions, data: TrainingData
) -> list[str]:
    protected, beside = options.protected or [], options.inputs_beside_the_model()
    warnings = [
        f"The rule {rule.name!r} reads {name!r}, which is protected. Check that the law allows it."
        for rule, condition in zip(data.overlay.rules, data.overlay.conditions, strict=True)
        for name in protected
        if name in condition.inputs
    ]
    inputs = {*data.types, *data.overlay.types, *beside["cost_formula"]}.difference(protected)
    warnings += [
        f"{name!r} looks like a protected characteristic, and decisions may depend on it. "
        "To keep it out of the model and test for unfair treatment, use the option protected."
        for name in sorted(inputs)
        if looks_protected(name)
    ]
    return warnings + [text for each in fairness for text in _findings(each)]


def looks_protected(name: str) -> bool:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    return bool(PROTECTED_WORD.search(words) or AGE.fullmatch(words))


def _findings(tested: Fairness) -> Iterator[str]:
    name, lowest = tested["feature"], lowest_group(tested["groups"])
    if sum(each["group"] not in UNNAMED for each in tested["groups"]) < 2:
        yield f"The test rows have under two groups of {name!r}, so fairness could not be tested."
    if lowest and lowest["flagged"]:
        low, high = lowest["ratio_interval"]
        doubt = " With so few rows, that may be chance." if high >= FOUR_FIFTHS else ""
        yield (
            f"One group of {name!r} has an adverse impact ratio of "
            f"{lowest['adverse_impact_ratio']:.2f} (95% interval {low:.2f} to {high:.2f}), "
            f"which is below four fifths.{doubt}"
        )
    for proxy in tested["proxies"]:
        if proxy["in_model"] and proxy["strength"] >= STRONG_PROXY:
            yield (
                f"{proxy['feature']!r} stands in for {name!r}, with a strength of "
                f"{proxy['strength']:.2f}. The model can tell the groups apart through it."
            )
