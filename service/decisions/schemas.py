"""A request for decisions, the reply, and the stored record."""

import operator
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, StrictBool, model_validator

from service.core.application import Application
from service.core.csv_writer import EXCEL
from service.core.fields import (
    MAX_INTEGER,
    Name,
    Strict,
    Text,
    Time,
    VersionNumber,
    at_most,
    left_out_if_none,
)
from service.core.options import option
from service.decisions.engine import Action
from service.decisions.replies import Decision
from service.models.principal_reasons import MAX_REASONS
from service.platform.db.paging import Paging

MAX_APPLICATIONS = 10_000


class PredictionRequest(Strict):
    model: Name = "default"
    version: VersionNumber | None = Field(None, description="The live version if left out.")
    applications: list[Application] = Field(min_length=1, max_length=MAX_APPLICATIONS)
    explain: StrictBool = Field(
        False, exclude_if=operator.not_, description="Add each decision's `contributions`."
    )
    dry_run: StrictBool = Field(
        False, exclude_if=operator.not_, description="Store nothing. Needs `train` or `review`."
    )

    _is_not_too_long = at_most(MAX_APPLICATIONS, "applications")


class Prediction(BaseModel):
    model: str
    version: int = Field(description="The live one, if a challenger made only some decisions.")
    decisions: list[Decision]
    dry_run: bool = Field(False, exclude_if=operator.not_, description="Nothing was stored.")


class ReviewRequest(Strict):
    decision: Literal["approve", "decline"]
    note: Text | None = Field(None, examples=["Income confirmed by the employer"])
    reasons: list[Text] | None = option(
        None, "For a decline: what the applicant is told.", min_length=1, max_length=MAX_REASONS
    )

    @model_validator(mode="after")
    def _check_reasons(self) -> Self:
        if self.reasons and self.decision == "approve":
            raise ValueError("only a decline has reasons; use the note")
        if not all(reason.strip() for reason in self.reasons or ()):
            raise ValueError("a reason must not be blank")
        return self


class Review(BaseModel):
    decision: Action
    note: str | None
    reasons: list[str] | None = left_out_if_none("What the applicant is told.")
    created_at: datetime
    created_by: str


class Outcome(BaseModel):
    outcome: str
    outcome_at: str | None = left_out_if_none(
        "The day on which the loan ended, as reported. An erasure leaves only a month near it."
    )
    realised_profit: float | None
    created_at: datetime
    created_by: str


class StoredDecision(Decision):
    model: str
    version: int
    created_at: datetime
    created_by: str
    key_name: str | None = left_out_if_none(
        "The key that asked, or `(token)`, unless that is `created_by`."
    )
    application: dict[str, Any] = Field(description="The application as it was received.")
    reading: int = Field(
        1,
        description=(
            "The version of the input parsing that this decision used. A replay uses the same. "
            "1: values were converted by the feature's type only. "
            "2: the model version's input rules applied too, such as its number formats. "
            "3 (current): categories also match in any letter case, and an application is referred "
            "if it is out of range or a rule cannot be checked. Its reasons are tested for truth."
        ),
    )
    split: bool = Field(False, description="Whether the split with a challenger chose its version.")
    final_decision: Action = Field(description="The last review's, or else the model's.")
    reviews: list[Review]
    outcome: Outcome | None = Field(description="The latest report of how the loan ended.")
    erased: bool = Field(False, description="Its id, inputs, reasons and notes are gone.")
    replayable: bool = Field(True, description="False if it is erased, or its version is retired.")

    @property
    def standing_reviews(self) -> list[Review]:
        """The review that made the final decision, and those that have since confirmed it."""
        agreeing = takewhile(
            lambda review: review.decision == self.final_decision, reversed(self.reviews)
        )
        return list(agreeing)[::-1]

    @property
    def review_reasons(self) -> list[str]:
        """The latest that stand. An earlier release let a second decline leave them out."""
        given = [review.reasons for review in self.standing_reviews if review.reasons]
        return given[-1] if given else []

    @property
    def given_reasons(self) -> list[str]:
        """The texts that a reviewer gave, or else the decision's."""
        return self.review_reasons or [reason.text for reason in self.reasons]

    @property
    def review_note(self) -> str | None:
        """The latest that stands, since a review that only corrects the reasons needs none."""
        given = [review.note for review in self.standing_reviews if review.note]
        return given[-1] if given else None


class DamagedDecision(BaseModel):
    """A row that was edited out of shape. `GET /audit/verify` tells more."""

    decision_id: str
    application_id: str
    damaged: bool = True


class Claim(BaseModel):
    """A referral that others are not offered for a few minutes."""

    decision: StoredDecision | None = Field(description="Null if none is free.")
    ends_at: datetime | None
    waiting: int = Field(description="All that wait, whether claimed or not.")


class Replay(BaseModel):
    matches: bool
    differences: list[str] = Field(description="The fields that came out otherwise.")
    stored: StoredDecision
    replayed: Decision | None = Field(description="Null if the stored inputs cannot be decided.")


class DecisionQuery(Strict):
    model: Name | None = None
    version: int | None = Field(None, ge=1, le=MAX_INTEGER)
    application_id: Text | None = None
    search: Text | None = Field(None, description="Part of an application id, in any case.")
    decision: Action | None = None
    reviewed: bool | None = Field(None, description="False finds the referrals that still wait.")
    since: Time | None = Field(None, description="From this date or time on; UTC unless it says.")
    before: Time | None = None


class DecisionFilters(DecisionQuery, Paging):
    pass


class DecisionExport(DecisionQuery):
    excel: bool = Field(False, description=EXCEL, exclude=True)
