"""A training request."""

import operator
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    model_validator,
)

from cssvm.scorecard import PAIRS, Direction
from cssvm.scoring import kind_of
from cssvm.tuned import (
    LANDMARKS,
    NOT_FOR_ENSEMBLES,
    Kernel,
    PartName,
    Scaling,
    SolverName,
    Weighting,
)
from service.core.application import DAY_LENGTH, Application, Moment, ShortText
from service.core.derived import MAX_DERIVED, Derivation, DerivedFeatures
from service.core.errors import InvalidInput
from service.core.fields import (
    MAX_INTEGER,
    Name,
    Strict,
    Text,
    VersionNumber,
    at_most,
    checked_text,
)
from service.core.formatting import quote
from service.core.formulas import CostFormula
from service.core.loan_ages import MAX_HORIZON_MONTHS, latest_today
from service.core.notices import notice
from service.core.offers import Offers
from service.core.options import NOT_IN_FORM, Shown, option
from service.core.overlay import Overlay
from service.core.policy import FormulaText, Policy, parses_as
from service.core.size_limits import MAX_FEATURES, MAX_ROWS
from service.core.values import FeatureType, as_category, as_number
from service.models.record import special_values_of

if TYPE_CHECKING:
    AnyKernel = str
else:
    AnyKernel = Literal[("scorecard", *get_args(Kernel))]
MAX_CODES = 30
MAX_LEVELS = 1000
BINS = (
    "A number's knots, or a category's groups of levels that share their points, with null for "
    "missing. It implies a scorecard."
)
# For these kernels, the options that do not apply, with the values that they take.
NOT_FOR: dict[str | None, Mapping[str, tuple[object, ...]]] = {
    "scorecard": {**NOT_FOR_ENSEMBLES, "solver": ("auto",)},
    "ensemble": NOT_FOR_ENSEMBLES,
}


def _is_a_number(text: str) -> str:
    if as_number(text) is None:
        raise ValueError("must be a number, such as -7")
    return text


def _is_a_past_day(moment: str) -> str:
    day = moment[:DAY_LENGTH]
    if day > latest_today():
        raise ValueError("is in the future, so no outcome can be known up to it")
    return day


def _can_be_computed_in_turn(texts: dict[str, str]) -> dict[str, str]:
    return {name: texts[name] for name in DerivedFeatures(texts).formulas}


DerivedFormulas = Annotated[
    dict[ShortText, Annotated[Text, parses_as(Derivation)]],
    Field(max_length=MAX_DERIVED),
    AfterValidator(_can_be_computed_in_turn),
]


def _as_level(value: Any) -> str:
    """A level is text, but one such as 36 or true may come as it does in an application."""
    level = as_category(value) if isinstance(value, str | int | float) else None
    if level is None:
        raise ValueError("must be a level, such as 'A'")
    return checked_text(level)


def _knots_or_groups(given: Any) -> list[Any]:
    """Whether they suit the feature is checked against the data."""
    is_list = isinstance(given, list) and given
    if is_list and all(type(knot) in (int, float) for knot in given):
        return [float(as_number(knot) or 0) for knot in given]
    if is_list and all(isinstance(group, list) for group in given):
        return [[None if level is None else _as_level(level) for level in group] for group in given]
    raise ValueError(
        "must be a number's knots, such as [20000, 40000], or a category's groups of levels, such "
        "as [['car', 'boat'], ['house']]"
    )


Levels = Annotated[list[Annotated[Text, BeforeValidator(_as_level)]], Field(max_length=MAX_LEVELS)]
KnotsOrGroups = Annotated[
    list[Any],
    PlainValidator(_knots_or_groups, json_schema_input_type=list[float] | list[list[str | None]]),
]
PastDay = Annotated[Moment, AfterValidator(_is_a_past_day)]
PartWeight = Annotated[float, Field(ge=1e-6, le=1e6)]
Meanings = Annotated[
    dict[Annotated[str, AfterValidator(_is_a_number)], ShortText], Field(max_length=MAX_CODES)
]


def special_values_from(lines: Iterable[str]) -> dict[str, dict[str, str]]:
    """Parse lines of the form FEATURE:CODE=MEANING, from the console or the command line."""
    found: dict[str, dict[str, str]] = {}
    for line in lines:
        parts = re.fullmatch(r"(.+?):\s*([-+.0-9]+)\s*=\s*(.+)", line)
        if not parts:
            raise InvalidInput(f"Write the special value {quote(line)} as FEATURE:CODE=MEANING.")
        feature, code, meaning = parts.groups()
        found.setdefault(feature.strip(), {})[code] = meaning
    return found


class ReasonCode(Strict):
    code: ShortText
    text: Annotated[Text, Field(min_length=1)] | None = Field(
        None, description="Left out, it is worded as without a code."
    )


