"""An application, and the options and replies of the data routes."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from service.applications.values import FeatureType, Value, as_number, shown
from service.fields import Strict, Text, at_most, checked_text

MOST_FEATURES = 1000
MOST_ROWS = 5_000_000
LARGEST_MONEY = 1e18
COST_NAMES = ("approve_good", "approve_bad", "decline_good", "decline_bad")
COST_FORMS = (("gain", "loss"), COST_NAMES, ("misclassification",))

FourCosts = tuple[float, float, float, float]


def _feature_value(value: Any) -> Value:
    if type(value) is float or type(value) is int:
        return as_number(value)
    if isinstance(value, str):
        return checked_text(value)
    if value is None or isinstance(value, bool):
        return value
    raise ValueError("must be a number, text, a boolean or null")


def _money(value: Any) -> float | None:
    amount = as_number(value)
    if amount is not None and abs(amount) > LARGEST_MONEY:
        raise ValueError(f"must be at most {LARGEST_MONEY:g} in size")
    return amount


def _not_negative(amount: float | None) -> float | None:
    if amount is not None and amount < 0:
        raise ValueError(f"must be zero or more, not {amount}")
    return amount


def _identifier(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _moment(text: str) -> str:
    """ISO text in UTC, which sorts in the order of time."""
    try:
        if len(text) <= len("2026-01-31"):
            return date.fromisoformat(text).isoformat()
        moment = datetime.fromisoformat(text)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    except (ValueError, OverflowError):
        raise ValueError(f"{shown(text)} is not a date written as 2026-01-31") from None


ShortText = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Identifier = Annotated[ShortText, BeforeValidator(_identifier)]
FeatureValue = Annotated[Any, PlainValidator(_feature_value, json_schema_input_type=Value)]
Money = Annotated[float | None, BeforeValidator(_money)]
Stake = Annotated[Money, AfterValidator(_not_negative)]
Moment = Annotated[
    str, AfterValidator(_moment), WithJsonSchema({"type": "string", "format": "date"})
]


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
            if four[2] < four[0]:
                raise ValueError("decline_good is below approve_good, so being wrong would pay")
            if four[1] < four[3]:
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


class Application(Strict):
    application_id: Identifier | None = None
    features: dict[ShortText, FeatureValue] = Field(min_length=1, max_length=MOST_FEATURES)
    outcome: Literal["good", "bad"] | None = None
    costs: Costs | None = None
    applied_at: Moment | None = None
    realised_profit: Money = None


class StoredApplication(BaseModel):
    """Not checked again, so that stricter rules for new rows can never hide old ones."""

    application_id: str
    features: dict[str, Any]
    outcome: str | None
    costs: dict[str, int | float] | None
    applied_at: str | None
    realised_profit: float | None


class Applications(Strict):
    applications: list[Application] = Field(min_length=1)

    _is_not_too_long = at_most(MOST_ROWS, "applications")


class Columns(Strict):
    """How to read an upload whose columns or outcomes have other names than ours."""

    id_column: Text | None = None
    outcome_column: Text | None = None
    date_column: Text | None = None
    gain_column: Text | None = None
    loss_column: Text | None = None
    misclassification_column: Text | None = None
    profit_column: Text | None = None
    ignore: list[Text] = Field([], description="A column to leave out.")
    category: list[Text] = Field([], description="A column that is a category despite its digits.")
    good: list[Text] = Field([], description="An outcome value that means repaid.")
    bad: list[Text] = Field([], description="An outcome value that means defaulted.")
    unknown: list[Text] = Field([], description="An outcome value of loans that are still open.")


class Stored(BaseModel):
    stored: int
    replaced: int = Field(description="How many of them had an id that was already there.")
    warnings: list[str]


class FeatureSummary(BaseModel):
    name: str
    type: FeatureType
    missing: int


class DatasetSummary(BaseModel):
    name: str
    rows: int
    outcomes: dict[str, int]
    features: list[FeatureSummary]
    ignored: list[str]
    created_at: datetime
    created_by: str
