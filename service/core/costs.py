"""The money at stake in an application, in its three forms."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_serializer,
    model_validator,
)

from service.core.fields import Strict
from service.core.values import as_number

MAX_MONEY = 1e18
COST_NAMES = ("approve_good", "approve_bad", "decline_good", "decline_bad")
COST_FORMS = (("gain", "loss"), COST_NAMES, ("misclassification",))
FourCosts = tuple[float, float, float, float]


def _money(value: Any) -> float | None:
    amount = as_number(value)
    if amount is not None and abs(amount) > MAX_MONEY:
        raise ValueError(f"must be at most {MAX_MONEY:g} in size")
    return amount


def _not_negative(amount: float | None) -> float | None:
    if amount is not None and amount < 0:
        raise ValueError(f"must be zero or more, not {amount}")
    return amount


Money = Annotated[float | None, BeforeValidator(_money)]
Stake = Annotated[Money, AfterValidator(_not_negative)]


class Costs(Strict):
    """One of three forms: `gain` and `loss`; all four costs; or `misclassification` alone."""

    gain: Stake = Field(None, description="What approving earns if the applicant is good.")
    loss: Stake = Field(None, description="What approving loses if the applicant is bad.")
    approve_good: Money = None
    approve_bad: Money = None
    decline_good: Money = None
    decline_bad: Money = None
    misclassification: Stake = Field(
        None, description="This applicant's own cost of a wrong decision. For training only."
    )

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        given = self.given()
        if tuple(given) not in COST_FORMS:
            raise ValueError(
                f"has {' and '.join(given) or 'no amounts'}; give exactly one form: gain and loss, "
                f"or {', '.join(COST_NAMES)}, or misclassification"
            )
        if four := four_costs(given):
            approve_good, approve_bad, decline_good, decline_bad = four
            if decline_good < approve_good:
                raise ValueError("decline_good is below approve_good, so being wrong would pay")
            if approve_bad < decline_bad:
                raise ValueError("approve_bad is below decline_bad, so being wrong would pay")
        return self

    @model_serializer
    def given(self):  # type: ignore[no-untyped-def]  # a return type would replace the schema
        return {name: amount for name, amount in self.__dict__.items() if amount is not None}


def from_gain_and_loss(gain: float, loss: float) -> FourCosts:
    return 0.0 - gain, loss, 0.0, 0.0  # not -gain, which would make a zero negative


def four_costs(costs: dict[str, float]) -> FourCosts | None:
    """Costs in the order of COST_NAMES; None for the form that knows only one."""
    if "gain" in costs:
        return from_gain_and_loss(**costs)
    if "misclassification" in costs:
        return None
    return costs["approve_good"], costs["approve_bad"], costs["decline_good"], costs["decline_bad"]