class CostFormulas(Strict):
    gain: Annotated[FormulaText, Shown(label="Gain formula")] = Field(
        description="What a repaid loan earns, such as installment * term - amount."
    )
    loss: Annotated[FormulaText, Shown(label="Loss formula")] = Field(
        description="What a default loses, such as 0.5 * amount."
    )


# The options that a revision may change too.
CostFormulaOption = Annotated[CostFormulas | None, Shown(section="cost_formula")]
LabelsOption = Annotated[
    dict[ShortText, ShortText] | None, Shown(flag="--label", label="Label", features="all")
]
ReasonCodesOption = Annotated[
    dict[ShortText, ReasonCode] | None,
    Shown(flag="--reason-code", label="Reason code", features="all"),
]


class SvmOptions(Strict):
    """The default is an ensemble of SVMs.

    With any of `kernel`, `norm`, `C`, `gamma` and `scaling` it is one SVM, and the rest are tuned.
    """

    kernel: Annotated[
        AnyKernel | None,
        # The form has a tick of its own for a scorecard.
        Shown(
            choices={kernel: kernel for kernel in get_args(Kernel)}, hint="Other than a scorecard"
        ),
    ] = Field(None, description="The default is ensemble. scorecard is a table of points.")
    pairs: int | None = option(
        None, f"The most terms of two features in a scorecard. {PAIRS} if left out.", ge=0, le=50
    )
    shares: Annotated[dict[PartName, PartWeight] | None, Shown(flag="--share")] = option(
        None, "The weights of an ensemble's parts. They are fitted if left out.", min_length=1
    )
    norm: Annotated[Literal[1, 2] | None, NOT_IN_FORM] = Field(
        None, description="1 for the hinge loss, or 2 for its square."
    )
    C: float | None = Field(
        None, ge=1e-12, le=1e12, description="The penalty on errors, for costs scaled to mean 1."
    )
    gamma: Annotated[float | None, NOT_IN_FORM] = Field(
        None, ge=1e-12, le=1e6, description="The kernel's coefficient. Larger is narrower."
    )
    scaling: Annotated[Scaling | None, NOT_IN_FORM] = Field(
        None, description="How the features are scaled."
    )
    costs: Annotated[Weighting | None, NOT_IN_FORM] = Field(
        None,
        description=(
            "How costs become weights. Left out: tempered, or exact under svm_sign "
            "and usually with norm 1."
        ),
    )
    tilt: Annotated[float | None, NOT_IN_FORM] = Field(
        None, ge=1e-3, le=1e3, description="A factor on bad applicants' weights. Tuned for limits."
    )
    degree: Annotated[int, NOT_IN_FORM] = Field(
        3, ge=1, le=10, description="The polynomial kernel's degree."
    )
    max_iter: Annotated[int | None, NOT_IN_FORM] = Field(
        None, ge=1, le=MAX_INTEGER, description="The most solver steps in one fit."
    )
    solver: Annotated[SolverName, NOT_IN_FORM] = Field(
        "auto", description="Exact, low rank, or chosen by the rows."
    )
    landmarks: Annotated[int, NOT_IN_FORM] = Field(
        LANDMARKS, ge=10, le=4000, description="How many the low-rank solver uses."
    )


