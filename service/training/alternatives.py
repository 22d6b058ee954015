"""Less discriminatory alternatives to a scorecard: the same training without a proxy."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

from service.core.errors import InvalidInput
from service.core.training_data import TrainingData
from service.models.evidence import Alternative, Fairness, ProtectedGroup
from service.training.evaluation.actions import Actions, assess_rows, decide_rows
from service.training.evaluation.adverse_impact import lowest_group
from service.training.evaluation.groups import protected_figures
from service.training.evaluation.intervals import mean_with_interval
from service.training.fitting import ModelFit, estimator, fit
from service.training.schemas import TrainingOptions

PROXIES_TRIED = 3


class _TestResult(NamedTuple):
    # By protected feature.
    groups: dict[str, list[ProtectedGroup]]
    # For each test row.
    mistake_costs: NDArray


def add_alternatives(
    fairness: list[Fairness],
    mistake_costs: NDArray,
    development: TrainingData,
    test: TrainingData,
    options: TrainingOptions,
) -> None:
    """Train without each of the strongest proxies. `mistake_costs` are the measured fit's."""

    @cache
    def result_without(proxy: str) -> _TestResult:
        return _train_and_test(_without_feature(proxy, development), test, options)

    def alternative(tested: Fairness, proxy: str) -> Alternative:
        try:
            result = result_without(proxy)
        except InvalidInput as error:  # the limits may be out of reach without it
            return {"without": proxy, "error": error.detail}
        before = _lowest_ratio(tested["groups"])
        after = _lowest_ratio(result.groups[tested["feature"]])
        gained = mistake_costs - result.mistake_costs
        _, low, high = mean_with_interval(gained)
        return {
            "without": proxy,
            "adverse_impact_ratio": after,
            "ratio_change": None if before is None or after is None else after - before,
            "profit": float(test.at_stake[test.good].sum() - result.mistake_costs.sum()),
            "profit_change": float(gained.sum()),
            "profit_change_interval": [low * len(test), high * len(test)],
        }

    for tested in fairness:
        proxies = [proxy["feature"] for proxy in tested["proxies"] if proxy["in_model"]]
        tried = proxies[:PROXIES_TRIED] if len(development.types) > 1 else []
        tested["alternatives"] = [alternative(tested, proxy) for proxy in tried]


def _train_and_test(
    rows: TrainingData, test: TrainingData, options: TrainingOptions
) -> _TestResult:
    model = fit(estimator(options, rows), rows, lambda _: None)
    version = ModelFit.of(model, rows, options.policy, will_serve=not options.refit).version
    assessment = assess_rows(version, test)
    actions = Actions.decided(version, decide_rows(version, test, assessment))
    groups = protected_figures(actions, assessment.probability_negative, test)
    return _TestResult(groups, actions.mistake_costs(test))


def _lowest_ratio(groups: list[ProtectedGroup]) -> float | None:
    lowest = lowest_group(groups)
    return lowest["adverse_impact_ratio"] if lowest else None


def _without_feature(name: str, data: TrainingData) -> TrainingData:
    def others(by_feature: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in by_feature.items() if key != name}

    return replace(
        data, types=others(data.types), columns=others(data.columns), special=others(data.special)
    )
