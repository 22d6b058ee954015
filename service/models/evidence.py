"""The type of what the validation report plots. As in `record`, keys are never renamed."""

from typing import Literal

from typing_extensions import TypedDict

from service.models.metrics import CostComparison, DecisionFigures


class ProfitCurves(TypedDict):
    """The profit at each approval rate, when applicants are approved in three different orders."""

    approval_rate: list[float]
    by_rule: list[float]
    by_risk: list[float]
    realised: list[float] | None


class RocCurve(TypedDict):
    bad_approved: list[float]
    good_approved: list[float]


class GroupFigures(TypedDict):
    group: str
    rows: int
    bad: int
    approval_rate: float | None
    referral_rate: float | None
    bad_approved: float | None
    good_declined: float | None
    approval_interval: list[float]
    mean_probability_bad: float


class GroupedColumn(TypedDict):
    """The rates for each value of a column that the training named in `groups`."""

    column: str
    groups: list[GroupFigures]


class ValueEffect(TypedDict):
    value: str
    rows: int
    effect: float


class FeatureEffect(TypedDict):
    feature: str
    size: float
    bands: list[ValueEffect]


class FeatureEffects(TypedDict):
    """Strongest first. An effect is against the average applicant, and positive for more risk."""

    scale: Literal["log_odds", "score"]
    rows: int
    features: list[FeatureEffect]


class Evidence(TypedDict):
    """What the validation report plots. All but `effects` comes from the test rows."""

    savings_intervals: dict[str, list[float] | None]
    without_policy: DecisionFigures | None
    profit_curves: ProfitCurves
    roc: RocCurve | None
    cost_deciles: list[CostComparison]
    groups: list[GroupedColumn]
    effects: FeatureEffects
