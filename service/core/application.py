"""An application in its JSON form."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    WithJsonSchema,
)

from service.core.costs import Costs, Money
from service.core.fields import Strict, at_most, checked_text, trimmed
from service.core.formatting import quote
from service.core.options import option
from service.core.size_limits import (
    MAX_FEATURES,
    MAX_NAME_LENGTH,
    MAX_ROWS,
    MAX_VALUE_LENGTH,
    TOO_LONG,
)
from service.core.values import Value, as_number

# The outcomes of a loan that has ended.
ENDED = ("good", "bad")
# The outcome of an application that never became a loan. It counts nowhere.
NOT_TAKEN_UP = "not_taken_up"
# An ISO date or time starts with its month, and with its day.
MONTH_LENGTH = len("2026-01")
DAY_LENGTH = len("2026-01-31")


def _feature_value(value: Any) -> Value:
    if type(value) is float or type(value) is int:
        return as_number(value)
    if isinstance(value, str):
        if len(value) > MAX_VALUE_LENGTH:
            raise ValueError(TOO_LONG)
        return checked_text(value)
    if value is None or isinstance(value, bool):
        return value
    raise ValueError("must be a number, text, a boolean or null")


def _identifier(value: Any) -> Any:
    """An id as trimmed text. Pydantic then refuses any other type."""
    if type(value) is int:
        return str(value)
    return trimmed(value) if isinstance(value, str) else value


def iso_moment(text: str) -> str:
    """ISO text in UTC, which sorts in the order of time."""
    try:
        if len(text) <= DAY_LENGTH:
            return date.fromisoformat(text).isoformat()
        moment = datetime.fromisoformat(text)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    except (ValueError, OverflowError):
        raise ValueError(f"{quote(text)} is not a date written as 2026-01-31") from None


ShortText = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
Identifier = Annotated[ShortText, BeforeValidator(_identifier)]
FeatureValue = Annotated[Any, PlainValidator(_feature_value, json_schema_input_type=Value)]
Moment = Annotated[
    str, AfterValidator(iso_moment), WithJsonSchema({"type": "string", "format": "date"})
]


class ApplicationFields(Strict):
    application_id: Identifier | None = None
    outcome: Literal["good", "bad", "not_taken_up"] | None = None
    costs: Costs | None = None
    applied_at: Moment | None = None
    realised_profit: Money = None
    outcome_at: Moment | None = option(None, "The day on which the loan defaulted or was repaid.")


class Application(ApplicationFields):
    features: dict[ShortText, FeatureValue] = Field(min_length=1, max_length=MAX_FEATURES)

    def to_stored(self) -> dict[str, Any]:
        """Without the fields that are null."""
        stored = {name: value for name, value in self.__dict__.items() if value is not None}
        if self.costs:
            stored["costs"] = self.costs.given()
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Application":
        """The id and the features are not checked again, since today's rules may be stricter."""
        checked = stored.keys() - {"application_id", "features"}
        fields = ApplicationFields.model_validate({name: stored[name] for name in checked})
        fields.application_id = stored.get("application_id")
        return cls.model_construct(features=stored.get("features", {}), **dict(fields))


class Applications(Strict):
    applications: list[Application] = Field(min_length=1)

    _is_not_too_long = at_most(MAX_ROWS, "applications")
