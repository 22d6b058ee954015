"""The type of a version's record. Its keys are stored, so they may be added to but never renamed.

A key that is `NotRequired` is absent from the records of earlier releases, or where it does not
apply.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from service.core.application import ENDED
from service.core.values import FeatureType
from service.models.evidence import Evidence, Fairness
from service.models.metrics import PlacedRule

# For the types that repeat options, so that a new option need not be listed here.
_allows_more_keys = with_config(ConfigDict(strict=True, extra="allow"))

OpenLoanTreatment = Literal["split", "mature_months", "left_out"]


class Provenance(TypedDict):
    """The data that the version was trained on.

    `rows` counts the loans that were used: `good`, `bad`, and any open ones that were split.
    """

    dataset: str
    snapshot: int
    sha256: str
    rows: int
    good: int
    bad: int
    without_outcome: int
    with_outcome: NotRequired[
        Annotated[int, Field(description="In the data set. Absent if these are the `rows`.")]
    ]
    cost_sources: dict[str, int]


class OutcomeStop(TypedDict):
    """The loans that had started by `last_start` count as watched only up to `day`."""

    last_start: str
    day: str


class LoanAges(TypedDict):
    """What the training did about open loans, and when its loans defaulted."""

    open_loans: Annotated[int, Field(description="Those that had not ended by `as_of`.")]
    treatment: Annotated[
        OpenLoanTreatment | None,
        Field(description="Of the open loans. Null if there were none."),
    ]
    as_of: str | None
    outcome_stops: NotRequired[list[OutcomeStop]]
    horizon_months: Annotated[
        int | None, Field(description="Bad means a default within this age. Null means at any age.")
    ]
    reached_horizon: Annotated[
        int, Field(description="Loans that count as good because they lasted until the horizon.")
    ]
    left_out: Annotated[int, Field(description="Loans that were not used, whether open or ended.")]
    default_curve: Annotated[
        list[float] | None,
        Field(description="The share of the defaults that come by each month of age, from 0."),
    ]


class OwnApprovals(TypedDict):
    """The training's rows that became loans because this model approved them."""

    rows: int
    declined_share: Annotated[float, Field(description="Of the model's applicants until then.")]
    measured_on_others: Annotated[
        bool, Field(description="Whether test rows and limits come from the other rows alone.")
    ]


class RecentApplications(TypedDict):
    """How the version decides the model's latest stored applications. Too few give null rates."""

    rows: int
    skipped: Annotated[int, Field(description="Others, which it or the live version refuses.")]
    approval_rate: float | None
    referral_rate: float | None
    live_version: Annotated[int | None, Field(description="When this version was made.")]
    live_approval_rate: float | None
    live_referral_rate: float | None


class ModelFeature(TypedDict):
    name: str
    type: FeatureType
    formula: NotRequired[Annotated[str, Field(description="If it is derived, and so not sent.")]]


@_allows_more_keys
class SvmParameters(TypedDict):
    kernel: str
    norm: int
    C: float
    pairs: NotRequired[int]
    least_worth: NotRequired[float]
    gamma: NotRequired[float]
    degree: NotRequired[int]
    coef0: NotRequired[float]
    max_iter: NotRequired[int]
    scaling: NotRequired[str]
    tilt: NotRequired[float]
    shares: NotRequired[dict[str, float]]


class Candidate(SvmParameters):
    """Parameters that the search tried, with their cross-validated results."""

    mean_cost: float
    log_loss: NotRequired[float]
    converged: bool
    referral_rate: NotRequired[float]
    overridden: NotRequired[float]


class SearchRecord(TypedDict):
    """The search. `screened` candidates had a quick low-rank fit, and `tried` ones a full fit."""

    chosen: SvmParameters
    search_rows: int
    folds: int
    ran_on: NotRequired[Literal["local", "dask"]]
    screened: NotRequired[list[Candidate]]
    tried: list[Candidate]
    costs: NotRequired[str]


class FittedPart(TypedDict):
    """One SVM of an ensemble. Compressed, it keeps fewer `vectors` than its `support_vectors`."""

    name: str
    finds: str
    share: float
    kernel: str
    C: float
    gamma: float | None
    vectors: int
    support_vectors: int


