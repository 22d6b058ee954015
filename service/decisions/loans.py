"""A loan: the decision that granted it, its version, costs, start and outcome.

No table holds loans. An application id is a loan once the model or a reviewer has approved it,
however often. Each report of an outcome is stored with the approval that `granting_approvals` then
finds, and the latest report counts. If that says `not_taken_up`, there is no loan until the id is
approved again.
"""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    and_,
    case,
    cast,
    exists,
    func,
    literal,
    null,
    select,
)

from service.core.application import DAY_LENGTH, MONTH_LENGTH, NOT_TAKEN_UP
from service.core.costs import COST_NAMES
from service.core.fields import trimmed
from service.core.iteration import chunks
from service.core.loan_ages import months_between
from service.data.application_ids import with_padded
from service.decisions.rows import APPLICATION, APPLIED_ON, LOAN_TERMS
from service.decisions.store import (
    FINAL_DECISION,
    OUTCOME_COUNTS,
    final_decision,
    outcome_counts,
    unindexed,
    up_to,
)
from service.models.challenges import challenge_periods
from service.models.versions import list_activations
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.engine import prefer_indexes
from service.platform.db.paging import every
from service.platform.db.tables import decisions, now, outcomes, reviews


def _day_of(moment: ColumnElement[datetime]) -> ColumnElement[str]:
    """Both databases write a time as ISO text in UTC."""
    return func.substr(cast(moment, Text), 1, DAY_LENGTH)


def _is_offered_again(*which_reviews: ColumnElement[bool]) -> ColumnElement[bool]:
    """For a report and a decision on its id: the report is `not_taken_up`, of an earlier offer."""
    later_review = exists().where(
        reviews.c.decision_id == decisions.c.decision_id,
        reviews.c.decision == "approve",
        reviews.c.created_at > outcomes.c.created_at,
        *which_reviews,
    )
    is_later = decisions.c.created_at > outcomes.c.created_at
    return (outcomes.c.outcome == NOT_TAKEN_UP) & (
        is_later | later_review.correlate_except(reviews)
    )


DECIDED_ON = _day_of(decisions.c.created_at)
REPORTED_ON = _day_of(outcomes.c.created_at)
# An erasure leaves a month, which stands for its first day.
_STATED_END = func.substr(outcomes.c.outcome_at + "-01", 1, DAY_LENGTH)
# For a row of `outcomes`: the day of its `outcome_at`, but never after the report.
_ENDED_BY = case((_STATED_END < REPORTED_ON, _STATED_END), else_=REPORTED_ON)

_IS_ENDING = outcomes.c.outcome.in_(("good", "bad"))
_IS_ATTACHED = outcomes.c.decision_id == decisions.c.decision_id
_IS_SAME_APPLICATION = (outcomes.c.model == decisions.c.model) & (
    outcomes.c.application_id == decisions.c.application_id
)
# Each report of an ending, with the decision that granted its loan.
BY_GRANTING_DECISION = outcomes.join(decisions, _IS_ATTACHED & _IS_ENDING)
# Each decision. One that granted a loan has that loan's outcome, if it has ended.
WITH_ANY_OUTCOME = decisions.outerjoin(outcomes, _IS_ATTACHED & _IS_ENDING & OUTCOME_COUNTS)
# For a row of that join.
HAS_OUTCOME = outcomes.c.id.is_not(None)
# For a report and a decision: the report counts, and holds for that decision.
_HOLDS = _IS_SAME_APPLICATION & OUTCOME_COUNTS & ~_is_offered_again()
# For a row of `decisions`: its application never became a loan.
IS_NOT_TAKEN_UP = exists().where(_HOLDS, outcomes.c.outcome == NOT_TAKEN_UP).correlate(decisions)
# Likewise: its application has a report, which may have gone to another decision.
IS_REPORTED = exists().where(_HOLDS).correlate(decisions)
# For a row of `outcomes`: it says `not_taken_up`, but a later approval has made the id a loan.
IS_OUTDATED = (outcomes.c.outcome == NOT_TAKEN_UP) & (
    exists()
    .where(unindexed(decisions.c.model) == outcomes.c.model)
    .where(decisions.c.application_id == outcomes.c.application_id)
    .where(FINAL_DECISION == "approve", _is_offered_again())
    .correlate(outcomes)
)


