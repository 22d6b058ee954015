"""Reported outcomes, and the monthly figures."""

from typing import Literal

from pydantic import BaseModel, Field

from service.db.paging import Page, Paging
from service.domain.application import Identifier
from service.domain.costs import Money
from service.domain.fields import MAX_INTEGER, Name, Strict, Text, at_most

MAX_OUTCOMES = 10_000


class Ending(Strict):
    application_id: Identifier
    outcome: Literal["good", "bad"]
    realised_profit: Money = Field(None, description="What the loan earned; negative for a loss.")


class OutcomesRequest(Strict):
    model: Name = "default"
    outcomes: list[Ending] = Field(min_length=1, max_length=MAX_OUTCOMES)

    _is_not_too_long = at_most(MAX_OUTCOMES, "outcomes")


class Reported(BaseModel):
    stored: int
    corrected: int = Field(description="How many of them replace a different report.")
    unchanged: int = Field(description="Reports that were known already, and not stored again.")
    warnings: list[str]


class FeedRequest(Strict):
    model: Name = "default"
    ignore: list[Text] = Field([], description="Features to leave out.")


class MonthFilters(Paging):
    version: int | None = Field(None, ge=1, le=MAX_INTEGER)


class Drift(BaseModel):
    """Population stability indices against the version's training rows."""

    version: int
    rows: int = Field(description="How many decisions they come from.")
    score: float | None
    features: dict[str, float] | None


class Month(BaseModel):
    month: str = Field(
        description="In which the decisions were made, in UTC.", examples=["2026-01"]
    )
    decisions: int
    approval_rate: float
    decline_rate: float
    referral_rate: float
    open_referrals: int
    overridden: int
    approved_loans: int = Field(description="Application ids approved, by model or reviewer.")
    resolved: int = Field(description="Those with an outcome. The figures below are of these.")
    share_resolved: float | None
    expected_cost: float | None
    realised_cost: float | None
    cost_at_outcomes: float | None
    expected_bad_rate: float | None
    bad_rate: float | None
    drift: list[Drift]


class Monitoring(Page[Month]):
    model: str
    notes: list[str]
