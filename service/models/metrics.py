"""The type of a version's metrics. As in `record`, keys may be added to but never renamed."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict


class DecisionFigures(TypedDict):
    """How some decisions did on the test rows. A figure that they leave undefined is null."""

    savings: float | None
    cost: float | None
    profit: NotRequired[float | None]
    realised_profit: NotRequired[float | None]
    approval_rate: float | None
    referral_rate: NotRequired[float | None]
    bad_approved: float | None
    good_declined: float | None
    bad_rate_among_approved: NotRequired[float | None]
    share_of_losses_approved: NotRequired[float | None]


class ProbabilityFigures(TypedDict, total=False):
    auc: float | None
    gini: float | None
    ks: float | None
    brier: float | None
    log_loss: float | None
    mean_probability_bad: float | None


class Lead(TypedDict):
    """The money by which the version beat a baseline, with its 95% interval."""

    money: float
    interval: list[float]
    winner: Literal["version", "baseline", "unclear"]


class BaselineFigures(DecisionFigures, ProbabilityFigures):
    """A simpler way to decide, on the same test rows."""

    lead: Lead
    realised_profit_lead: Lead | None
    verdict: str


class CostComparison(TypedDict):
    """What some decisions were expected to cost and did cost. A negative cost is a gain."""

    expected_cost: float
    realised_cost: float
    standard_error: float


class Decile(TypedDict):
    """The bad rate in a tenth of the rows."""

    predicted: float
    observed: float


class ReliabilityFigures(CostComparison):
    rows: int
    decile_gap: float
    deciles: list[Decile]


class Reliability(TypedDict):
    """Whether the probabilities and expected costs came true."""

    all: ReliabilityFigures
    largest_tenth: ReliabilityFigures


class ReachedRate(TypedDict):
    """rate = errors / among, with its exact 95% interval. `approval_rate` counts approvals."""

    limit: float
    rate: float | None
    interval: list[float]
    errors: int
    among: int


class Thresholds(TypedDict, total=False):
    """On the score under the rule svm_sign, and otherwise on the probability."""

    approve_from_score: float
    decline_below_score: float
    approve_at_a_loss_from_score: float
    approve_up_to_probability_bad: float
    decline_above_probability_bad: float
    approve_at_a_loss_up_to_probability_bad: float


class PlacedRule(TypedDict):
    """The surcharges and the cut-offs that meet the limits."""

    surcharge_on_gain: float
    surcharge_on_loss: float
    thresholds: Thresholds | None


class ForcedApprovals(TypedDict):
    """The test rows that `approval_rate` approved although declining was expected to cost less."""

    rows: int
    expected_loss: float


class TurnedAway(TypedDict):
    """The test rows that a surcharge kept from approval. `safer` is than the median approved."""

    rows: int
    safer: int
    mean_gain: float
    mean_gain_approved: float


class LimitFigures(TypedDict):
    """The rates reached under the limits, and what the limits cost."""

    reached: dict[str, ReachedRate]
    confidence: float | None
    guarantee_rows: int
    overridden: float
    cost_of_limits: float
    standard_error: float
    with_limits: DecisionFigures
    without_limits: DecisionFigures
    probability_cutoff: DecisionFigures | None
    # The measured fit's. A refit has its own, in the record's `decision_rule`.
    rule: NotRequired[PlacedRule]
    forced_approvals: NotRequired[ForcedApprovals]
    turned_away: NotRequired[TurnedAway]


class RuleFigures(TypedDict):
    """The test rows that a policy rule `caught`, and those whose decision it `changed`.

    `saved` is against the same policy without the rule, and negative if the rule cost money.
    `unknown` counts the rows on which its condition had no result.
    """

    name: str
    caught: int
    caught_bad: int
    changed: int
    unknown: int
    saved: float
    standard_error: float


class OfferFigures(TypedDict):
    """The test rows that were `declined`, those `offered` other terms, and the `bad` among those.

    The other figures use the sampling weights. `share` is of the declined. The rates and the
    `profit` are of the offered rows, had each taken its first offer and ended as it did.
    `expected_profit` goes by the probabilities on the new terms instead.
    """

    declined: int
    offered: int
    bad: int
    share: float | None
    bad_rate: float | None
    mean_probability_bad: float | None
    profit: float
    standard_error: float
    expected_profit: float


class ActionRates(TypedDict):
    """Shares of all applicants. `doubt_rate` is as in `HeldOutMetrics`."""

    approval_rate: float
    referral_rate: float
    doubt_rate: float


class ServedFigures(ActionRates):
    """How the model that serves decides the test rows.

    A refit has seen their outcomes, so no figure here uses them. `swapped` is the share of the rows
    that it decides otherwise than the measured fit.
    """

    mean_probability_bad: float
    swapped: float
    # With each row scored by the refit's fold that left it out, if it ran folds of its own.
    out_of_fold_approval_rate: NotRequired[float]


class HeldOutMetrics(DecisionFigures, ProbabilityFigures):
    cost_approve_all: float | None
    cost_decline_all: float | None
    bad_rate: float | None
    rows: int
    rows_with_profit: NotRequired[int]
    # The share that was referred for being out of range, or for a rule that could not be checked.
    doubt_rate: NotRequired[float]
    reliability: NotRequired[Reliability]
    limits: NotRequired[LimitFigures]
    rules: NotRequired[list[RuleFigures]]
    baselines: NotRequired[dict[str, BaselineFigures]]


class Metrics(HeldOutMetrics):
    """From test rows that took no part in fitting, tuning or calibrating the measured fit."""

    measured_on: Literal["served_fit", "fit_before_refit"]
    split: Literal["latest", "random"]
    since: str | None
    served: NotRequired[ServedFigures]
    offers: NotRequired[OfferFigures]
    # After a recalibration: the test rows were weighted to default at its level of risk.
    reweighted: NotRequired[bool]
