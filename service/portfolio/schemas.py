"""Reports of how loans ended."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, create_model, field_validator

from service.core.application import Identifier, Moment
from service.core.costs import Money
from service.core.fields import Name, Strict, Text, at_most, left_out_if_none
from service.core.notices import Notices, Warned
from service.core.options import NOT_IN_FORM, Shown, option
from service.data.reading.descriptions import ColumnReading, FileForm
from service.data.reading.options import UploadOptions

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


def _field_of_upload(name: str) -> Any:
    field = UploadOptions.model_fields[name]
    return field.annotation, field


# These mean the same as in an upload of applications.
READING_OPTIONS = (
    *("id_column", "outcome_column", "outcome_date_column", "profit_column"),
    *("good", "bad", "not_taken_up", "unknown", "ignore", "missing"),
    *("decimal", "date_order", "header_row", "sheet", "separator", "encoding"),
)
_ReadingOptions = create_model(
    "ReadingOptions",
    __base__=Strict,
    **{name: _field_of_upload(name) for name in READING_OPTIONS},
)

SKIP_FIELD = Shown(label="Skip unmatched loans", section="loans", choices={"": "No", "true": "Yes"})


class OutcomeFileOptions(_ReadingOptions):
    """Options for a file of outcomes."""

    model: Annotated[Name, NOT_IN_FORM] = "default"
    dry_run: Annotated[bool, NOT_IN_FORM] = option(
        False, "Show what would change, and store nothing."
    )
    skip_unmatched: Annotated[bool, SKIP_FIELD] = option(
        False, "Leave out ended loans that the model did not approve. Otherwise they stop the file."
    )

    def for_reading(self) -> UploadOptions:
        return UploadOptions(**self.model_dump(include={*READING_OPTIONS, "dry_run"}))


class Reported(Warned):
    stored: int
    corrected: int = Field(description="How many of them replace a different report.")
    unchanged: int = Field(description="Reports that were known already, and not stored again.")
    open: int | None = left_out_if_none("A file's loans that are still open. They change nothing.")
    skipped: int | None = left_out_if_none("A file's ended loans that the model did not approve.")
    warnings: list[str]
    notices: Notices = Field([])

    @property
    def summary(self) -> str:
        """Of a file, for the command line and the console."""
        return f"Stored {self._counts(self.stored)}"

    def _counts(self, stored: int) -> str:
        return (
            f"{stored:,} outcomes: {stored - self.corrected:,} new, {self.corrected:,} corrected. "
            f"Left as they were: {self.unchanged:,} known already, {self.open:,} open, "
            f"{self.skipped:,} skipped."
        )


class ReportPreview(Reported):
    """`stored` is 0. The other counts are those that a real report would give."""

    would_store: int
    outcomes: dict[str, int] = Field(description="The file's ended loans, by outcome.")
    file: FileForm | None
    columns: list[ColumnReading]

    @property
    def summary(self) -> str:
        found = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.items())
        return (
            f"The file has {found or 'no ended loan'}. Would store {self._counts(self.would_store)}"
        )


class FeedRequest(Strict):
    model: Name = "default"
    ignore: list[Text] = Field([], description="Features to leave out.")
    ended_only: bool = option(False, "Leave the open loans out, even if the key may read them.")
