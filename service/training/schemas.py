"""A training request."""

import operator
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, StrictBool, model_validator

from cssvm.scorecard import PAIRS, Direction
from cssvm.tuned import (
    LANDMARKS,
    NOT_FOR_ENSEMBLES,
    Kernel,
    PartName,
    Scaling,
    SolverName,
    Weighting,
)
from service.core.application import Application, ShortText
from service.core.errors import InvalidInput
from service.core.fields import (
    MAX_INTEGER,
    Name,
    Strict,
    Text,
    VersionNumber,
    at_most,
    left_out_if_none,
)
from service.core.formatting import quote
from service.core.formulas import CostFormula
from service.core.notices import notice
from service.core.overlay import Overlay
from service.core.policy import FormulaText, Policy
from service.core.size_limits import MAX_FEATURES, MAX_ROWS
from service.core.values import as_number
from service.models.record import special_values_of

if TYPE_CHECKING:
    AnyKernel = str
else:
    AnyKernel = Literal[("scorecard", *get_args(Kernel))]
MAX_CODES = 30
# For these kernels, the options that do not apply, with the values that they take.
NOT_FOR: dict[str | None, Mapping[str, tuple[object, ...]]] = {
    "scorecard": {**NOT_FOR_ENSEMBLES, "solver": ("auto",)},
    "ensemble": NOT_FOR_ENSEMBLES,
}


def _is_a_number(text: str) -> str:
    if as_number(text) is None:
        raise ValueError("must be a number, such as -7")
    return text


Meanings = Annotated[
    dict[Annotated[str, AfterValidator(_is_a_number)], ShortText], Field(max_length=MAX_CODES)
]


def special_values_from(lines: Iterable[str]) -> dict[str, dict[str, str]]:
    """As they are typed in the console and on the command line."""
    found: dict[str, dict[str, str]] = {}
    for line in lines:
        if not (parts := re.fullmatch(r"(.+?):\s*([-+.0-9]+)\s*=\s*(.+)", line)):
            raise InvalidInput(f"Write the special value {quote(line)} as FEATURE:CODE=MEANING.")
        found.setdefault(parts[1].strip(), {})[parts[2]] = parts[3]
    return found


class ReasonCode(Strict):
    code: ShortText
    text: Annotated[Text, Field(min_length=1)] | None = Field(
        None, description="Left out, it is worded as without a code."
    )


class CostFormulas(Strict):
    gain: FormulaText
    loss: FormulaText