class Convergence(TypedDict):
    """How the served fit ended. `converged` also covers the measured fit and its folds.

    For `smo`, `iterations` are SMO steps, and `kkt_gap` is the distance from the optimum.
    For `low_rank`, they are Newton steps, and the most that the last step moved a score. Its
    `support_vectors` are the landmarks, or the columns for `linear`, or 0 for `additive`.
    For a scorecard's `newton`, `kkt_gap` is the largest projected gradient per row, and
    `support_vectors` are the rows inside the margin.
    An ensemble has the sum of its parts' steps, their largest gap, and the rows that any keeps.
    """

    converged: bool
    solver: str
    rows: int
    iterations: int
    kkt_gap: float
    tol: float
    support_vectors: int
    parts: NotRequired[list[FittedPart]]


class CalibrationCoefficients(TypedDict):
    """The log odds of good, for an SVM score s and the estimated gain and loss, are

    score * s + log_ratio * ln(gain / loss) + intercept + sum(bends * max(s - knots, 0))
    """

    score: float
    log_ratio: float
    intercept: float
    knots: NotRequired[list[float]]
    bends: NotRequired[list[float]]


class ReferralPrice(TypedDict):
    fee: float
    accuracy: float


@_allows_more_keys
class RequestedPolicy(TypedDict):
    """The training request's `policy`."""

    rule: str
    limits: NotRequired[dict[str, float | str]]
    referral: NotRequired[ReferralPrice]
    rules: NotRequired[list[dict[str, str]]]
    adjust: NotRequired[dict[str, str]]
    out_of_range: NotRequired[str]
    grades: NotRequired[dict[str, float]]
    offers: NotRequired[dict[str, list[str]]]


class ServedRule(PlacedRule):
    """The rule that meets the policy. `promise` and `assumes` are there if it has limits."""

    referral: ReferralPrice | None
    promise: NotRequired[str]
    assumes: NotRequired[list[str]]


class GuaranteeData(TypedDict):
    """The later loans on which a revision's guarantee was tested."""

    dataset: str
    snapshot: int
    rows: int


class LevelFigures(TypedDict):
    """How one level of the probabilities does on the loans that judge a recalibration."""

    predicted_bad_rate: float
    log_loss: float
    approval_rate: float


class RecalibrationEvidence(TypedDict):
    """How well the probabilities fit some loans, before the recalibration and after it.

    `test_rows` are the training's, whose outcomes did not set the shift. `cross_fitted` means the
    loans that set it, each with the shift of the other nine tenths. Those also look for the last
    change of level by themselves.

    `loans` and `defaults` are plain counts. The rates allow for open loans and sampling weights.
    """

    judged_on: Literal["cross_fitted", "test_rows"]
    loans: int
    defaults: int
    observed_bad_rate: Annotated[
        float, Field(description="With open loans, the rate at which they are on course to end.")
    ]
    interval: list[float]
    before: LevelFigures
    after: LevelFigures


class RecalibrationLoans(TypedDict):
    """What set the level. A date is null if no loan has one."""

    source: Literal["dataset", "outcomes", "bad_rate"]
    dataset: NotRequired[str]
    snapshot: NotRequired[int]
    bad_rate: NotRequired[float]
    loans: int
    # These five are absent if the source is `bad_rate`.
    open_loans: NotRequired[int]
    treatment: NotRequired[
        Annotated[
            Literal["default_curve", "weights", "mature_months", "left_out"] | None,
            Field(description="How open loans were allowed for. Null if there were none."),
        ]
    ]
    first_start: NotRequired[str | None]
    last_start: NotRequired[str | None]
    as_of: NotRequired[str | None]
    left_out: Annotated[
        dict[str, int],
        Field(description="By cause: `in_training`, `unreadable`, `open` or `before_change`."),
    ]


class Recalibration(RecalibrationLoans):
    """How the probabilities were moved. The record's `calibration` includes it."""

    shift: Annotated[
        float, Field(description="Added to the log odds of default of the version `fitted_in`.")
    ]
    before_version: Annotated[
        int, Field(description="The version that was recalibrated, and that `before` describes.")
    ]
    evidence: RecalibrationEvidence


class StoredNotice(TypedDict):
    code: str
    subject: str | None
    text: str
    parameters: dict[str, Any]


