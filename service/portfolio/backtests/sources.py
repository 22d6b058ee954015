"""The applications that a back-test decides: a data set's, or those of stored decisions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Select, select

from service.core.application import NOT_TAKEN_UP
from service.core.iteration import chunks
from service.data.snapshots import Snapshot, get_snapshot, read_rows
from service.decisions.inputs import Sent
from service.decisions.loans import (
    DECIDED_ON,
    HAS_OUTCOME,
    IS_NOT_TAKEN_UP,
    REPORTED_ON,
    WITH_ANY_OUTCOME,
    granting_or_latest,
    loan_end,
    loan_start,
)
from service.decisions.rows import APPLICATION, APPLIED_ON
from service.decisions.store import latest_review
from service.models.record import is_training_row
from service.models.schemas import Version
from service.platform.db.tables import IS_ERASED_DECISION, decisions, outcomes
from service.portfolio.backtests.schemas import BacktestRequest

# If fewer training rows differ from each other, a new applicant may well look like one of them.
MIN_DISTINCT = 0.99


class Record(NamedTuple):
    application_id: str
    # What /predict would be sent.
    sent: Sent
    outcome: str | None
    realised_profit: float | None
    misclassification: float | None = None
    # A data set's stored text of the features, by which a row is known under another id.
    content: str | None = None
    damaged: bool = False
    applied_at: str | None = None
    outcome_at: str | None = None
    # For a stored decision: its own action, and that of its latest review.
    decided: str | None = None
    reviewed: str | None = None

    @property
    def is_open_loan(self) -> bool:
        """As in a training, a data set's row without an outcome is taken to be one."""
        return self.outcome is None and (self.reviewed or self.decided or "approve") == "approve"


def dataset_records(connection: Connection, snapshot: Snapshot) -> Iterator[Record]:
    """A feature that a row lacks is missing, as it is in a training."""
    nulls: dict[str, Any] = dict.fromkeys(snapshot.summary.types)
    for _, (key, text, outcome, stated, date, profit, ended) in read_rows(connection, snapshot):
        if outcome == NOT_TAKEN_UP:
            continue
        costs = from_json(stated or "null") or {}
        own_cost = costs.pop("misclassification", None)
        sent = {"features": nulls | from_json(text)}
        if costs:
            sent["costs"] = costs
        yield Record(key, sent, outcome, profit, own_cost, text, applied_at=date, outcome_at=ended)


def decisions_in_period(model: str, request: BacktestRequest) -> Select:
    """A query for the application id of each decision in the period."""
    return select(decisions.c.application_id).where(_is_in_period(model, request))


def tested_decisions(model: str, request: BacktestRequest) -> Select:
    """A query for the row id of one decision for each application id in the period.

    An outcome belongs to the inputs on which its loan was granted. So a loan that has ended is
    tested on its granting decision, even if that was outside the period.
    """
    is_in_period = _is_in_period(model, request)
    if not (request.since or request.before):
        return granting_or_latest(is_in_period)
    ids = decisions_in_period(model, request).correlate(None)
    is_granting = _is_usable(model) & HAS_OUTCOME
    return granting_or_latest(decisions.c.application_id.in_(ids), is_in_period | is_granting)


def _is_usable(model: str) -> ColumnElement[bool]:
    return (decisions.c.model == model) & ~IS_ERASED_DECISION & ~IS_NOT_TAKEN_UP


def _is_in_period(model: str, request: BacktestRequest) -> ColumnElement[bool]:
    chosen = _is_usable(model)
    if request.since:
        chosen &= decisions.c.created_at >= request.since
    if request.before:
        chosen &= decisions.c.created_at < request.before
    return chosen


def decision_records(connection: Connection, ids: list[int]) -> Iterator[Record]:
    query = select(
        decisions.c.application_id,
        APPLICATION,
        outcomes.c.outcome,
        outcomes.c.realised_profit,
        decisions.c.decision,
        latest_review(),
        APPLIED_ON,
        DECIDED_ON,
        outcomes.c.outcome_at,
        REPORTED_ON,
    )
    query = query.select_from(WITH_ANY_OUTCOME).order_by(decisions.c.id)
    for part in chunks(sorted(ids)):
        rows = connection.execute(query.where(decisions.c.id.in_(part))).all()
        for key, sent, outcome, profit, decided, reviewed, *days in rows:
            applied_on, decided_on, outcome_at, reported_on = days
            yield Record(
                key,
                sent or {"features": {}},
                outcome,
                profit,
                damaged=sent is None,
                applied_at=loan_start(applied_on, decided_on),
                outcome_at=outcome_at and loan_end(outcome_at, reported_on),
                decided=decided,
                reviewed=reviewed,
            )


def training_rows(connection: Connection, version: Version) -> set[str]:
    """The ids of the rows that the version's training had, and their contents if nearly unique."""
    snapshot = get_snapshot(connection, version.data["dataset"], version.data["snapshot"])
    rows = [
        (key, text)
        for _, (key, text, outcome, *_) in read_rows(connection, snapshot)
        if is_training_row(outcome, version.loan_ages)
    ]
    ids = {key for key, _ in rows}
    contents = {text for _, text in rows}
    return ids | contents if len(contents) >= MIN_DISTINCT * len(rows) else ids
