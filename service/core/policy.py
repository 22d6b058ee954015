"""A lender's policy: its decision rule, limits, referral, rules, adjustments, grades and offers."""

import ast
import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

import cssvm
from cssvm import tuned
from cssvm.limits import Method
from service.core.application import ShortText
from service.core.errors import InvalidInput
from service.core.fields import Strict, Text
from service.core.formatting import quote
from service.core.formulas import Condition, Expression, Formula
from service.core.grades import Grades
from service.core.notices import notice
from service.core.offers import MAX_COMBINATIONS, OfferFormula, within_limit
from service.core.options import NOT_IN_FORM, Shown, option

MAX_RULES = 100
LIMIT_PERCENT = (0.01, 99.99)
# NAME: CONDITION | REASON. A bar within quotes belongs to the condition.
TYPED_RULE = r"""([^:]+):((?:[^|'"]|'[^']*'|"[^"]*")+)(?:\|(.*))?"""


def _is_share(value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"must be above 0 and below 1, such as 0.1 for 10%, not {value:g}")
    return value


IfUnknown = Literal["refer", "pass", "fire"]
OutOfRange = Literal["refer", "decide"]
Share = Annotated[float, Field(strict=True), AfterValidator(_is_share)]
# The library's name for each limit. Good applicants are its positive class.
LIMIT_NAMES = {
    "bad_approved": "false_positive_rate",
    "good_declined": "false_negative_rate",
    "error_among_decided": "error_among_decided",
    "bad_rate": "false_discovery_rate",
    "approval_rate": "min_positive_rate",
}
NAMES_FROM_LIBRARY = {theirs: ours for ours, theirs in LIMIT_NAMES.items()}


class Limits(Strict):
    """They count automatic decisions only. `error_among_decided` stands alone."""

    bad_rate: Annotated[
        Share | None, Shown(percent=LIMIT_PERCENT, hint="At most, of those approved")
    ] = option(None, "The largest share of defaults among those approved.")
    approval_rate: Annotated[
        Share | None, Shown(percent=(1, 99.99), hint="At least. A referral is no approval")
    ] = option(None, "The least share of applicants to approve. A referral is no approval.")
    bad_approved: Annotated[
        Share | None, Shown(percent=LIMIT_PERCENT, hint="At most, of those who would default")
    ] = Field(None, description="The largest share of bad applicants to approve.")
    good_declined: Annotated[
        Share | None, Shown(percent=LIMIT_PERCENT, hint="At most, of those who would repay")
    ] = Field(None, description="The largest share of good applicants to decline.")
    error_among_decided: Annotated[
        Share | None, Shown(percent=LIMIT_PERCENT, hint="At most, of those not referred")
    ] = Field(None, description="The largest share of wrong decisions among those not referred.")
    confidence: Annotated[
        Share | None,
        Shown(percent=(50, 99.99), hint="Turns the limits into a guarantee. Such as 95"),
    ] = Field(None, description="Guarantees the limits with this probability, such as 0.95.")
    method: Annotated[
        Method,
        Shown(
            input_name="limit-method",
            hint="For bad approved and good declined",
            choices={"": "Cut-offs on the risk", "profit": "Surcharges, which favour large loans"},
        ),
    ] = option(
        "cutoff",
        "How bad_approved and good_declined are met. Cut-offs on the probability hold at any "
        "costs. `profit` adds surcharges to the costs, which favours large loans.",
    )

    @field_validator("confidence")
    @classmethod
    def _is_at_least_half(cls, confidence: float | None) -> float | None:
        if confidence and confidence < 0.5:
            raise ValueError("is the chance that the limits hold; give 0.5 or more, such as 0.95")
        return confidence

    @model_validator(mode="after")
    def _can_be_combined(self) -> Self:
        if not self.given():
            raise ValueError(notice("conflicting_options.no_limit"))
        if self.error_among_decided and len(self.given()) > 1:
            raise ValueError(notice("conflicting_options.limits"))
        if self.confidence and (self.bad_rate or self.approval_rate):
            raise ValueError(notice("conflicting_options.confidence"))
        return self

    def given(self) -> dict[str, float]:
        return self.model_dump(include=set(LIMIT_NAMES), exclude_none=True)

    def for_library(self) -> cssvm.Limits:
        named = {LIMIT_NAMES[name]: limit for name, limit in self.given().items()}
        return cssvm.Limits(**named, confidence=self.confidence, method=self.method)


class Referral(Strict):
    fee: Annotated[float, Shown(flag="--referral-fee", label="Referral fee")] = Field(
        0.0, ge=0, le=1e15, strict=True, description="What one review costs."
    )
    accuracy: Annotated[
        float,
        Shown(
            flag="--referral-accuracy",
            label="Referral accuracy",
            percent=(50, 100),
            hint="How often a reviewer is right. Needed with a fee",
        ),
    ] = Field(0.5, ge=0, le=1, strict=True, description="How often a reviewer decides rightly.")


def parses_as(kind: type[Expression]) -> AfterValidator:
    def check(text: str) -> str:
        kind(text)
        return text

    return AfterValidator(check)


