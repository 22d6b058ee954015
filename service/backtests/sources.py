"""The applications that a back-test decides: a data set's, or those of stored decisions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Connection, Select, func, select

from service.backtests.schemas import BacktestRequest
from service.datasets.snapshots import Snapshot, get_snapshot, read_rows
from service.db.tables import decisions, outcomes
from service.decisions.inputs import Sent
from service.decisions.store import OUTCOME_COUNTS
from service.domain.chunks import chunks
from service.models.schemas import Version


class Record(NamedTuple):
    application_id: str
    # What /predict would be sent.
    sent: Sent
    outcome: str | None
    realised_profit: float | None
    misclassification: float | None = None
    # A data set's stored text of the features, by which a row is known under another id.
    content: str | None = None


def dataset_records(connection: Connection, snapshot: Snapshot) -> Iterator[Record]:
    """A feature that a row lacks is missing, as it is in a training."""
    nulls: dict[str, Any] = dict.fromkeys(snapshot.summary.types)
    for _, (key, text, outcome, stated, _date, profit) in read_rows(connection, snapshot):
        costs = from_json(stated or "null") or {}
        own_cost = costs.pop("misclassification", None)
        sent = {"features": nulls | from_json(text)} | ({"costs": costs} if costs else {})
        yield Record(key, sent, outcome, profit, own_cost, text)


def latest_decisions(model: str, request: BacktestRequest) -> Select:
    """The row ids of the decisions in the period. An application id counts once."""
    query = select(func.max(decisions.c.id)).where(decisions.c.model == model)
    if request.since:
        query = query.where(decisions.c.created_at >= request.since)
    if request.before:
        query = query.where(decisions.c.created_at < request.before)
    return query.group_by(decisions.c.application_id)


def decision_records(connection: Connection, model: str, ids: list[int]) -> Iterator[Record]:
    reports = select(*outcomes.c["application_id", "outcome", "realised_profit"])
    reports = reports.where(outcomes.c.model == model, OUTCOME_COUNTS)
    ended = {key: rest for key, *rest in connection.execute(reports)}
    query = select(decisions.c.application_id, decisions.c.application).order_by(decisions.c.id)
    for part in chunks(sorted(ids)):
        for key, sent in connection.execute(query.where(decisions.c.id.in_(part))).all():
            outcome, profit = ended.get(key, (None, None))
            yield Record(key, sent, outcome, profit)


def training_rows(connection: Connection, version: Version) -> set[str]:
    """The ids and the contents of the rows that the version's training had."""
    snapshot = get_snapshot(connection, version.data["dataset"], version.data["snapshot"])
    rows = (row for _, row in read_rows(connection, snapshot))
    return {each for key, text, outcome, *_ in rows if outcome for each in (key, text)}
