"""A lender's policy: the decision rule, limits on errors, and referral."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

import cssvm
from cssvm.tuned import Rule
from service.domain.fields import Strict


def _is_share(value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"must be above 0 and below 1, such as 0.1 for 10%, not {value:g}")
    return value


Share = Annotated[float, Field(strict=True), AfterValidator(_is_share)]
# The library's name for each limit. Good applicants are its positive class.
LIMIT_NAMES = {
    "bad_approved": "false_positive_rate",
    "good_declined": "false_negative_rate",
    "error_among_decided": "error_among_decided",
}


class Limits(Strict):
    """One or both of the first two, or the third alone. They count automatic decisions only."""

    bad_approved: Share | None = Field(
        None, description="The largest share of bad applicants to approve."
    )
    good_declined: Share | None = Field(
        None, description="The largest share of good applicants to decline."
    )
    error_among_decided: Share | None = Field(
        None, description="The largest share of wrong decisions among those not referred."
    )
    confidence: Share | None = Field(
        None, description="Guarantees the limits with this probability."
    )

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