FormulaText = Annotated[Text, parses_as(Formula)]
OfferFormulas = Annotated[
    dict[ShortText, Annotated[list[Annotated[Text, parses_as(OfferFormula)]], Field(min_length=1)]],
    Field(max_length=MAX_COMBINATIONS),
    AfterValidator(within_limit),
]


class PolicyRule(Strict):
    name: ShortText = Field(description="The code of the reason that it gives.")
    when: Annotated[Text, parses_as(Condition)] = Field(examples=["age < 18"])
    then: Literal["decline", "refer"]
    reason: Annotated[Text, Field(min_length=1)] | None = Field(
        None, description="What the applicant is told."
    )
    if_unknown: IfUnknown | None = option(
        None, "If a missing input or failed arithmetic leaves `when` unknown. `refer` if left out."
    )


def rules_from(decline: Iterable[str], refer: Iterable[str]) -> list[dict[str, str | None]]:
    """Parse rules as they are typed on the command line: 'NAME: CONDITION | REASON'."""
    declining = [_typed_rule(text, "decline") for text in decline]
    referring = [_typed_rule(text, "refer") for text in refer]
    return declining + referring


def _typed_rule(text: str, action: str) -> dict[str, str | None]:
    parts = re.fullmatch(TYPED_RULE, text, re.DOTALL)
    if not parts:
        raise InvalidInput(f"Write the rule {quote(text)} as 'NAME: CONDITION | REASON'.")
    name, condition, reason = (part.strip() for part in parts.groups(default=""))
    _check_is_no_condition(name, reason)
    return {"name": name, "when": condition, "then": action, "reason": reason or None}


def _check_is_no_condition(name: str, reason: str) -> None:
    """Whoever writes | for `or` would otherwise lose half of the rule."""
    for part in reason.split("|"):
        try:
            tree = Condition(part).tree
        except ValueError:
            continue
        if isinstance(tree, ast.Compare | ast.BoolOp | ast.UnaryOp | ast.Call):
            raise InvalidInput(
                f"The reason of the rule {quote(name)} reads as a condition: "
                f"{quote(part.strip())}. Join conditions with `or`. The bar starts the reason."
            )


class Adjust(Strict):
    """Formulas that may read `gain`, `loss` and features. A result below 0 counts as 0."""

    gain: Annotated[
        FormulaText | None,
        Shown(flag="--adjust-gain", label="Adjusted gain", input_name="adjust-gain"),
    ] = Field(
        None,
        description="Replaces the gain when deciding. Such as gain - 0.01 * amount.",
        examples=["gain - 0.01 * amount"],
    )
    loss: Annotated[
        FormulaText | None,
        Shown(flag="--adjust-loss", label="Adjusted loss", input_name="adjust-loss"),
    ] = Field(None, description="Replaces the loss when deciding. Such as 1.2 * loss.")


class Policy(Strict):
    rule: Annotated[tuned.Rule, NOT_IN_FORM] = Field(
        "expected_cost", description="svm_sign approves a score of 0 or more, whatever the costs."
    )
    limits: Limits | None = None
    referral: Referral | None = Field(None, description="Refer whenever that is cheapest.")
    rules: list[PolicyRule] | None = option(
        None, "Knock-out rules. They only make a decision stricter.", max_length=MAX_RULES
    )
    adjust: Annotated[Adjust | None, Shown(section="adjust")] = option(
        None, "Recomputes the gain or the loss before deciding."
    )
    out_of_range: Annotated[
        OutOfRange | None, Shown(choices={"": "Refer it", "decide": "Decide it all the same"})
    ] = option(
        None, "For an application that is far unlike those in training. By default it is referred."
    )
    grades: Annotated[Grades | None, Shown(flag="--grade", label="Risk grades")] = option(
        None,
        "Each risk grade's highest probability of default. The last must be 1.",
        examples=[{"A": 0.02, "B": 0.05, "C": 0.12, "D": 1}],
    )
    offers: Annotated[OfferFormulas | None, Shown(flag="--offer", features="all")] = option(
        None,
        "For each feature, formulas for other values on which a decline may be approved.",
        examples=[{"amount": ["0.75 * amount", "0.5 * amount"], "term_months": ["36"]}],
    )

    @field_validator("rules")
    @classmethod
    def _names_differ(cls, rules: list[PolicyRule] | None) -> list[PolicyRule] | None:
        names = [rule.name for rule in rules or ()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"has two rules named {quote(twice[0])}; rename one")
        return rules or None

    @field_validator("adjust")
    @classmethod
    def _none_if_empty(cls, adjust: Adjust | None) -> Adjust | None:
        return adjust if adjust and (adjust.gain or adjust.loss) else None

    @field_validator("offers")
    @classmethod
    def _no_offers_if_empty(
        cls, offers: dict[str, list[str]] | None
    ) -> dict[str, list[str]] | None:
        return offers or None

    def for_library(self) -> tuned.DecisionPolicy:
        referral = cssvm.Referral(**dict(self.referral)) if self.referral else None
        return tuned.DecisionPolicy(
            self.rule, self.limits.for_library() if self.limits else None, referral
        )

    @property
    def guaranteed(self) -> bool:
        return bool(self.limits and self.limits.confidence)