class SvmOptions(Strict):
    """The default is an ensemble of SVMs.

    With any of `kernel`, `norm`, `C`, `gamma` and `scaling` it is one SVM, and the rest are tuned.
    """

    kernel: AnyKernel | None = None
    pairs: int | None = left_out_if_none(
        f"The most terms of two features in a scorecard. {PAIRS} if left out.", ge=0, le=50
    )
    shares: dict[PartName, Annotated[float, Field(ge=1e-6, le=1e6)]] | None = left_out_if_none(
        "The weights of an ensemble's parts. They are fitted if left out.", min_length=1
    )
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
    protected: list[Text] | None = left_out_if_none(
        "Features such as sex, which the model never sees and is tested for fairness by.",
        max_length=MAX_FEATURES,
    )
    allow: list[Text] | None = left_out_if_none(
        "Features to use as they are, even if their name looks protected or their effect reversed.",
        max_length=MAX_FEATURES,
    )
    monotone: dict[ShortText, Direction] | None = left_out_if_none(
        "The only way that probability_bad may move as a feature rises. It implies a scorecard."
    )
    special_values: dict[ShortText, Meanings] | None = left_out_if_none(
        "For a number, or * for every number: the values that are codes, with their meanings."
    )
    reason_codes: dict[ShortText, ReasonCode] | None = left_out_if_none(
        "The code and text of each feature's reason. Features that share a code make one reason."
    )
    weight_feature: ShortText | None = left_out_if_none(
        "A feature that says how many applicants each row stands for. It is no input."
    )
    seed: int = Field(0, ge=0, le=2**32 - 1)
    activate: StrictBool | None = Field(
        None,
        description=(
            "If left out, only a model's first version goes live, if it converged. "
            "A version with blockers never does."
        ),
    )
    refit: StrictBool | None = Field(
        None, description="Fit on all rows after measuring. True by default, unless guaranteed."
    )
    cost_formula: CostFormulas | None = None
    svm: SvmOptions = SvmOptions()
    policy: Policy = Policy()

    @model_validator(mode="after")
    def _suits_the_kernel(self) -> Self:
        for name, value, kernel in (
            ("monotone", self.monotone, "scorecard"),
            ("svm.pairs", self.svm.pairs, "scorecard"),
            ("svm.shares", self.svm.shares, "ensemble"),
        ):
            if value is None:
                continue
            if self.svm.kernel not in (None, kernel):
                raise ValueError(
                    notice("conflicting_options.kernel", name, needed=kernel, given=self.svm.kernel)
                )
            self.svm = self.svm.model_copy(update={"kernel": kernel})
        for name, allowed in NOT_FOR.get(self.svm.kernel, {}).items():
            if getattr(self.svm, name) not in allowed:
                kind = "a scorecard" if self.svm.kernel == "scorecard" else "an ensemble"
                raise ValueError(notice("conflicting_options.not_for", f"svm.{name}", kind=kind))
        return self

    @model_validator(mode="after")
    def _reads_nothing_protected(self) -> Self:
        for option, names in self.inputs_beside_the_model().items():
            if read := sorted(names.intersection(self.protected or ())):
                raise ValueError(notice("reads_protected", read[0], option=option))
        if both := sorted(set(self.allow or ()).intersection(self.protected or ())):
            raise ValueError(notice("conflicting_options.allow", both[0]))
        return self

    @model_validator(mode="after")
    def _sign_follows_the_money(self) -> Self:
        if self.policy.rule == "svm_sign" and self.svm.costs == "tempered":
            raise ValueError(notice("conflicting_options.sign"))
        return self

    @model_validator(mode="after")
    def _guarantee_is_not_refitted(self) -> Self:
        if self.refit is None:
            self.refit = not self.policy.guaranteed
            self.model_fields_set.discard("refit")  # so that `like` may still fill it in
        if self.refit and self.policy.guaranteed:
            raise ValueError(
                "a guarantee holds only for the fit that was tested; leave out refit or confidence"
            )
        return self

    @property
    def needs_features(self) -> bool:
        """Whether checking the request takes the features' values."""
        has_overlay = self.policy.rules or self.policy.adjust
        return bool(self.cost_formula or self.weight_feature or self.monotone or has_overlay)

    def inputs_beside_the_model(self) -> dict[str, set[str]]:
        """By option, the features that move the costs or the weights."""
        formula = CostFormula(**dict(self.cost_formula)) if self.cost_formula else None
        return {
            "cost_formula": set(formula.inputs) if formula else set(),
            "policy.adjust": Overlay.of(self.policy, {}, self.meanings).adjust_inputs,
            "weight_feature": {self.weight_feature} if self.weight_feature else set(),
        }

    def free_texts(self) -> dict[str, list[str]]:
        """By option, the words that a version keeps for good and says to applicants."""
        rules = self.policy.rules or ()
        special = (self.special_values or {}).values()
        return {
            "labels": list((self.labels or {}).values()),
            "reason_codes": [reason.text or "" for reason in (self.reason_codes or {}).values()],
            "special_values": [meaning for meanings in special for meaning in meanings.values()],
            "policy.rules": [text for rule in rules for text in (rule.name, rule.reason or "")],
        }

    def meanings(self, feature: str) -> dict[float, str]:
        """Those of a number's special values."""
        return special_values_of({"special_values": self.special_values}, feature)


class TrainingRequest(TrainingOptions):
    dataset: Name | None = None
    applications: list[Application] | None = Field(None, min_length=1)
    like: VersionNumber | None = left_out_if_none(
        "A version of the same model, whose options and data set fill in those left out."
    )

    _is_not_too_long = at_most(MAX_ROWS, "applications")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset and self.applications) or not (
            self.dataset or self.applications or self.like
        ):
            raise ValueError("give either dataset or applications")
        return self
