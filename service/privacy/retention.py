"""Finding the records that are older than a date."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import BigInteger, func, literal, select

from service.data import snapshots
from service.data.retention import date_of
from service.platform.db.engine import Database
from service.platform.db.tables import IS_ERASED_DECISION, applications, decisions, imports

ROWS_AT_ONCE = 1000


def old_ids(database: Database, before: datetime) -> Iterator[str]:
    """The ids of the old records that are not yet erased, in row order, which digests share."""
    yield from _of_decisions(database, before)
    yield from _of_applications(database, before)


def _of_decisions(database: Database, before: datetime) -> Iterator[str]:
    is_old = decisions.c.created_at < before
    with database.read() as connection:
        # Adding 0 stops the planner from using the primary key's index, in place of the date's.
        last = connection.scalar(select(func.max(decisions.c.id + 0)).where(is_old)) or 0
    query = select(decisions.c.application_id).where(is_old, ~IS_ERASED_DECISION)
    for low in range(0, last + 1, ROWS_AT_ONCE):
        start = literal(low, BigInteger)
        end = literal(low + ROWS_AT_ONCE - 1, BigInteger)
        with database.read() as connection:
            part = query.where(decisions.c.id.between(start, end)).order_by(decisions.c.id)
            ids = connection.scalars(part).all()
        yield from ids


def _of_applications(database: Database, before: datetime) -> Iterator[str]:
    published = select(*imports.c["id", "rows", "created_at"]).filter_by(status="published")
    with database.read() as connection:
        sources = connection.execute(published.order_by("id")).all()
    query = select(*applications.c["application_id", "applied_at"]).where(~snapshots.IS_ERASED)
    for import_id, count, imported_at in sources:
        for low in range(0, count, ROWS_AT_ONCE):
            part = query.where(applications.c.position.between(low, low + ROWS_AT_ONCE - 1))
            with database.read() as connection:
                rows = connection.execute(part.filter_by(import_id=import_id)).all()
            yield from (key for key, date in rows if date_of(date, imported_at) < before)
