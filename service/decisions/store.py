"""Reading the stored decisions."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, exists, func, select

from service.db.engine import Database
from service.db.paging import Page, Paging, page_of
from service.db.tables import WITHDRAWN, decisions, outcomes, reviews
from service.decisions.schemas import DecisionFilters, StoredDecision
from service.domain.errors import NotFound

_ITS_REVIEWS = reviews.c.decision_id == decisions.c.decision_id


def final_decision(*which_reviews: ColumnElement[bool]) -> ColumnElement[str]:
    """For a row of `decisions`: the latest review's decision, or else the model's."""
    latest = select(reviews.c.decision).where(_ITS_REVIEWS, *which_reviews)
    latest = latest.order_by(reviews.c.id.desc()).limit(1)
    return func.coalesce(latest.scalar_subquery(), decisions.c.decision)


def outcome_counts(through: int | None = None) -> ColumnElement[bool]:
    """For a row of `outcomes`: it is no withdrawal, and its loan's latest report up to that id."""
    later = outcomes.alias("later")
    replaced = exists().where(
        later.c.model == outcomes.c.model,
        later.c.application_id == outcomes.c.application_id,
        later.c.id > outcomes.c.id,
    )
    if through is None:
        return (outcomes.c.outcome != WITHDRAWN) & ~replaced
    is_report = (outcomes.c.outcome != WITHDRAWN) & (outcomes.c.id <= through)
    return is_report & ~replaced.where(later.c.id <= through)


FINAL_DECISION, OUTCOME_COUNTS = final_decision(), outcome_counts()
_IDS = bindparam("ids", expanding=True, type_=decisions.c.decision_id.type)
BY_IDS = select(decisions).where(decisions.c.decision_id.in_(_IDS))
THEIR_REVIEWS = select(reviews).where(reviews.c.decision_id.in_(_IDS)).order_by(reviews.c.id)
THEIR_OUTCOMES = select(outcomes).where(outcomes.c.decision_id.in_(_IDS), OUTCOME_COUNTS)
NO_DECISION = "There is no decision {!r}; search GET /decisions by application_id."


def get_decision(connection: Connection, decision_id: str) -> StoredDecision:
    if isinstance(found := _get_decisions(connection, [decision_id])[0], NotFound):
        raise found
    return found


def look_up(database: Database, ids: list[str]) -> list[StoredDecision | NotFound]:
    with database.read() as connection:
        return _get_decisions(connection, ids)


def _get_decisions(connection: Connection, ids: list[str]) -> list[StoredDecision | NotFound]:
    rows = connection.execute(BY_IDS, {"ids": ids}).mappings().all()
    found = {each.decision_id: each for each in _with_reviews_and_outcomes(connection, rows)}
    return [found.get(key) or NotFound(NO_DECISION.format(key)) for key in ids]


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
    connection: Connection, rows: Sequence[RowMapping]
) -> list[StoredDecision]:
    ids = [row["decision_id"] for row in rows]
    reviewed, ended = defaultdict[str, list](list), defaultdict[str, list](list)
    for found, query in ((reviewed, THEIR_REVIEWS), (ended, THEIR_OUTCOMES)):
        for later in connection.execute(query, {"ids": ids}).mappings():
            found[later["decision_id"]].append(later)

    def stored(row: RowMapping) -> StoredDecision:
        its_reviews, its_outcomes = reviewed[row["decision_id"]], ended[row["decision_id"]]
        later = {
            "final_decision": [row, *its_reviews][-1]["decision"],
            "reviews": its_reviews,
            "outcome": its_outcomes[-1] if its_outcomes else None,
        }
        return StoredDecision.model_validate({**row["reply"], **row, **later})

    return [stored(row) for row in rows]