def loan_start(applied_on: str | None, decided_on: str) -> str:
    return min(applied_on or decided_on, decided_on)


def loan_end(outcome_at: str, reported_on: str) -> str:
    if len(outcome_at) == MONTH_LENGTH:  # from `erased_end`
        return f"{outcome_at}-01"
    return min(outcome_at[:DAY_LENGTH], reported_on)


def erased_end(start: str, end: str) -> str:
    """What an erasure keeps of `outcome_at`: the month of the start, plus the age rounded up.

    From any day of the start's month to the first of that month, the loan has the same age in
    whole months. So a default stays on its side of any horizon.
    """
    age = math.ceil(months_between(start, end).clip(0))
    return str(np.datetime64(start, "M") + age)


class KnownOutcomes(NamedTuple):
    """How far a model's reports reach. Time that passes with none is no sign of good loans."""

    # The latest ending. A file that is sent months late says nothing about those months.
    day: str
    # The latest report of an ending. It cannot cover a loan that was decided later, however early
    # that loan started.
    reported_at: datetime


def known_outcomes(
    connection: Connection, model: str, last_outcome: int | None = None
) -> KnownOutcomes | None:
    """None while no loan has ended. With `last_outcome`, later reports are not known yet."""
    reports = (outcomes.c.model == model) & _IS_ENDING
    if last_outcome is not None:
        reports &= outcomes.c.id <= last_outcome
    latest_ending = select(func.max(_ENDED_BY)).where(reports, outcome_counts(last_outcome))
    day = connection.scalar(latest_ending)
    if day is None:
        return None
    # One that was corrected or withdrawn still shows which loans the lender had looked at.
    latest_report = select(func.max(outcomes.c.created_at)).where(reports)
    return KnownOutcomes(day, connection.execute(latest_report).scalar_one())


def known_or_now(connection: Connection, model: str) -> KnownOutcomes:
    """While no loan has ended, all are taken as they stand."""
    moment = now()
    return known_outcomes(connection, model) or KnownOutcomes(moment.date().isoformat(), moment)


def unreported_ids(connection: Connection, model: str, known: KnownOutcomes) -> list[str]:
    """Of the open loans that were approved too late for any report to cover them."""
    is_later = (decisions.c.model == model) & (decisions.c.created_at > known.reported_at)
    query = select(decisions.c.application_id).where(is_later, _is_open(None, None))
    return list(connection.scalars(query))


class Loan(NamedTuple):
    # Its decision's row in the log. A later decision has a higher one.
    row_id: int
    application_id: str
    version: int
    # Days are written as 2026-01-31.
    decided_on: str
    # The day of its `applied_at`, but never after its decision.
    start: str
    probability_bad: float
    # The money that is really at stake. A policy's `adjust` only steers the decision.
    costs: dict[str, float]
    cost_source: str
    # As it was received. It is empty unless it was asked for.
    application: dict[str, Any]
    # "good" or "bad". This and the rest are None while the loan is open.
    outcome: str | None
    realised_profit: float | None
    # As it was reported, if it was. An erasure leaves only a month.
    outcome_at: str | None
    reported_on: str | None

    @property
    def ended_by(self) -> str | None:
        """The day of `outcome_at`, but never after the report."""
        if self.outcome_at and self.reported_on:
            return loan_end(self.outcome_at, self.reported_on)
        return self.reported_on

    @property
    def loss(self) -> float:
        """What a default costs, compared with having declined."""
        return self.costs["approve_bad"] - self.costs["decline_bad"]

    @property
    def expected_cost(self) -> float:
        risk = self.probability_bad
        return (1 - risk) * self.costs["approve_good"] + risk * self.costs["approve_bad"]

    @property
    def cost_at_outcome(self) -> float:
        return self.costs[f"approve_{self.outcome}"]

    @property
    def realised_cost(self) -> float:
        """From the reported profit, or else from the decision's costs."""
        return self.cost_at_outcome if self.realised_profit is None else -self.realised_profit

    @property
    def profit(self) -> float:
        """As reported, or else what the decision's costs say was gained by not declining."""
        if self.realised_profit is not None:
            return self.realised_profit
        return self.costs[f"decline_{self.outcome}"] - self.cost_at_outcome


