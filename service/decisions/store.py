"""Reading the stored decisions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError
from sqlalchemy import (
    ColumnElement,
    Connection,
    RowMapping,
    Select,
    Table,
    bindparam,
    exists,
    false,
    func,
    select,
)

from service.core.errors import Conflict, NotFound, ServiceError
from service.core.fields import trimmed
from service.core.notices import notice
from service.data.application_ids import with_padded
from service.decisions.rows import APPLICATION, REPLY
from service.decisions.schemas import DamagedDecision, DecisionFilters, StoredDecision
from service.models.versions import IS_RETIRED
from service.platform.db.damaged_rows import lenient_columns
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


def latest_review(*which_reviews: ColumnElement[bool]) -> ColumnElement[str]:
    """For a row of `decisions`: the latest review's decision, or null."""
    latest = select(reviews.c.decision).where(_ITS_REVIEWS, *which_reviews)
    return latest.order_by(reviews.c.id.desc()).limit(1).scalar_subquery()


def final_decision(*which_reviews: ColumnElement[bool]) -> ColumnElement[str]:
    """For a row of `decisions`: the latest review's decision, or else the model's."""
    return func.coalesce(latest_review(*which_reviews), decisions.c.decision)


def up_to(table: Table, last_id: int) -> ColumnElement[bool]:
    """For a row of the table. With 0, the database need not even look for one."""
    return table.c.id <= last_id if last_id else false()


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
    is_report = (outcomes.c.outcome != WITHDRAWN) & up_to(outcomes, through)
    return is_report & ~replaced.where(later.c.id <= through)


FINAL_DECISION = final_decision()
OUTCOME_COUNTS = outcome_counts()
_IDS = bindparam("ids", expanding=True, type_=decisions.c.decision_id.type)
_ITS_VERSION = (versions.c.model == decisions.c.model) & (versions.c.version == decisions.c.version)
_PLAIN_COLUMNS = [
    column for column in lenient_columns(decisions) if column.name not in ("reply", "application")
]
STORED = select(
    *_PLAIN_COLUMNS, REPLY, APPLICATION, exists().where(_ITS_VERSION, IS_RETIRED).label("retired")
)
BY_IDS = STORED.where(decisions.c.decision_id.in_(_IDS))
THEIR_REVIEWS = (
    select(*lenient_columns(reviews)).where(reviews.c.decision_id.in_(_IDS)).order_by(reviews.c.id)
)
THEIR_OUTCOMES = select(*lenient_columns(outcomes)).where(
    outcomes.c.decision_id.in_(_IDS), OUTCOME_COUNTS
)
IS_REVIEWED = exists().where(_ITS_REVIEWS)

Listed = StoredDecision | DamagedDecision


def get_decision(connection: Connection, decision_id: str) -> StoredDecision:
    [found] = get_decisions(connection, [decision_id])
    if isinstance(found, ServiceError):
        raise found
    return found


def look_up(database: Database, ids: list[str]) -> list[StoredDecision | ServiceError]:
    with database.read() as connection:
        return get_decisions(connection, ids)


def get_decisions(connection: Connection, ids: list[str]) -> list[StoredDecision | ServiceError]:
    rows = connection.execute(BY_IDS, {"ids": ids}).mappings().all()
    found = {
        decision.decision_id: decision for decision in _with_reviews_and_outcomes(connection, rows)
    }
    return [_decision_or_error(decision_id, found.get(decision_id)) for decision_id in ids]


def _decision_or_error(decision_id: str, found: Listed | None) -> StoredDecision | ServiceError:
    if found is None:
        return NotFound(notice("no_such_decision", decision_id))
    if isinstance(found, DamagedDecision):
        return Conflict(
            f"The row of this decision on {found.application_id!r} is damaged, and cannot be read. "
            "Verify the audit log, and compare the row with a backup."
        )
    return found


def list_decisions(
    connection: Connection, filters: DecisionFilters, latest: bool = False
) -> Page[Listed]:
    query = STORED.where(*_conditions(filters))
    place: ColumnElement = decisions.c.id
    if filters.application_id is not None:
        spellings = with_padded(connection, decisions, [filters.application_id])
        query = query.where(decisions.c.application_id.in_(spellings))
        # Without statistics, PostgreSQL would read all of the index of ids to page a few rows.
        place = (place + 0).label("place")
        query = query.add_columns(place)
    rows, cursor = page_of(connection, query, place, filters, latest)
    return Page(items=_with_reviews_and_outcomes(connection, rows), next=cursor)


def _conditions(filters: DecisionFilters) -> Iterator[ColumnElement[bool]]:
    """One for each filter that is set, apart from `application_id`."""
    if filters.version is not None:
        yield decisions.c.version == filters.version
    if filters.decision is not None:
        yield decisions.c.decision == filters.decision
    if filters.model:
        model = unindexed(decisions.c.model) if filters.application_id else decisions.c.model
        yield model == filters.model
    if filters.search:
        yield _id_contains(trimmed(filters.search))
    if filters.since:
        yield decisions.c.created_at >= filters.since
    if filters.before:
        yield decisions.c.created_at < filters.before
    if filters.reviewed is not None:
        yield IS_REVIEWED if filters.reviewed else ~IS_REVIEWED & ~IS_ERASED_DECISION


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
    pattern = "".join(map(_in_any_case, part))
    return decisions.c.application_id.regexp_match(pattern)


def _in_any_case(letter: str) -> str:
    cases = map(re.escape, {letter, letter.lower(), letter.upper()})
    return f"({'|'.join(cases)})"


def unindexed(column: Any) -> Any:
    """Adding an empty string stops the planner from using this column's index.

    SQLite then uses the better one on application_id.
    """
    return column + ""


def _with_reviews_and_outcomes(connection: Connection, rows: Sequence[RowMapping]) -> list[Listed]:
    ids = [row["decision_id"] for row in rows]
    their_reviews = _by_decision(connection, THEIR_REVIEWS, ids)
    their_outcomes = _by_decision(connection, THEIR_OUTCOMES, ids)
    return [
        _decoded(row, their_reviews[decision_id], their_outcomes[decision_id])
        for decision_id, row in zip(ids, rows, strict=True)
    ]


def _by_decision(
    connection: Connection, query: Select, ids: list[str]
) -> defaultdict[str, list[RowMapping]]:
    found = defaultdict(list)
    for row in connection.execute(query, {"ids": ids}).mappings():
        found[row["decision_id"]].append(row)
    return found


def _decoded(
    row: RowMapping, its_reviews: list[RowMapping], its_outcomes: list[RowMapping]
) -> Listed:
    reply = row["reply"]
    if reply is None or row["application"] is None:
        return _damaged(row)
    last_word = its_reviews[-1] if its_reviews else row
    since_then = {
        "final_decision": last_word["decision"],
        "reviews": its_reviews,
        "replayable": not (row["retired"] or reply.get("erased")),
        "outcome": its_outcomes[-1] if its_outcomes else None,
    }
    try:
        return StoredDecision.model_validate({**reply, **row, **since_then})
    except ValidationError:  # a plain column, a review or an outcome is out of shape
        return _damaged(row)


def _damaged(row: RowMapping) -> DamagedDecision:
    return DamagedDecision(
        decision_id=str(row["decision_id"]), application_id=str(row["application_id"])
    )
