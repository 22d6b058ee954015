"""Reading the stored decisions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    RowMapping,
    bindparam,
    exists,
    func,
    select,
)

from service.core.costs import COST_NAMES
from service.core.errors import Conflict, NotFound, ServiceError
from service.core.fields import trimmed
from service.core.notices import notice
from service.data.application_ids import with_padded
from service.decisions.schemas import DamagedDecision, DecisionFilters, StoredDecision
from service.models.versions import IS_RETIRED
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS, lenient_columns
from service.platform.db.engine import Database, prefer_indexes
from service.platform.db.paging import Page, page_of
from service.platform.db.tables import (
    IS_ERASED_DECISION,
    WITHDRAWN,
    decisions,
    outcomes,
    reviews,
    versions,
)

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
_ITS_VERSION = (versions.c.model == decisions.c.model) & (versions.c.version == decisions.c.version)
STORED = select(
    *lenient_columns(decisions), exists().where(_ITS_VERSION, IS_RETIRED).label("retired")
)
BY_IDS = STORED.where(decisions.c.decision_id.in_(_IDS))
THEIR_REVIEWS = (
    select(*lenient_columns(reviews)).where(reviews.c.decision_id.in_(_IDS)).order_by(reviews.c.id)
)
THEIR_OUTCOMES = select(*lenient_columns(outcomes)).where(
    outcomes.c.decision_id.in_(_IDS), OUTCOME_COUNTS
)
IS_REVIEWED = exists().where(_ITS_REVIEWS)
DAMAGED = "This decision's row is damaged, and cannot be read. Verify the audit log."

Listed = StoredDecision | DamagedDecision


def get_decision(connection: Connection, decision_id: str) -> StoredDecision:
    if isinstance(found := get_decisions(connection, [decision_id])[0], ServiceError):
        raise found
    return found


def look_up(database: Database, ids: list[str]) -> list[StoredDecision | ServiceError]:
    with database.read() as connection:
        return get_decisions(connection, ids)


def get_decisions(connection: Connection, ids: list[str]) -> list[StoredDecision | ServiceError]:
    rows = connection.execute(BY_IDS, {"ids": ids}).mappings().all()
    found = {each.decision_id: each for each in _with_reviews_and_outcomes(connection, rows)}
    return [
        Conflict(DAMAGED) if isinstance(each, DamagedDecision) else each
        for each in (found.get(key) or NotFound(notice("no_such_decision", key)) for key in ids)
    ]


def list_decisions(
    connection: Connection, filters: DecisionFilters, latest: bool = False
) -> Page[Listed]:
    equal = filters.model_dump(include={"version", "decision"}, exclude_none=True)
    query = STORED.where(*(decisions.c[name] == value for name, value in equal.items()))
    place: ColumnElement = decisions.c.id
    if filters.application_id is not None:
        spellings = with_padded(connection, decisions, [filters.application_id])
        query = query.where(decisions.c.application_id.in_(spellings))
        # Without statistics, PostgreSQL would read all of the index of ids to page a few rows.
        place = (place + 0).label("place")
        query = query.add_columns(place)
    if filters.model:
        model = unindexed(decisions.c.model) if filters.application_id else decisions.c.model
        query = query.where(model == filters.model)
    if filters.search:
        query = query.where(_id_contains(trimmed(filters.search)))
    if filters.since:
        query = query.where(decisions.c.created_at >= filters.since)
    if filters.before:
        query = query.where(decisions.c.created_at < filters.before)
    if filters.reviewed is not None:
        query = query.where(IS_REVIEWED if filters.reviewed else ~IS_REVIEWED & ~IS_ERASED_DECISION)
    rows, cursor = page_of(connection, query, place, filters, latest)
    return Page(items=_with_reviews_and_outcomes(connection, rows), next=cursor)


def count_by_application(connection: Connection, ids: list[str]) -> dict[str, int]:
    """How many decisions each of these application ids has, in all models."""
    prefer_indexes(connection)
    own = decisions.c.application_id
    return dict(
        connection.execute(select(own, func.count()).where(own.in_(ids)).group_by(own)).all()
    )


def _id_contains(part: str) -> ColumnElement[bool]:
    if part.isascii():
        return decisions.c.application_id.icontains(part, autoescape=True)
    # Slower, but SQLite knows the cases of ASCII letters only.
    letters = ("|".join(map(re.escape, {each, each.lower(), each.upper()})) for each in part)
    return decisions.c.application_id.regexp_match("".join(f"({each})" for each in letters))


def unindexed(column: Any) -> Any:
    """Hides the column's index, so that SQLite uses the better one on application_id."""
    return column + ""


def _with_reviews_and_outcomes(connection: Connection, rows: Sequence[RowMapping]) -> list[Listed]:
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
            "replayable": not (row["retired"] or row["reply"].get("erased")),
            "outcome": its_outcomes[-1] if its_outcomes else None,
        }
        return StoredDecision.model_validate({**row["reply"], **row, **later})

    def listed(row: RowMapping) -> Listed:
        with suppress(*MALFORMED_ROW_ERRORS):
            found = stored(row)
            if found.costs.keys() == {*COST_NAMES} and type(found.application["features"]) is dict:
                return found
        ids = {name: str(row[name]) for name in ("decision_id", "application_id")}
        return DamagedDecision.model_validate(ids)

    return list(map(listed, rows))