class RecordedOrder(TypedDict):
    levels: Annotated[list[str], Field(description="From low to high.")]
    chosen_by: Annotated[str, Field(description="`user`, or `natural` if read from the levels.")]


class FitRecord(TypedDict):
    """The part of a record that describes the fitted model. A revision inherits all of it."""

    data: Provenance
    loan_ages: NotRequired[
        Annotated[LoanAges, Field(description="Present if loans were open, or had end dates.")]
    ]
    own_approvals: NotRequired[
        Annotated[OwnApprovals, Field(description="Present if the training had any.")]
    ]
    features: list[ModelFeature]
    unused: Annotated[
        list[str], Field(description="Names that may be sent, but that the SVM does not see.")
    ]
    cost_weighting: Annotated[str, Field(description="How the costs became weights in the fit.")]
    parameters: SearchRecord
    convergence: Convergence
    calibration: CalibrationCoefficients
    software: dict[str, str]
    monotone: NotRequired[Annotated[dict[str, str], Field(description="A scorecard's directions.")]]
    monotone_chosen_by: NotRequired[
        Annotated[dict[str, str], Field(description="`user`, `evidence` or `fit`.")]
    ]
    orders: NotRequired[
        Annotated[dict[str, RecordedOrder], Field(description="The categories that have an order.")]
    ]
    edit_of: NotRequired[
        Annotated[int, Field(description="The version whose table of points was edited.")]
    ]
    protected_by_name: NotRequired[
        Annotated[list[str], Field(description="Protected without being asked for.")]
    ]


class PolicyRecord(TypedDict):
    """The part that describes the policy around the fit, and how it did. A revision rewrites it."""

    options: Annotated[dict[str, Any], Field(description="The training request's options.")]
    policy: RequestedPolicy
    decision_rule: NotRequired[ServedRule]
    cost_formula: dict[str, str] | None
    artefact_format: int
    evidence: NotRequired[Evidence]
    fairness: NotRequired[list[Fairness]]
    guarantee_data: NotRequired[GuaranteeData]
    recent_applications: NotRequired[
        Annotated[RecentApplications, Field(description="Present if the model had decided enough.")]
    ]
    warnings: list[str]
    notices: NotRequired[list[StoredNotice]]
    # What kept it from going live when it was made.
    blockers: NotRequired[list[StoredNotice]]
    # They are also the last of the `warnings`.
    policy_warnings: NotRequired[
        Annotated[list[str], Field(description="Those that a revision does not inherit.")]
    ]


class VersionRecord(FitRecord, PolicyRecord):
    """What is stored beside the metrics and the artefact: both parts, and where they came from."""

    # Only for a training. The scores are stored with its job.
    test_scores_sha256: NotRequired[
        Annotated[str, Field(description="Of the scores kept for revisions.")]
    ]
    like: NotRequired[
        Annotated[int, Field(description="The version whose options its training took.")]
    ]
    # Only for a revision.
    derived_from: NotRequired[
        Annotated[int, Field(description="The version that this one is a revision of.")]
    ]
    fitted_in: NotRequired[
        Annotated[int, Field(description="The version whose training fitted a revision's model.")]
    ]
    recalibration: NotRequired[
        Annotated[Recalibration, Field(description="The latest one. Later revisions keep it.")]
    ]


def special_values_of(options: Mapping[str, Any], feature: str) -> dict[float, str]:
    """The meanings of a number's codes, by a training's options."""
    if feature in (options.get("derived") or ()):
        return {}  # a difference that comes to -7 is no code
    given = options.get("special_values") or {}
    meanings = {**given.get("*", {}), **given.get(feature, {})}
    # Adding 0.0 turns -0.0 into 0.0.
    return {float(code) + 0.0: meaning for code, meaning in meanings.items()}


def learned_from_open_loans(ages: LoanAges | None) -> bool:
    """Whether the rows without an outcome were training rows too."""
    return ages is not None and ages["treatment"] == "split"


def is_training_row(outcome: str | None, ages: LoanAges | None) -> bool:
    """Whether a version may have learned from a row of its data that has this outcome."""
    return outcome in ENDED if outcome else learned_from_open_loans(ages)
