"""The types of a record's `evidence` and `fairness`. As in `record`, keys are never renamed."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from service.core.values import Value
from service.models.metrics import CostComparison, DecisionFigures


class ProfitCurves(TypedDict):
    """The profit at each approval rate, when applicants are approved in three different orders."""

    approval_rate: list[float]
    by_rule: list[float]
    by_risk: list[float]
    realised: list[float] | None


class CutoffFigures(TypedDict):
    """Approving exactly those with probability_bad <= cutoff. `bad_rate` is among them."""

    cutoff: float
    approval_rate: float
    bad_rate: float
    bad_rate_interval: list[float]
    profit: float


class RocCurve(TypedDict):
    bad_approved: list[float]
    good_approved: list[float]


class GroupFigures(TypedDict):
    group: str
    is_code: NotRequired[bool]
    rows: int
    bad: int
    approval_rate: float | None
    referral_rate: float | None
    bad_approved: float | None
    good_declined: float | None
    approval_interval: list[float]
    mean_probability_bad: float
    bad_rate: NotRequired[float]
    bad_approved_interval: NotRequired[list[float]]
    good_declined_interval: NotRequired[list[float]]
    bad_rate_interval: NotRequired[list[float]]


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


class Cell(TypedDict):
    """A `knot`, or some levels or special `values`. A cell with neither takes all else."""

    label: str
    knot: NotRequired[float]
    values: NotRequired[list[Value]]
    # For a single feature, in training. A number between two knots counts in part for each.
    rows: NotRequired[int]
    bad_rate: NotRequired[float | None]


class PointsTerm(TypedDict):
    """One feature or two. `cells` has a list for each, and `points` a dimension."""

    features: list[str]
    cells: list[list[Cell]]
    points: list[float] | list[list[float]]
    # For a feature that is in pairs too: its points plus their average.
    with_pairs: NotRequired[list[float]]


class TableFeature(TypedDict):
    """What a decision's reasons call a feature."""

    label: str
    reason_code: str


class PointsTable(TypedDict):
    """A scorecard. `reference` has the points of those who were only just approved."""

    base_points: float
    terms: list[PointsTerm]
    reference: dict[str, float]
    note: str
    # In an export, and not in a record, whose options have the same.
    features: NotRequired[dict[str, TableFeature]]
    # Likewise, the formulas that the table needs, in the order of computing.
    derived: NotRequired[dict[str, str]]


class GradeFigures(TypedDict):
    """A risk grade on the test rows. The last three are null if it has none.

    `p_value` is of a one-sided binomial test, and is low if more defaulted than predicted.
    """

    grade: str
    highest_probability_bad: float
    rows: int
    bad: int
    share: float
    mean_probability_bad: float | None
    bad_rate: float | None
    p_value: float | None


class HeldOutEvidence(TypedDict):
    savings_intervals: dict[str, list[float] | None]
    without_policy: DecisionFigures | None
    profit_curves: ProfitCurves
    cutoffs: NotRequired[list[CutoffFigures]]
    roc: RocCurve | None
    cost_deciles: list[CostComparison]
    groups: list[GroupedColumn]
    grades: NotRequired[list[GradeFigures]]


class Evidence(HeldOutEvidence):
    """What the validation report plots. All but the last two come from the test rows."""

    effects: FeatureEffects
    scorecard: NotRequired[PointsTable]


class Impact(TypedDict):
    """A group's approval rate over the most approved group's. Null if nobody is approved."""

    adverse_impact_ratio: float | None
    ratio_interval: list[float] | None
    flagged: bool


class ProtectedGroup(GroupFigures, Impact):
    pass


class Proxy(TypedDict):
    """`strength` is Cramér's V: 0 if it tells nothing of the group, and 1 if it tells all."""

    feature: str
    strength: float
    in_model: bool


class Alternative(TypedDict):
    """The same training without a proxy, on the same test rows. The ratio is the lowest group's."""

    without: str
    adverse_impact_ratio: NotRequired[float | None]
    ratio_change: NotRequired[float | None]
    profit: NotRequired[float]
    profit_change: NotRequired[float]
    profit_change_interval: NotRequired[list[float]]
    # Instead of the figures, why it could not be trained.
    error: NotRequired[str]


class Fairness(TypedDict):
    """How the decisions on the test rows fell on the groups of one protected feature."""

    feature: str
    groups: list[ProtectedGroup]
    proxies: list[Proxy]
    alternatives: NotRequired[list[Alternative]]
