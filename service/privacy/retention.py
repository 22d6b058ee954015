"""Which records must still be kept, and which are old enough to go."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import BigInteger, func, literal, select

from service.datasets import snapshots
from service.db.engine import Database
from service.db.tables import applications, decisions, imports, now
from service.decisions import store
from service.domain.errors import Conflict
from service.domain.notices import notice
from service.privacy.applications import date_of

ROWS_AT_ONCE = 1000


def check_old_enough(youngest: datetime, months: int, what: str) -> None:
    if youngest > (start := months_before(now(), months)):
        day = f"{start:%Y-%m-%d}"
        raise Conflict(notice("still_retained", what=what, start=day, months=months))


def months_before(moment: datetime, months: int) -> datetime:
    year, month = divmod(12 * moment.year + moment.month - 1 - months, 12)
    return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))


def old_ids(database: Database, before: datetime) -> Iterator[str]:
    """Of the records that are not yet erased. In the order of their rows, as digests are."""
    yield from _of_decisions(database, before)
    yield from _of_applications(database, before)


def _of_decisions(database: Database, before: datetime) -> Iterator[str]:
    is_old = decisions.c.created_at < before
    with database.read() as connection:
        last = connection.scalar(select(func.max(decisions.c.id + 0)).where(is_old)) or 0
    query = select(decisions.c.application_id).where(is_old, ~store.IS_ERASED)
    for low in range(0, last + 1, ROWS_AT_ONCE):
        start, end = (literal(each, BigInteger) for each in (low, low + ROWS_AT_ONCE - 1))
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
