"""A training request."""

import operator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from cssvm.tuned import LANDMARKS, Kernel, Scaling, SolverName, Weighting
from service.domain.application import Application, ShortText
from service.domain.fields import MAX_INTEGER, Name, Strict, Text, at_most
from service.domain.formulas import Formula
from service.domain.policy import Policy
from service.domain.size_limits import MAX_ROWS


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
    scaling: Scaling | None = Field(None, description="How the features are scaled.")
    costs: Weighting | None = Field(
        None,
        description="Left out: tempered, or exact under svm_sign or with norm 1.",
    )
    tilt: float | None = Field(
        None, ge=1e-3, le=1e3, description="A factor on bad applicants' weights. Tuned for limits."
    )
    degree: int = Field(3, ge=1, le=10, description="The polynomial kernel's degree.")
    max_iter: int | None = Field(
        None, ge=1, le=MAX_INTEGER, description="The most solver steps in one fit."
    )
    solver: SolverName = Field("auto", description="Exact, low rank, or chosen by the rows.")
    landmarks: int = Field(
        LANDMARKS, ge=10, le=4000, description="How many the low-rank solver uses."
    )


class TrainingOptions(Strict):
    model: Name = "default"
    exclude: list[Text] = Field([], description="Features that the SVM must not see.")
    labels: dict[ShortText, ShortText] | None = Field(
        None, description="What a decision's reasons call each feature."
    )
    groups: list[Text] | None = Field(
        None,
        max_length=20,
        exclude_if=operator.not_,  # so that stored hashes of retries stay valid
        description="Features, even excluded ones, by whose values the report gives rates.",
    )
    seed: int = Field(0, ge=0, le=2**32 - 1)
    activate: StrictBool | None = Field(
        None, description="If left out, only a model's first version goes live, if it converged."
    )
    refit: StrictBool | None = Field(
        None, description="Fit on all rows after measuring. True by default, unless guaranteed."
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
