"""Less discriminatory alternatives to a scorecard: the same training without a proxy."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cssvm.limits import Referral
from cssvm.tuned import FittedRule
from service.core.errors import InvalidInput
from service.core.training_data import TrainingData
from service.models.fairness import Alternative, Fairness
from service.training.evaluation.actions import Actions
from service.training.evaluation.adverse_impact import lowest_group
from service.training.evaluation.baselines import Estimator
from service.training.evaluation.deciding import assess_rows, decide_rows, version_of
from service.training.evaluation.groups import protected_figures
from service.training.evaluation.intervals import mean_with_interval
from service.training.fitting import estimator, fit
from service.training.limits import rule_of
from service.training.schemas import TrainingOptions

PROXIES_TRIED = 3


class Tested(NamedTuple):
    # By protected feature, the lowest group's.
    ratios: dict[str, float | None]
    mistake_costs: NDArray


def add_alternatives(
    fairness: list[Fairness],
    measured: tuple[Estimator, FittedRule],
    development: TrainingData,
    test: TrainingData,
    options: TrainingOptions,
) -> None:
    own = _tested(*measured, development, test)

    @cache
    def without(proxy: str) -> Tested:
        rows = _dropping(proxy, development)
        model = fit(estimator(options, rows), rows, lambda _: None)
        return _tested(model, rule_of(model, rows, options.policy), rows, test)

    def alternative(protected: str, proxy: str) -> Alternative:
        try:
            other = without(proxy)
        except InvalidInput as error:  # the limits may be out of reach without it
            return {"without": proxy, "error": error.detail}
        before, after = own.ratios[protected], other.ratios[protected]
        gained = own.mistake_costs - other.mistake_costs
        _, low, high = mean_with_interval(gained)
        return {
            "without": proxy,
            "adverse_impact_ratio": after,
            "ratio_change": None if before is None or after is None else after - before,
            "profit": float(test.at_stake[test.good].sum() - other.mistake_costs.sum()),
            "profit_change": float(gained.sum()),
            "profit_change_interval": [low * len(test), high * len(test)],
        }

    for each in fairness:
        proxies = [proxy["feature"] for proxy in each["proxies"] if proxy["in_model"]]
        tried = proxies[:PROXIES_TRIED] if len(development.types) > 1 else []
        each["alternatives"] = [alternative(each["feature"], proxy) for proxy in tried]


def _tested(
    model: Estimator, fitted: FittedRule, fitted_to: TrainingData, test: TrainingData
) -> Tested:
    version = version_of(model.scorer_, fitted.rule, fitted_to, model.dropped_)
    found = assess_rows(version, test)
    actions = Actions(decide_rows(version, test, found).actions, fitted.rule.referral or Referral())
    groups = protected_figures(actions, found.probability_negative, test)
    lowest = {name: lowest_group(each) for name, each in groups.items()}
    ratios = {name: each["adverse_impact_ratio"] if each else None for name, each in lowest.items()}
    return Tested(ratios, actions.mistake_costs(test))


def _dropping(name: str, data: TrainingData) -> TrainingData:
    def others(by_feature: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in by_feature.items() if key != name}

    return replace(
        data, types=others(data.types), columns=others(data.columns), special=others(data.special)
    )