class TrainingOptions(Strict):
    # Declare a new field with `option(...)`: see service/core/options.py.
    model: Annotated[
        Name, Shown(section="model", hint="A new name, or one that gets a new version")
    ] = Field("default", description="The model's name.")
    derived: Annotated[DerivedFormulas | None, Shown(label="Derived features")] = option(
        None,
        "Numbers that the version computes itself, each from a formula. Callers do not send them.",
        examples=[{"payment_to_income": "12 * installment / annual_income"}],
    )
    exclude: Annotated[list[Text], Shown(section="features", features="all")] = Field(
        [], description="Features that the SVM must not see."
    )
    protected: Annotated[
        list[Text] | None, Shown(label="Protect", section="features", features="all")
    ] = option(
        None,
        "Features such as sex, which the model never sees and is tested for fairness by.",
        max_length=MAX_FEATURES,
    )
    allow: Annotated[list[Text] | None, Shown(section="features", features="all")] = option(
        None,
        "Features to use as they are, even if their name looks protected or their effect reversed.",
        max_length=MAX_FEATURES,
    )
    labels: LabelsOption = Field(None, description="What a decision's reasons call each feature.")
    groups: Annotated[
        list[Text] | None,
        Shown(flag="--group", label="Report by", section="features", features="all"),
    ] = option(
        None,
        "Features, even excluded ones, by whose values the report gives rates.",
        max_length=20,
        exclude_if=operator.not_,  # the stored hashes of retries leave out an empty list too
    )
    monotone: Annotated[
        dict[ShortText, Direction] | None, Shown(label="Direction", features="all")
    ] = option(
        None,
        "The only way that probability_bad may move as a feature rises. It implies a scorecard.",
    )
    order: Annotated[dict[ShortText, Levels] | None, Shown(features="all")] = option(
        None,
        "A category's levels from low to high. An empty list says that they have no order.",
        max_length=MAX_FEATURES,
    )
    bins: Annotated[dict[ShortText, KnotsOrGroups] | None, Shown(features="all")] = option(
        None, BINS, max_length=MAX_FEATURES
    )
    special_values: Annotated[
        dict[ShortText, Meanings] | None, Shown(flag="--special", features="numbers")
    ] = option(
        None, "For a number, or * for every number: the values that are codes, with their meanings."
    )
    reason_codes: ReasonCodesOption = option(
        None,
        "The code and text of each feature's reason. Features that share a code make one reason.",
    )
    weight_feature: Annotated[
        ShortText | None, Shown(label="Sampling weight", section="features", features="numbers")
    ] = option(None, "A feature that says how many applicants each row stands for. It is no input.")
    as_of: Annotated[PastDay | None, Shown(label="Outcomes known up to", section="ages")] = option(
        None,
        "The day up to which outcomes are known, as 2026-01-31. Left out, the latest in the data.",
    )
    horizon_months: Annotated[int | None, Shown(label="Horizon in months", section="ages")] = (
        option(
            None,
            "Bad means a default within this many months. It is chosen if loans are open.",
            ge=1,
            le=MAX_HORIZON_MONTHS,
        )
    )
    seed: Annotated[int, NOT_IN_FORM] = Field(
        0, ge=0, le=2**32 - 1, description="Fixes the splits and the landmarks."
    )
    activate: Annotated[StrictBool | None, NOT_IN_FORM] = Field(
        None,
        description=(
            "If left out, only a model's first version goes live, if it converged. "
            "A version with blockers never does."
        ),
    )
    refit: Annotated[StrictBool | None, NOT_IN_FORM] = Field(
        None, description="Fit on all rows after measuring. True by default, unless guaranteed."
    )
    cost_formula: CostFormulaOption = None
    svm: Annotated[SvmOptions, Shown(section="svm")] = SvmOptions()
    policy: Annotated[Policy, Shown(section="policy")] = Policy()

    @model_validator(mode="after")
    def _suits_the_kernel(self) -> Self:
        for name, value, kernel in (
            ("monotone", self.monotone, "scorecard"),
            ("bins", self.bins, "scorecard"),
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
                kind = kind_of(self.svm.kernel).in_words
                raise ValueError(notice("conflicting_options.not_for", f"svm.{name}", kind=kind))
        return self

    @model_validator(mode="after")
    def _reads_nothing_protected(self) -> Self:
        for path, names in self.inputs_beside_the_model().items():
            if read := sorted(names.intersection(self.protected or ())):
                raise ValueError(notice("reads_protected", read[0], option=path))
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
        has_formulas = self.cost_formula or self.derived
        names_levels = self.monotone or self.order or self.bins
        return bool(has_formulas or self.weight_feature or names_levels or has_overlay)

    def feature_types(
        self, of_dataset: Mapping[str, FeatureType | None]
    ) -> dict[str, FeatureType | None]:
        """Those of the data set, and then the derived features."""
        return {**of_dataset, **dict.fromkeys(self.derived or (), "number")}

    def inputs_beside_the_model(self) -> dict[str, set[str]]:
        """By option, the features behind derived features, costs, offers and weights."""
        formula = CostFormula(**dict(self.cost_formula)) if self.cost_formula else None
        derivations = DerivedFeatures(self.derived or {}).formulas.values()
        return {
            "derived": {name for derivation in derivations for name in derivation.inputs},
            "cost_formula": set(formula.inputs) if formula else set(),
            "policy.adjust": Overlay.of(self.policy, {}, self.meanings).adjust_inputs,
            "policy.offers": Offers.of(self.policy.offers or {}).inputs,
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

    def orders_of(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The levels from low to high, of those among the features that were given an order."""
        given = self.order or {}
        return {name: given[name] for name in sorted(names) if given.get(name)}

    def meanings(self, feature: str) -> dict[float, str]:
        """The meaning of each of a number's special values."""
        return special_values_of(
            {"special_values": self.special_values, "derived": self.derived}, feature
        )


class TrainingRequest(TrainingOptions):
    dataset: Name | None = Field(None, description="The data set's name.")
    applications: list[Application] | None = Field(None, min_length=1)
    like: VersionNumber | None = option(
        None, "A version of the same model, whose options and data set fill in those left out."
    )
    bins: dict[ShortText, KnotsOrGroups | None] | None = option(  # type: ignore[assignment]
        None,
        f"{BINS} With `like`, it edits that version's table, and null takes a feature's bins back.",
        max_length=MAX_FEATURES,
    )

    _is_not_too_long = at_most(MAX_ROWS, "applications")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        has_both = self.dataset and self.applications
        has_any = self.dataset or self.applications or self.like
        if has_both or not has_any:
            raise ValueError("give either dataset or applications")
        return self
