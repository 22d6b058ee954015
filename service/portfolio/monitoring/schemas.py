"""What monitoring shows: monthly figures, vintages, alerts, group rates and the challenger."""

import operator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from service.core.fields import MAX_INTEGER, left_out_if_none
from service.decisions.loan_timing import NEARLY_ALL_ENDED
from service.platform.db.paging import Page, Paging

SAMPLED_FROM = "If the counts are of a random sample: from how many decisions it was drawn."


class MonthFilters(Paging):
    version: int | None = Field(None, ge=1, le=MAX_INTEGER)


class Drift(BaseModel):
    """Population stability indices against the version's training rows."""

    version: int
    rows: int = Field(description="How many decisions they come from.")
    sampled_from: int | None = left_out_if_none(SAMPLED_FROM)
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

    @property
    def is_mature(self) -> bool:
        """Until then, the loans that have ended are not typical, since defaults end sooner."""
        return self.resolved > 0 and self.resolved >= NEARLY_ALL_ENDED * self.approved_loans


class Vintage(BaseModel):
    """The loans that started in one month, whether they have ended or not."""

    month: str = Field(examples=["2026-01"])
    loans: int
    defaults: int = Field(description="So far, and within the version's horizon.")
    expected_defaults: float = Field(description="By now, at the loans' ages.")


class VintageCurve(BaseModel):
    """Of some vintages' loans, the share that had defaulted by each month of age, from 0."""

    first_month: str
    last_month: str
    loans: int
    default_rates: list[float]
    expected_rates: list[float]


class Book(BaseModel):
    open_loans: int
    expected_loss: float = Field(description="From the defaults that are still to come.")


class Alert(BaseModel):
    kind: Literal[
        "drift",
        "bad_rate",
        "approval_rate",
        "adverse_impact",
        "rule_input",
        "doubt_rate",
        "cost_drift",
    ]
    subject: str = Field(description="The feature, the rule or the version.")
    text: str
    sampled_from: int | None = left_out_if_none(SAMPLED_FROM)


class Group(BaseModel):
    """As in a record's `fairness`. Error rates would need the outcomes of those declined."""

    group: str
    is_code: bool = Field(False, exclude_if=operator.not_, description="It is a special value.")
    rows: int
    approval_rate: float
    approval_interval: tuple[float, float]
    referral_rate: float
    mean_probability_bad: float
    adverse_impact_ratio: float | None
    ratio_interval: tuple[float, float] | None
    flagged: bool


class GroupRates(BaseModel):
    feature: str
    groups: list[Group]
    sampled_from: int | None = left_out_if_none(SAMPLED_FROM)


class Measured(BaseModel):
    value: float
    interval: tuple[float, float] = Field(description="At 95%.")


class Measures(BaseModel):
    """Money is at the costs before `adjust`. A figure is null until there are rows for it."""

    approval_rate: Measured | None
    referral_rate: Measured | None
    expected_profit: Measured | None = Field(description="Per application, after any review.")
    defaulted_so_far: Measured | None = Field(description="Of all the loans, open or ended.")
    bad_rate: Measured | None = Field(description="Of the ended loans, once nine tenths are.")
    profit: Measured | None = Field(description="Per ended loan, once nine tenths are.")


class Side(Measures):
    version: int = Field(description="If several decided, the one that did so last.")
    versions: list[int] = Field(description="All that decided an application of this side.")
    applications: int
    open_referrals: int
    loans: int
    resolved: int


class Comparison(BaseModel):
    """A challenger and the champion, on the applications that were split between them."""

    number: int = Field(description="The challenge's.")
    since: datetime
    until: datetime | None = Field(description="Null while the challenge goes on.")
    champion: Side
    challenger: Side
    difference: Measures = Field(description="The challenger's less the champion's.")
    notes: list[str]

    @property
    def is_mature(self) -> bool:
        """Until then, the loans that have ended are not typical, since defaults end sooner."""
        sides = self.champion, self.challenger
        return all(side.resolved >= NEARLY_ALL_ENDED * side.loans for side in sides)


class Monitoring(Page[Month]):
    model: str
    vintages: list[Vintage] = Field(description="All of them, on every page.")
    vintage_curves: list[VintageCurve]
    book: Book
    alerts: list[Alert] = Field(description="Whatever the filters.")
    fairness: list[GroupRates] = Field(description="Of the last 30 days.")
    challenger: Comparison | None = Field(description="Of the latest challenge.")
    notes: list[str]
