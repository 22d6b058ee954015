"""A training request, and the job that it becomes."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, StrictBool, model_validator

from cssvm.tuned import LANDMARKS, Kernel, Rule, Scaling, SolverName, Weighting
from service.applications.formulas import Formula
from service.applications.schemas import Application
from service.fields import LARGEST_INTEGER, Name, Strict, Text

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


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
    degree: int = Field(3, ge=1, le=10, description="Of the polynomial kernel.")
    max_iter: int | None = Field(None, ge=1, le=LARGEST_INTEGER, description="Solver steps a fit.")
    solver: SolverName = Field("auto", description="Exact, low rank, or chosen by the rows.")
    landmarks: int = Field(LANDMARKS, ge=10, le=4000, description="Of the low-rank solver.")


class Policy(Strict):
    rule: Rule = "expected_cost"


class TrainingOptions(Strict):
    model: Name = "default"
    exclude: list[Text] = Field([], description="Features that the SVM must not see.")
    seed: int = Field(0, ge=0, le=2**32 - 1)
    activate: StrictBool | None = Field(
        None, description="If left out, only a model's first version goes live, if it converged."
    )
    refit: StrictBool = Field(True, description="Fit on all rows after measuring.")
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


class TrainingRequest(TrainingOptions):
    dataset: Name | None = None
    applications: list[Application] | None = Field(None, min_length=1)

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