def all_loans(
    connection: Connection,
    model: str,
    *chosen: ColumnElement[bool],
    with_application: bool = False,
) -> Iterator[Loan]:
    """The model's loans, ended and open, in no order. `chosen` narrows its decisions.

    Damaged loans are left out, as in `ended_loans`. An erased one has no features.
    """
    its_own = and_(decisions.c.model == model, *chosen)
    yield from ended_loans(connection, its_own, with_application=with_application)
    yield from open_loans(connection, model, its_own, with_application=with_application)


def ended_loans(
    connection: Connection,
    chosen: ColumnElement[bool],
    *,
    last_outcome: int | None = None,
    with_application: bool = False,
) -> Iterator[Loan]:
    """The chosen decisions' loans that have an outcome, in no order.

    A loan is left out if its reply is damaged, or its application if that is asked for.
    With `last_outcome`, the reports after that row id are not known yet.
    """
    ending = *outcomes.c["outcome", "realised_profit", "outcome_at"], REPORTED_ON
    query = select(*_loan_columns(with_application), *ending).select_from(BY_GRANTING_DECISION)
    query = query.where(chosen, outcome_counts(last_outcome))
    return _read_loans(connection, query, with_application)


def open_loans(
    connection: Connection,
    model: str,
    chosen: ColumnElement[bool],
    *,
    last_review: int | None = None,
    last_outcome: int | None = None,
    with_application: bool = False,
) -> Iterator[Loan]:
    """The same for loans without a report. Each has the decision that a report would go to."""
    best_first = [rank.desc() for rank in _granting_ranks(connection, model)]
    place = func.row_number().over(partition_by=decisions.c.application_id, order_by=best_first)
    approvals = select(decisions.c.id, place.label("place"))
    ranked = approvals.where(chosen, _is_open(last_review, last_outcome)).subquery()
    granting = select(ranked.c.id).where(ranked.c.place == 1)
    no_ending = null(), null(), null(), null()
    query = select(*_loan_columns(with_application), *no_ending)
    return _read_loans(connection, query.where(decisions.c.id.in_(granting)), with_application)


def _is_open(last_review: int | None, last_outcome: int | None) -> ColumnElement[bool]:
    """For a row of `decisions`: it approves, and no report on its application id holds for it."""
    known_reviews = [] if last_review is None else [up_to(reviews, last_review)]
    holds = outcome_counts(last_outcome) & ~_is_offered_again(*known_reviews)
    is_reported = exists().where(_IS_SAME_APPLICATION, holds)
    return (final_decision(*known_reviews) == "approve") & ~is_reported


def _loan_columns(with_application: bool) -> list[ColumnElement]:
    return [
        *decisions.c["id", "application_id", "version", "probability_bad"],
        DECIDED_ON,
        APPLIED_ON,
        LOAN_TERMS,
        APPLICATION if with_application else null(),
    ]


def _read_loans(connection: Connection, query: Select, with_application: bool) -> Iterator[Loan]:
    rows = connection.execute(query.execution_options(yield_per=1000))
    for row_id, key, version, risk, decided_on, applied_on, terms, sent, *ending in rows:
        if terms is None or (with_application and sent is None):
            continue
        costs, source, applied_near = terms
        start = loan_start(applied_on or applied_near, decided_on)
        yield Loan(
            row_id, key, version, decided_on, start, risk, costs, source, sent or {}, *ending
        )


def count_ended_loans(connection: Connection, chosen: ColumnElement[bool]) -> int:
    """Unlike `ended_loans`, it includes those whose decision is damaged."""
    query = select(func.count()).select_from(BY_GRANTING_DECISION).where(chosen, OUTCOME_COUNTS)
    return connection.scalar(query) or 0


def open_approvals(chosen: ColumnElement[bool], last_review: int, last_outcome: int) -> Select:
    """A query for the approvals of the loans that were open at those row ids."""
    query = select(*decisions.c["application_id", "version"], DECIDED_ON.label("decided_on"))
    return query.where(chosen, _is_open(last_review, last_outcome))


def granting_or_latest(*chosen: ColumnElement[bool]) -> Select:
    """A query for one row id for each application: the decision with its outcome, or its latest."""
    granting = func.max(case((HAS_OUTCOME, decisions.c.id)))
    query = select(func.coalesce(granting, func.max(decisions.c.id))).select_from(WITH_ANY_OUTCOME)
    return query.where(*chosen).group_by(decisions.c.application_id)


