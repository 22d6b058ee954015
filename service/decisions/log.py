"""The stored decisions."""

from collections.abc import Sequence

from sqlalchemy import Connection, RowMapping, insert, select

from service.applications.schemas import Application
from service.database import Database
from service.decisions.schemas import DecisionFilters, Prediction, StoredDecision
from service.errors import NotFound
from service.paging import Page, page_of
from service.tables import decisions

OWN_COLUMNS = {
    "decision_id",
    "application_id",
    "decision",
    "probability_bad",
    "score",
    "expected_cost",
}


def store_decisions(
    database: Database, prediction: Prediction, applications: Sequence[Application], caller: str
) -> None:
    # Built before the transaction, which on SQLite makes every other writer wait.
    rows = [
        {
            **decision.model_dump(include=OWN_COLUMNS),
            "model": prediction.model,
            "version": prediction.version,
            "created_by": caller,
            "application": application.model_dump(exclude_none=True),
            "reply": decision.model_dump(exclude=OWN_COLUMNS),
        }
        for decision, application in zip(prediction.decisions, applications, strict=True)
    ]
    with database.write() as connection:
        connection.execute(insert(decisions), rows)


def get_decision(connection: Connection, decision_id: str) -> StoredDecision:
    query = select(decisions).where(decisions.c.decision_id == decision_id)
    if row := connection.execute(query).mappings().first():
        return _stored(row)
    raise NotFound(
        f"There is no decision {decision_id!r}; search GET /decisions by application_id."
    )


def list_decisions(connection: Connection, filters: DecisionFilters) -> Page[StoredDecision]:
    equal = filters.model_dump(
        include={"model", "version", "application_id", "decision"}, exclude_none=True
    )
    query = select(decisions).filter_by(**equal)
    if filters.since:
        query = query.where(decisions.c.created_at >= filters.since)
    if filters.before:
        query = query.where(decisions.c.created_at < filters.before)
    rows, cursor = page_of(connection, query, decisions.c.id, filters)
    return Page(items=[_stored(row) for row in rows], next=cursor)


def _stored(row: RowMapping) -> StoredDecision:
    return StoredDecision.model_validate({**row, **row["reply"]})
