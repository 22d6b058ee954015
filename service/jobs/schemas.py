"""A job, as the API shows it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from service.domain.fields import Strict, left_out_if_none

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
    created_at: datetime
    created_by: str
    ended_at: datetime | None
    options: dict[str, Any] = Field(
        {}, validation_alias=AliasChoices("options", "request"), description="What it was asked."
    )
    result: dict[str, Any] | None = left_out_if_none("A back-test's figures: see `BacktestResult`.")
