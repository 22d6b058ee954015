"""Reports of how loans ended."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from service.core.application import Identifier, Moment
from service.core.costs import Money
from service.core.fields import Name, Strict, Text, at_most, left_out_if_none
from service.core.notices import Notices, Warned
from service.core.options import option

MAX_OUTCOMES = 10_000


class Ending(Strict):
    decision_id: Text | None = option(None, "The approval that the outcome belongs to.")
    application_id: Identifier | None = Field(
        None, validate_default=True, description="Required, unless there is a decision_id."
    )
    outcome: Literal["good", "bad", "not_taken_up"]
    outcome_at: Moment | None = option(None, "The day on which the loan defaulted or was repaid.")
    realised_profit: Money = Field(None, description="What the loan earned; negative for a loss.")

    @field_validator("application_id")
    @classmethod
    def _names_a_loan(cls, key: str | None, info: ValidationInfo) -> str | None:
        if key is None and not info.data.get("decision_id"):
            raise ValueError("is required")
        return key


class Withdrawal(Strict):
    model: Name = "default"
    application_id: Identifier


class OutcomesRequest(Strict):
    model: Name = "default"
    outcomes: list[Ending] = Field(min_length=1, max_length=MAX_OUTCOMES)

    _is_not_too_long = at_most(MAX_OUTCOMES, "outcomes")


class Reported(Warned):
    stored: int
    corrected: int = Field(description="How many of them replace a different report.")
    unchanged: int = Field(description="Reports that were known already, and not stored again.")
    open: int | None = left_out_if_none("A file's loans that are still open. They change nothing.")
    skipped: int | None = left_out_if_none("A file's ended loans that the model did not approve.")
    warnings: list[str]
    notices: Notices = Field([])


class FeedRequest(Strict):
    model: Name = "default"
    ignore: list[Text] = Field([], description="Features to leave out.")
