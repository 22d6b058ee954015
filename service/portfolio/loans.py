"""A loan: the decision that granted it, its version, costs, start and outcome.

No table holds loans. An application id is a loan once the model or a reviewer has approved it,
however often. Each report of an outcome is stored with the approval that `granting_approvals` then
finds, and the latest report counts.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    case,
    cast,
    exists,
    func,
    null,
    select,
)

from service.core.costs import COST_NAMES
from service.core.fields import trimmed
from service.core.iteration import chunks
from service.data.application_ids import with_padded
from service.decisions.rows import APPLICATION, REPLY
from service.decisions.store import (
    FINAL_DECISION,
    OUTCOME_COUNTS,
    final_decision,
    outcome_counts,
    unindexed,
)
from service.models.challenges import challenge_periods
from service.models.versions import list_activations
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.engine import prefer_indexes
from service.platform.db.paging import every
from service.platform.db.tables import decisions, outcomes, reviews

# A loan starts on the day of its decision. Both databases write a time as ISO text in UTC.
START = func.substr(cast(decisions.c.created_at, Text), 1, len("2026-01-31"))

_IS_ATTACHED = outcomes.c.decision_id == decisions.c.decision_id
_IS_SAME_APPLICATION = (outcomes.c.model == decisions.c.model) & (
    outcomes.c.application_id == decisions.c.application_id
)
# Each outcome, with the decision that granted its loan.
BY_GRANTING_DECISION = outcomes.join(decisions, _IS_ATTACHED)
# Each decision. One that granted a loan has that loan's outcome, if it has ended.
WITH_ANY_OUTCOME = decisions.outerjoin(outcomes, _IS_ATTACHED & OUTCOME_COUNTS)
# For a row of that join.
HAS_OUTCOME = outcomes.c.id.is_not(None)


class Loan(NamedTuple):
    # Its decision's row in the log. A later decision has a higher one.
    row_id: int
    application_id: str
    version: int
    # As 2026-01-31.
    start: str
    probability_bad: float
    # The money that is really at stake. A policy's `adjust` only steers the decision.
    costs: dict[str, float]
    cost_source: str
    # "good" or "bad".
    outcome: str
    realised_profit: float | None
    # As it was received. It is empty unless it was asked for.
    application: dict[str, Any]

    @property
    def expected_cost(self) -> float:
        risk = self.probability_bad
        return (1 - risk) * self.costs["approve_good"] + risk * self.costs["approve_bad"]

    @property
    def cost_at_outcome(self) -> float:
        return self.costs["approve_" + self.outcome]

    @property
    def realised_cost(self) -> float:
        """From the reported profit, or else from the decision's costs."""
        return self.cost_at_outcome if self.realised_profit is None else -self.realised_profit

    @property
    def profit(self) -> float:
        """As reported, or else what the decision's costs say was gained by not declining."""
        if self.realised_profit is not None:
            return self.realised_profit
        return self.costs["decline_" + self.outcome] - self.cost_at_outcome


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
    query = select(
        decisions.c.id,
        decisions.c.application_id,
        decisions.c.version,
        START,
        decisions.c.probability_bad,
        REPLY,
        outcomes.c.outcome,
        outcomes.c.realised_profit,
        APPLICATION if with_application else null(),
    )
    query = query.select_from(BY_GRANTING_DECISION).where(chosen, outcome_counts(last_outcome))
    rows = connection.execute(query.execution_options(yield_per=1000))
    for row_id, key, version, start, risk, reply, outcome, profit, sent in rows:
        if reply is None or (with_application and sent is None):
            continue
        costs = reply.get("costs_before_adjust") or reply["costs"]
        source = reply["cost_source"]
        yield Loan(row_id, key, version, start, risk, costs, source, outcome, profit, sent or {})


def count_ended_loans(connection: Connection, chosen: ColumnElement[bool]) -> int:
    """Unlike `ended_loans`, it includes those whose decision is damaged."""
    query = select(func.count()).select_from(BY_GRANTING_DECISION).where(chosen, OUTCOME_COUNTS)
    return connection.scalar(query) or 0


def open_loans(
    chosen: ColumnElement[bool], last_review: int, last_outcome: int, by_version: bool
) -> Select:
    """A query for the `start` and `probability_bad` of the loans that had no outcome at those ids.

    An id that was approved several times has its latest start, and its highest probability. With
    `by_version` it counts once for each version that approved it, and has a `version`.
    """
    is_approved = final_decision(reviews.c.id <= last_review) == "approve"
    has_ended = exists().where(_IS_SAME_APPLICATION, outcome_counts(last_outcome))
    version = [decisions.c.version] if by_version else []
    query = select(
        *version,
        func.max(START).label("start"),
        func.max(decisions.c.probability_bad).label("probability_bad"),
    )
    query = query.where(chosen, is_approved, ~has_ended)
    return query.group_by(decisions.c.application_id, *version)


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
    version: int
    created_at: datetime
    split: bool | None


def named_approvals(
    connection: Connection, model: str, decision_ids: list[str]
) -> dict[str, LoanApproval]:
    """By decision id, those of these decisions that approve."""
    found = _approvals(connection, model, decisions.c.decision_id, decision_ids)
    return {approval.decision_id: approval for approval in found}


def granting_approvals(
    connection: Connection, model: str, application_ids: list[str]
) -> dict[str, LoanApproval]:
    """By trimmed id: its latest approval by a version that then served, or else its latest of all.

    So a trial call that names another version does not take the loan from the live one. Nor does a
    call that names a version take it from a decision that was split in the same challenge.
    """
    live, challengers = _serving_histories(connection, model)
    spellings = with_padded(connection, decisions, application_ids)
    by_id = defaultdict(list)
    for approval in _approvals(connection, model, decisions.c.application_id, spellings):
        by_id[trimmed(approval.application_id)].append(approval)

    def rank(approval: LoanApproval) -> tuple[bool, int, bool, int]:
        moment = approval.created_at
        serving = _version_at(live, moment), _version_at(challengers, moment)
        # It stays the same throughout one challenge, and between two.
        period = sum(since <= moment for since, _ in challengers)
        return approval.version in serving, period, bool(approval.split), approval.id

    return {
        key: max(approvals, key=rank) if len(approvals) > 1 else approvals[0]
        for key, approvals in by_id.items()
    }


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


def _version_at(history: _History, moment: datetime) -> int | None:
    earlier = [version for since, version in history if since <= moment]
    return earlier[-1] if earlier else None


def _approvals(
    connection: Connection, model: str, column: ColumnElement[str], keys: list[str]
) -> Iterator[LoanApproval]:
    prefer_indexes(connection)
    columns = decisions.c["id", "application_id", "decision_id", "version", "created_at"]
    query = select(*columns, was_split(connection))
    query = query.where(unindexed(decisions.c.model) == model, FINAL_DECISION == "approve")
    for part in chunks(keys):
        yield from map(LoanApproval._make, connection.execute(query.where(column.in_(part))))
