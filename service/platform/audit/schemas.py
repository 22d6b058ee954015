"""An event of the audit log, and the result of checking the log."""

import operator
from typing import Any, Literal

from pydantic import BaseModel, Field

from service.core.fields import Strict, Text, Time, left_out_if_none
from service.platform.db.paging import Paging

EventAction = Literal[
    "dataset.imported",
    "dataset.deleted",
    "import.withdrawn",
    "training.queued",
    "training.cancelled",
    "training.failed",
    "training.succeeded",
    "version.activated",
    "decision.reviewed",
    "outcomes.reported",
    "key.created",
    "key.revoked",
    "decisions.sealed",
    "history.adopted",
    "revision.queued",
    "revision.cancelled",
    "revision.failed",
    "revision.succeeded",
    "backtest.queued",
    "backtest.cancelled",
    "backtest.failed",
    "backtest.succeeded",
    "challenger.set",
    "challenger.ended",
    "outcome.withdrawn",
    "records.erased",
    "version.retired",
    "digests.renewed",
    "outcomes.imported",
    "alert.raised",
    "events.skipped",
    "events.reset",
]


class Event(BaseModel):
    id: int = Field(description="Counts from 1, with no gaps.")
    created_at: str
    created_by: str
    action: str
    details: dict[str, Any]
    hash: str = Field(description="Of this event and of the hash before it.")
    damaged: bool = Field(False, exclude_if=operator.not_, description="It cannot be read whole.")


class EventFilters(Paging):
    action: EventAction | None = None
    created_by: Text | None = None
    since: Time | None = Field(None, description="From this date or time on; UTC unless it says.")
    before: Time | None = None


class KeptHead(Strict):
    head: Text | None = Field(None, description="A `head` from earlier, which must be in the log.")


class Problem(BaseModel):
    event: int | None
    message: str
    decision_id: str | None = left_out_if_none("If a decision, its review or its outcome changed.")


class Verification(BaseModel):
    valid: bool
    head: str = Field(description="The last event's hash. Keep it outside the database.")
    events: int
    sealed_decisions: int
    unsealed_decisions: int
    problems: list[Problem]