def was_split(connection: Connection) -> ColumnElement[bool]:
    """For a row of `decisions`: whether the split with a challenger chose its version."""
    return json_or_null(connection, decisions.c.reply)["split"].as_boolean()


def gain_and_loss() -> tuple[ColumnElement[float], ColumnElement[float]]:
    """For a row of `decisions`, at a `Loan`'s costs."""
    reply = decisions.c.reply
    approve_good, approve_bad, decline_good, decline_bad = (
        func.coalesce(
            reply["costs_before_adjust", name].as_float(), reply["costs", name].as_float()
        )
        for name in COST_NAMES
    )
    return decline_good - approve_good, approve_bad - decline_bad


class LoanApproval(NamedTuple):
    """A decision that approves, by the model or by its latest review."""

    id: int
    application_id: str
    decision_id: str
    decided_on: str
    applied_on: str | None
    # Of an id's approvals, the highest granted its loan. See `_granting_ranks`.
    rank: tuple[int, ...]

    @property
    def start(self) -> str:
        return loan_start(self.applied_on, self.decided_on)


def named_approvals(
    connection: Connection, model: str, decision_ids: list[str]
) -> dict[str, LoanApproval]:
    """By decision id, those of these decisions that approve."""
    found = _approvals(connection, model, decisions.c.decision_id, decision_ids)
    return {approval.decision_id: approval for approval in found}


def granting_approvals(
    connection: Connection, model: str, ended_on: Mapping[str, str | None]
) -> dict[str, LoanApproval]:
    """By trimmed id, the approval that granted its loan.

    `ended_on` has the ids, each with its loan's last day if known. Later approvals rank last.
    """

    def rank(approval: LoanApproval) -> tuple[int, ...]:
        last_day = ended_on[trimmed(approval.application_id)]
        return last_day is None or approval.start <= last_day, *approval.rank

    spellings = with_padded(connection, decisions, ended_on)
    found = _approvals(connection, model, decisions.c.application_id, spellings)
    best_last = sorted(found, key=rank)
    return {trimmed(approval.application_id): approval for approval in best_last}


def _granting_ranks(connection: Connection, model: str) -> list[ColumnElement[int]]:
    """To sort an id's approvals by: the latest by a version that then served, or else of all.

    So a trial call that names another version does not take the loan from the live one. Nor does a
    call that names a version take it from a decision that was split in the same challenge.
    """
    live, challengers = _serving_histories(connection, model)
    version = decisions.c.version
    was_serving = (version == _when_decided(live)) | (version == _when_decided(challengers))
    ranks: list[ColumnElement[int]] = [case((was_serving, 1), else_=0)]
    if challengers:
        # It stays the same throughout one challenge, and between two.
        periods: _History = [(since, number) for number, (since, _) in enumerate(challengers, 1)]
        ranks.append(_when_decided(periods))
        ranks.append(case((was_split(connection), 1), else_=0))
    return [*ranks, decisions.c.id]


# When each version took up a role, oldest first. None means that the role was left empty.
_History = list[tuple[datetime, int | None]]


def _serving_histories(connection: Connection, model: str) -> tuple[_History, _History]:
    """Of the live versions, and of the challengers."""
    activations = every(partial(list_activations, connection, model))
    live: _History = [(activation.activated_at, activation.version) for activation in activations]
    challengers: _History = []
    for challenge in challenge_periods(connection, model):
        challengers.append((challenge.since, challenge.version))
        if challenge.until:
            challengers.append((challenge.until, None))
    return live, challengers


def _when_decided(history: _History) -> ColumnElement[int]:
    """For a row of `decisions`: the history's number at its time, or 0 if there was none."""
    steps = [(decisions.c.created_at >= since, number or 0) for since, number in reversed(history)]
    return case(*steps, else_=0) if steps else literal(0)


def _approvals(
    connection: Connection, model: str, column: ColumnElement[str], keys: list[str]
) -> Iterator[LoanApproval]:
    prefer_indexes(connection)
    columns = [*decisions.c["id", "application_id", "decision_id"], DECIDED_ON, APPLIED_ON]
    query = select(*columns, *_granting_ranks(connection, model))
    query = query.where(unindexed(decisions.c.model) == model, FINAL_DECISION == "approve")
    for part in chunks(keys):
        for row in connection.execute(query.where(column.in_(part))):
            yield LoanApproval._make([*row[: len(columns)], row[len(columns) :]])
