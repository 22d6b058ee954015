"""The stored decisions."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, RowMapping, Table, exists, func, select

from service.db.paging import Page, Paging, page_of
from service.db.tables import WITHDRAWN, decisions, now, outcomes, reviews
from service.decisions.schemas import READING, Decision, DecisionFilters, Prediction, StoredDecision
from service.domain.application import Application
from service.domain.errors import NotFound

OWN_COLUMNS = [name for name in Decision.model_fields if name in decisions.c]
# An explanation is not stored, since replay gives it again.
EXPLANATION = ("base_points", "contributions")
IN_REPLY = [name for name in Decision.model_fields if name not in (*OWN_COLUMNS, *EXPLANATION)]
WRITTEN = (*OWN_COLUMNS, "model", "created_by", "application", "reply", "created_at")
_own_values, _other_values = attrgetter(*OWN_COLUMNS), attrgetter(*IN_REPLY)

_ITS_REVIEWS = reviews.c.decision_id == decisions.c.decision_id
# For a row of `decisions`: the latest review's decision, or else the model's.
FINAL_DECISION = func.coalesce(
    select(reviews.c.decision)
    .where(_ITS_REVIEWS)
    .order_by(reviews.c.id.desc())
    .limit(1)
    .scalar_subquery(),
    decisions.c.decision,
)
_later = outcomes.alias("later")
# For a row of `outcomes`: it is the latest report on its loan, and no withdrawal.
OUTCOME_COUNTS = (outcomes.c.outcome != WITHDRAWN) & ~exists().where(
    _later.c.model == outcomes.c.model,
    _later.c.application_id == outcomes.c.application_id,
    _later.c.id > outcomes.c.id,
)


def decision_rows(
    prediction: Prediction, applications: Sequence[Application], caller: str, split: bool
) -> list[tuple]:
    """Values in the order of WRITTEN, without the last: `store_decisions` adds the time."""
    marks = {"reading": READING} | ({"split": True} if split else {})
    return [
        (
            *_own_values(decision),
            *(prediction.model, caller),
            application.model_dump_json(exclude_none=True, ensure_ascii=True),
            to_json(
                dict(zip(IN_REPLY, _other_values(decision), strict=True), **marks),
                ensure_ascii=True,
            ).decode(),
        )
        for decision, application in zip(prediction.decisions, applications, strict=True)
    ]


def store_decisions(connection: Connection, rows: list[tuple]) -> None:
    """A raw INSERT, since SQLAlchemy would take longer over a row than the database does."""
    dialect = connection.dialect
    convert = decisions.c.created_at.type.dialect_impl(dialect).bind_processor(dialect)
    moment = convert(now()) if convert else now()
    marks = ", ".join(["?" if dialect.name == "sqlite" else "%s"] * len(WRITTEN))
    statement = f"INSERT INTO decisions ({', '.join(WRITTEN)}) VALUES ({marks})"
    connection.exec_driver_sql(statement, [(*row, moment) for row in rows])


def get_decision(connection: Connection, decision_id: str) -> StoredDecision:
    query = select(decisions).where(decisions.c.decision_id == decision_id)
    if row := connection.execute(query).mappings().first():
        return _with_reviews_and_outcomes(connection, [row])[0]
    raise NotFound(
        f"There is no decision {decision_id!r}; search GET /decisions by application_id."
    )


def list_decisions(
    connection: Connection, filters: DecisionFilters, latest: bool = False
) -> Page[StoredDecision]:
    equal = filters.model_dump(include={"version", "application_id", "decision"}, exclude_none=True)
    query = select(decisions).filter_by(**equal)
    place: ColumnElement = decisions.c.id
    if filters.application_id is not None:
        # Without statistics, PostgreSQL would read all of the index of ids to page a few rows.
        place = (place + 0).label("place")
        query = query.add_columns(place)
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
    rows, cursor = page_of(connection, query, place, filters, latest)
    return Page(items=_with_reviews_and_outcomes(connection, rows), next=cursor)


def waiting_referrals(connection: Connection, paging: Paging) -> Page[StoredDecision]:
    return list_decisions(
        connection, DecisionFilters(decision="refer", reviewed=False, **dict(paging))
    )


def unindexed(column: Any) -> Any:
    """Hides the column's index, so that SQLite uses the better one on application_id."""
    return column + ""


def _with_reviews_and_outcomes(
    connection: Connection, rows: list[RowMapping]
) -> list[StoredDecision]:
    def rows_by_decision(table: Table, *which: ColumnElement[bool]) -> dict[str, list[RowMapping]]:
        found, ids = defaultdict(list), [row["decision_id"] for row in rows]
        query = select(table).where(table.c.decision_id.in_(ids), *which).order_by(table.c.id)
        for later_row in connection.execute(query).mappings():
            found[later_row["decision_id"]].append(later_row)
        return found

    reviewed, ended = rows_by_decision(reviews), rows_by_decision(outcomes, OUTCOME_COUNTS)

    def stored(row: RowMapping) -> StoredDecision:
        its_reviews, its_outcomes = reviewed[row["decision_id"]], ended[row["decision_id"]]
        later = {
            "final_decision": [row, *its_reviews][-1]["decision"],
            "reviews": its_reviews,
            "outcome": its_outcomes[-1] if its_outcomes else None,
        }
        return StoredDecision.model_validate({**row, **row["reply"], **later})

    return [stored(row) for row in rows]
