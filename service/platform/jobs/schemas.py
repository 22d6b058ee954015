"""A job, as the API shows it."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from service.core.fields import Strict, left_out_if_none
from service.core.notices import Notices, as_notice

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Waiting(Strict):
    wait: float = Field(0, ge=0, le=86_400, description="Seconds to wait for the job to end.")


class Job(BaseModel):
    job_id: str
    # Replies that an earlier release kept for retries have no kind.
    kind: str = Field("training", description="`training`, `revision` or `backtest`.")
    status: Status
    progress: float
    model: str
    dataset: str | None = Field(description="Null for a back-test of stored decisions.")
    version: int | None
    error: str | None
    notices: Notices = Field([], description="Those of the error, or of going live.")
    blockers: Notices = Field([], description="Why the version that it made may not go live.")
    created_at: datetime
    created_by: str
    ended_at: datetime | None
    options: dict[str, Any] = Field(
        {}, validation_alias=AliasChoices("options", "request"), description="What it was asked."
    )
    result: dict[str, Any] | None = left_out_if_none("A back-test's figures: see `BacktestResult`.")

    @model_validator(mode="after")
    def _notice_of_an_earlier_release(self) -> Self:
        if self.error and not self.notices:
            self.notices = [as_notice(self.error)]
        return self
