"""A training request, and the job that it becomes."""

import operator
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, StrictBool, field_validator, model_validator

import cssvm
from cssvm.tuned import LANDMARKS, Kernel, Rule, Scaling, SolverName, Weighting
from service.applications.formulas import Formula
from service.applications.schemas import MAX_ROWS, Application, ShortText
from service.fields import MAX_INTEGER, Name, Strict, Text, at_most


def _is_share(value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"must be above 0 and below 1, such as 0.1 for 10%, not {value:g}")
    return value


Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Share = Annotated[float, Field(strict=True), AfterValidator(_is_share)]
# The library's name for each limit. Good applicants are its positive class.
LIMIT_NAMES = {
    "bad_approved": "false_positive_rate",
    "good_declined": "false_negative_rate",
    "error_among_decided": "error_among_decided",
}


def _parses(text: str) -> str:
    Formula(text)
    return text


class CostFormulas(Strict):
    gain: Annotated[Text, AfterValidator(_parses)]
    loss: Annotated[Text, AfterValidator(_parses)]


class SvmOptions(Strict):
    """`kernel`, `norm`, `C`, `gamma` and `scaling` are chosen by cross-validation if left out."""

    kernel: Kernel | None = None
    norm: Literal[1, 2] | None = None
    C: float | None = Field(None, ge=1e-12, le=1e12, description="For costs scaled to mean 1.")
    gamma: float | None = Field(None, ge=1e-12, le=1e6)
    scaling: Scaling | None = Field(None, description="Of the features, inside the kernel.")
    costs: Weighting | None = Field(
        None,
        description="Left out: tempered, or exact under svm_sign or with norm 1.",
    )
    tilt: float | None = Field(
        None, ge=1e-3, le=1e3, description="A factor on bad applicants' weights. Tuned for limits."
    )
    degree: int = Field(3, ge=1, le=10, description="Of the polynomial kernel.")
    max_iter: int | None = Field(None, ge=1, le=MAX_INTEGER, description="Solver steps a fit.")
    solver: SolverName = Field("auto", description="Exact, low rank, or chosen by the rows.")
    landmarks: int = Field(LANDMARKS, ge=10, le=4000, description="Of the low-rank solver.")


class Limits(Strict):
    """One or both of the first two, or the third alone. They count automatic decisions only."""

    bad_approved: Share | None = Field(None, description="Of the applicants who would default.")
    good_declined: Share | None = Field(None, description="Of the applicants who would repay.")
    error_among_decided: Share | None = Field(None, description="Of those not referred.")
    confidence: Share | None = Field(None, description="With which the limits are guaranteed.")

    @field_validator("confidence")
    @classmethod
    def _is_no_risk(cls, confidence: float | None) -> float | None:
        if confidence and confidence < 0.5:
            raise ValueError("is the chance that the limits hold; give 0.5 or more, such as 0.95")
        return confidence

    @model_validator(mode="after")
    def _can_be_combined(self) -> Self:
        if bool(self.error_among_decided) == bool(self.bad_approved or self.good_declined):
            raise ValueError(
                "give one or both of bad_approved and good_declined, or error_among_decided alone"
            )
        return self

    def given(self) -> dict[str, float]:
        return self.model_dump(include=set(LIMIT_NAMES), exclude_none=True)

    def for_library(self) -> cssvm.Limits:
        named = {LIMIT_NAMES[name]: limit for name, limit in self.given().items()}
        return cssvm.Limits(**named, confidence=self.confidence)


class Referral(Strict):
    fee: float = Field(0.0, ge=0, le=1e15, strict=True, description="What one review costs.")
    accuracy: float = Field(
        0.5, ge=0, le=1, strict=True, description="How often a reviewer decides rightly."
    )


class Policy(Strict):
    rule: Rule = "expected_cost"
    limits: Limits | None = None
    referral: Referral | None = Field(None, description="Refer whenever that is cheapest.")

    @property
    def guaranteed(self) -> bool:
        return bool(self.limits and self.limits.confidence)


class TrainingOptions(Strict):
    model: Name = "default"
    exclude: list[Text] = Field([], description="Features that the SVM must not see.")
    labels: dict[ShortText, ShortText] | None = Field(
        None, description="What a decision's reasons call each feature."
    )
    groups: list[Text] | None = Field(
        None,
        max_length=20,
        exclude_if=operator.not_,  # the hashes of retried requests are stored
        description="Features, even excluded ones, by whose values the report gives rates.",
    )
    seed: int = Field(0, ge=0, le=2**32 - 1)
    activate: StrictBool | None = Field(
        None, description="If left out, only a model's first version goes live, if it converged."
    )
    refit: StrictBool | None = Field(
        None, description="Fit on all rows after measuring. If left out, true but for a guarantee."
    )
    cost_formula: CostFormulas | None = None
    svm: SvmOptions = SvmOptions()
    policy: Policy = Policy()

    @model_validator(mode="after")
    def _sign_follows_the_money(self) -> Self:
        if self.policy.rule == "svm_sign" and self.svm.costs == "tempered":
            raise ValueError(
                "with tempered costs the score's sign does not follow the money; "
                "leave svm.costs out, or use the rule expected_cost"
            )
        return self

    @model_validator(mode="after")
    def _guarantee_is_not_refitted(self) -> Self:
        if self.refit is None:
            self.refit = not self.policy.guaranteed
        if self.refit and self.policy.guaranteed:
            raise ValueError(
                "a guarantee holds only for the fit that was tested; leave out refit or confidence"
            )
        return self


class TrainingRequest(TrainingOptions):
    dataset: Name | None = None
    applications: list[Application] | None = Field(None, min_length=1)

    _is_not_too_long = at_most(MAX_ROWS, "applications")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset is None) == (self.applications is None):
            raise ValueError("give either dataset or applications")
        return self


class Waiting(Strict):
    wait: float = Field(0, ge=0, le=86_400, description="Seconds to wait for the job to end.")


class Job(BaseModel):
    job_id: str
    status: Status
    progress: float
    model: str
    dataset: str
    version: int | None
    error: str | None
    created_at: datetime
    created_by: str
    ended_at: datetime | None
