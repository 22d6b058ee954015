"""The applications that a back-test decides: a data set's, or those of stored decisions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Select, case, func, select

from service.core.costs import four_costs
from service.core.iteration import chunks
from service.data.snapshots import Snapshot, get_snapshot, read_rows
from service.decisions.inputs import Sent
from service.decisions.store import OUTCOME_COUNTS
from service.models.schemas import Version
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS, json_or_null
from service.platform.db.tables import IS_ERASED_DECISION, decisions, outcomes
from service.portfolio.backtests.schemas import BacktestRequest

# If fewer training rows differ from each other, a new applicant may well look like one of them.
MIN_DISTINCT = 0.99
WITH_OUTCOME = decisions.outerjoin(
    outcomes, (outcomes.c.decision_id == decisions.c.decision_id) & OUTCOME_COUNTS
)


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


def dataset_records(connection: Connection, snapshot: Snapshot) -> Iterator[Record]:
    """A feature that a row lacks is missing, as it is in a training."""
    nulls: dict[str, Any] = dict.fromkeys(snapshot.summary.types)
    for _, (key, text, outcome, stated, _date, profit) in read_rows(connection, snapshot):
        costs = from_json(stated or "null") or {}
        own_cost = costs.pop("misclassification", None)
        sent = {"features": nulls | from_json(text)} | ({"costs": costs} if costs else {})
        yield Record(key, sent, outcome, profit, own_cost, text)


def latest_decisions(model: str, request: BacktestRequest) -> Select:
    """For each application id in the period: the row of its outcome's decision, or its latest."""
    granted = func.max(case((outcomes.c.id.is_not(None), decisions.c.id)))
    query = select(func.coalesce(granted, func.max(decisions.c.id))).select_from(WITH_OUTCOME)
    if request.since:
        query = query.where(decisions.c.created_at >= request.since)
    if request.before:
        query = query.where(decisions.c.created_at < request.before)
    return query.where(decisions.c.model == model, ~IS_ERASED_DECISION).group_by(
        decisions.c.application_id
    )


def decision_records(connection: Connection, ids: list[int]) -> Iterator[Record]:
    application = json_or_null(connection, decisions.c.application)
    shown = decisions.c.application_id, application, *outcomes.c["outcome", "realised_profit"]
    query = select(*shown).select_from(WITH_OUTCOME).order_by(decisions.c.id)
    for part in chunks(sorted(ids)):
        rows = connection.execute(query.where(decisions.c.id.in_(part))).all()
        for key, sent, outcome, profit in rows:
            whole = _is_whole(sent)
            yield Record(
                key, sent if whole else {"features": {}}, outcome, profit, damaged=not whole
            )


def _is_whole(sent: Any) -> bool:
    """False for a stored application that was edited out of shape."""
    try:
        costs = four_costs(sent["costs"]) if "costs" in sent else None
        values = sent["features"].values()
    except MALFORMED_ROW_ERRORS:
        return False
    has_plain_values = not any(isinstance(each, list | dict) for each in values)
    return has_plain_values and all(isinstance(each, int | float) for each in costs or ())


def training_rows(connection: Connection, version: Version) -> set[str]:
    """The ids of the rows that the version's training had, and their contents if those tell."""
    snapshot = get_snapshot(connection, version.data["dataset"], version.data["snapshot"])
    rows = [row[:2] for _, row in read_rows(connection, snapshot) if row[2]]
    ids, contents = {key for key, _ in rows}, {text for _, text in rows}
    return ids | contents if len(contents) >= MIN_DISTINCT * len(rows) else ids
