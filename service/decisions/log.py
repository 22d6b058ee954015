"""The stored decisions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, RowMapping, Table, exists, func, insert, select

from service.applications.schemas import Application
from service.database import JsonText
from service.decisions.schemas import DecisionFilters, Prediction, StoredDecision
from service.errors import NotFound
from service.paging import Page, page_of
from service.tables import decisions, now, outcomes, reviews

OWN_COLUMNS = {
    "decision_id",
    "application_id",
    "decision",
    "probability_bad",
    "score",
    "expected_cost",
}
INSERT = insert(decisions)
_ITS_REVIEWS = reviews.c.decision_id == decisions.c.decision_id
# Of a row of `decisions`: the latest reviewer's word, or else the model's.
FINAL_DECISION = func.coalesce(
    select(reviews.c.decision)
    .where(_ITS_REVIEWS)
    .order_by(reviews.c.id.desc())
    .limit(1)
    .scalar_subquery(),
    decisions.c.decision,
)


def decision_rows(
    prediction: Prediction, applications: Sequence[Application], caller: str
) -> list[dict[str, Any]]:
    rows, named = [], {"model": prediction.model, "version": prediction.version}
    stamp = {"created_at": now(), "created_by": caller}
    for decision, application in zip(prediction.decisions, applications, strict=True):
        own = {name: getattr(decision, name) for name in OWN_COLUMNS}
        reply = JsonText(decision.model_dump_json(exclude=OWN_COLUMNS, ensure_ascii=True))
        received = JsonText(application.model_dump_json(exclude_none=True, ensure_ascii=True))
        rows.append({**own, **named, **stamp, "application": received, "reply": reply})
    return rows


def store_decisions(connection: Connection, rows: list[dict[str, Any]]) -> None:
    connection.execute(INSERT, rows)


def get_decision(connection: Connection, decision_id: str) -> StoredDecision:
    query = select(decisions).where(decisions.c.decision_id == decision_id)
    if row := connection.execute(query).mappings().first():
        return _with_sequels(connection, [row])[0]
    raise NotFound(
        f"There is no decision {decision_id!r}; search GET /decisions by application_id."
    )


def list_decisions(connection: Connection, filters: DecisionFilters) -> Page[StoredDecision]:
    equal = filters.model_dump(include={"version", "application_id", "decision"}, exclude_none=True)
    query = select(decisions).filter_by(**equal)
    if filters.model:
        model = unindexed(decisions.c.model) if filters.application_id else decisions.c.model
        query = query.where(model == filters.model)
    if filters.since:
        query = query.where(decisions.c.created_at >= filters.since)
    if filters.before:
        query = query.where(decisions.c.created_at < filters.before)
    if filters.reviewed is not None:
        reviewed = exists().where(_ITS_REVIEWS)
        query = query.where(reviewed if filters.reviewed else ~reviewed)
    rows, cursor = page_of(connection, query, decisions.c.id, filters)
    return Page(items=_with_sequels(connection, rows), next=cursor)


def unindexed(column: Any) -> Any:
    """Or SQLite may walk all of a model's decisions, rather than look up an application's."""
    return column + ""


def _with_sequels(connection: Connection, rows: list[RowMapping]) -> list[StoredDecision]:
    def sequels(table: Table) -> dict[str, list[RowMapping]]:
        found, ids = defaultdict(list), [row["decision_id"] for row in rows]
        query = select(table).where(table.c.decision_id.in_(ids)).order_by(table.c.id)
        for sequel in connection.execute(query).mappings():
            found[sequel["decision_id"]].append(sequel)
        return found

    reviewed, ended = sequels(reviews), sequels(outcomes)

    def stored(row: RowMapping) -> StoredDecision:
        its_reviews, its_outcomes = reviewed[row["decision_id"]], ended[row["decision_id"]]
        later = {
            "final_decision": [row, *its_reviews][-1]["decision"],
            "reviews": its_reviews,
            "outcome": its_outcomes[-1] if its_outcomes else None,
        }
        return StoredDecision.model_validate({**row, **row["reply"], **later})

    return [stored(row) for row in rows]
