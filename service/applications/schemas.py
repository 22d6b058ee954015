"""What the data routes take: applications, and the options for reading them."""

import operator
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from service.applications.values import Value, as_number
from service.errors import InvalidInput
from service.fields import MAX_INTEGER, Strict, Text, at_most, checked_text
from service.wording import shown

MAX_FEATURES = 1000
MAX_ROWS = 5_000_000
MAX_NAME_LENGTH = 200
MAX_MONEY = 1e18
COST_NAMES = ("approve_good", "approve_bad", "decline_good", "decline_bad")
COST_FORMS = (("gain", "loss"), COST_NAMES, ("misclassification",))

FourCosts = tuple[float, float, float, float]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Separator = Literal["comma", "semicolon", "tab", "pipe"]


def check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InvalidInput(f"A file can have at most {MAX_ROWS:,} applications.")


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{shown(name)} is not an encoding, such as utf-8 or cp1250") from None
    return name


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
    if amount is not None and abs(amount) > MAX_MONEY:
        raise ValueError(f"must be at most {MAX_MONEY:g} in size")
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


ShortText = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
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


class Particulars(Strict):
    application_id: Identifier | None = None
    outcome: Literal["good", "bad"] | None = None
    costs: Costs | None = None
    applied_at: Moment | None = None
    realised_profit: Money = None


class Application(Particulars):
    features: dict[ShortText, FeatureValue] = Field(min_length=1, max_length=MAX_FEATURES)


class Applications(Strict):
    applications: list[Application] = Field(min_length=1)

    _is_not_too_long = at_most(MAX_ROWS, "applications")


def _option(default: Any, description: str, **bounds: Any) -> Any:
    """Left out of the dump unless given, since the hashes of retried requests are stored."""
    return Field(default, description=description, exclude_if=operator.not_, **bounds)


class Columns(Strict):
    """How to read an upload, where it does not show that itself."""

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
    number: list[Text] = _option([], "A column that must be numbers, whatever else it holds.")
    missing: list[Text] = _option([], "A cell that means no value, such as -999.")
    decimal: DecimalMark | None = _option(None, "The decimal mark, where 1.000 is ambiguous.")
    date_order: DateOrder | None = _option(None, "Where 03/04/2025 is ambiguous.")
    header_row: int | None = _option(None, "The header's line.", ge=1, le=MAX_INTEGER)
    sheet: Text | None = _option(None, "The sheet of a workbook.")
    separator: Separator | None = _option(None, "What stands between the fields.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = _option(
        None, "For text that is not UTF-8, UTF-16 or Windows-1252."
    )


class UploadOptions(Columns):
    dry_run: bool = _option(False, "Show how the upload is read, and store nothing.")
