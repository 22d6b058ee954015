"""The requests and replies of the privacy routes."""

import operator
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, StrictBool, model_validator

from service.core.application import Identifier
from service.core.fields import Strict, Text, Time, at_most
from service.core.notices import Notices, Warned, notice
from service.data.schemas import StoredApplication
from service.decisions.schemas import DamagedDecision, Outcome, StoredDecision

MAX_IDS = 10_000


def _says_something(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _is_past(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > datetime.now(UTC):
        raise ValueError(f"{moment:%Y-%m-%d %H:%M %Z} is in the future, and would erase everything")
    return moment


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class ErasureRequest(Strict):
    application_ids: list[Identifier] | None = Field(None, min_length=1, max_length=MAX_IDS)
    before: Annotated[Time, AfterValidator(_is_past)] | None = Field(
        None, description="Instead of ids: everything older. UTC unless it says."
    )
    reason: Annotated[Text, AfterValidator(_says_something)] = Field(
        description="It stays in the audit log for good, so it must name nobody.",
        examples=["Request 2026/17 under article 17"],
    )
    override_retention: StrictBool = Field(
        False, description="Also erase records that are younger than CSSVM_RETAIN_MONTHS."
    )
    dry_run: StrictBool = Field(False, description="Only count.")

    _is_not_too_long = at_most(MAX_IDS, "application_ids")

    @model_validator(mode="after")
    def _has_one_choice(self) -> Self:
        if bool(self.application_ids) == bool(self.before):
            raise ValueError(notice("conflicting_options.erasure"))
        return self


class VersionName(BaseModel, frozen=True):
    model: str
    version: int

    def __lt__(self, other: Self) -> bool:
        return (self.model, self.version) < (other.model, other.version)


class Erasure(Warned):
    applications: int = Field(description="An id counts once in each data set.")
    decisions: int
    reviews: int = Field(
        0, exclude_if=operator.not_, description="Other people's, whose texts mentioned an id."
    )
    versions_holding: list[VersionName] = Field(
        description="Kernel SVMs that were trained on such a row. Retire them."
    )
    unknown_ids: list[str] = Field([], description="Those on which nothing was held.")
    warnings: list[str] = Field([], exclude_if=operator.not_)
    notices: Notices = Field([])
    dry_run: bool = Field(False, exclude_if=operator.not_, description="Nothing was erased.")

    def in_words(self) -> str:
        counts = {"stored application": self.applications, "decision": self.decisions}
        records = " and ".join(_counted(count, noun) for noun, count in counts.items())
        if not self.reviews:
            return records
        return f"{records}, and the ids in {_counted(self.reviews, 'other review')}"


class RetirementRequest(Strict):
    reason: Text | None = Field(None, examples=["It held an erased applicant"])


class Retirement(VersionName, frozen=True):
    retired: bool = True


class SubjectQuery(Strict):
    application_id: Identifier


class Revision(StoredApplication):
    dataset: str
    snapshot: int = Field(description="The import that brought it.")
    imported_at: datetime


class Report(Outcome):
    model: str
    decision_id: str


class SubjectAccess(BaseModel):
    """Everything that is held on one id."""

    application_id: str
    applications: list[Revision] = Field(description="With those that were replaced.")
    decisions: list[StoredDecision | DamagedDecision]
    outcomes: list[Report] = Field(description="With those that were corrected or withdrawn.")
    backtests: list[dict[str, Any]] = Field(description="Its rows in their swaps.")
    versions_holding: list[VersionName]
