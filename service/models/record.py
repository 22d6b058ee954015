"""The type of a version's record. Its keys are stored, so they may be added to but never renamed.

A key that is `NotRequired` is absent from the records of earlier releases, or where it does not
apply.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from service.core.values import FeatureType
from service.models.evidence import Evidence
from service.models.fairness import Fairness


class Provenance(TypedDict):
    """The data that the version was trained on. `rows` counts those with an outcome."""

    dataset: str
    snapshot: int
    sha256: str
    rows: int
    good: int
    bad: int
    without_outcome: int
    cost_sources: dict[str, int]


class ModelFeature(TypedDict):
    name: str
    type: FeatureType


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
    """How the served fit ended. `converged` also covers the measured fit and its folds."""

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


class RequestedPolicy(TypedDict):
    """The training request's `policy`."""

    rule: str
    limits: NotRequired[dict[str, float]]
    referral: NotRequired[ReferralPrice]
    rules: NotRequired[list[dict[str, str]]]
    adjust: NotRequired[dict[str, str]]
    out_of_range: NotRequired[str]


class Thresholds(TypedDict, total=False):
    """The first two under the rule svm_sign, and otherwise the last two."""

    approve_from_score: float
    decline_below_score: float
    approve_up_to_probability_bad: float
    decline_above_probability_bad: float


class ServedRule(TypedDict):
    """The rule that meets the policy. `promise` and `assumes` are there if it has limits."""

    surcharge_on_gain: float
    surcharge_on_loss: float
    thresholds: Thresholds | None
    referral: ReferralPrice | None
    promise: NotRequired[str]
    assumes: NotRequired[list[str]]


class GuaranteeData(TypedDict):
    """The later loans on which a revision's guarantee was tested."""

    dataset: str
    snapshot: int
    rows: int


class StoredNotice(TypedDict):
    code: str
    subject: str | None
    text: str
    parameters: dict[str, Any]


class VersionRecord(TypedDict):
    """What a training stores, beside the metrics and the artefact."""

    data: Provenance
    features: list[ModelFeature]
    unused: list[str]
    options: dict[str, Any]
    cost_weighting: str
    parameters: SearchRecord
    convergence: Convergence
    calibration: CalibrationCoefficients
    policy: RequestedPolicy
    decision_rule: NotRequired[ServedRule]
    cost_formula: dict[str, str] | None
    software: dict[str, str]
    evidence: NotRequired[Evidence]
    fairness: NotRequired[list[Fairness]]
    monotone: NotRequired[dict[str, str]]
    monotone_chosen_by: NotRequired[dict[str, str]]
    artefact_format: int
    warnings: list[str]
    notices: NotRequired[list[StoredNotice]]
    # What kept it from going live when it was made.
    blockers: NotRequired[list[StoredNotice]]
    # Those of the options' `protected` that the request did not name.
    protected_by_name: NotRequired[list[str]]
    # The last of the warnings. They are about the policy, so no revision inherits them.
    policy_warnings: NotRequired[list[str]]
    # Of the test rows' scores, which are stored with the training's job.
    test_scores_sha256: NotRequired[str]
    # For a revision: the version that it revised, and the one whose training fitted the model.
    derived_from: NotRequired[int]
    fitted_in: NotRequired[int]
    guarantee_data: NotRequired[GuaranteeData]


def special_values_of(options: Mapping[str, Any], feature: str) -> dict[float, str]:
    """The meanings of a number's codes, by a training's options."""
    given = options.get("special_values") or {}
    parts = (given.get(name, {}) for name in ("*", feature))
    return {float(code) + 0.0: meaning for part in parts for code, meaning in part.items()}
