"""Which records must still be kept."""

from calendar import monthrange
from datetime import UTC, datetime

from service.core.errors import Conflict
from service.core.notices import notice


def check_old_enough(youngest: datetime, months: int, what: str) -> None:
    start = months_before(datetime.now(UTC), months)
    if youngest > start:
        day = f"{start:%Y-%m-%d}"
        raise Conflict(notice("still_retained", what=what, start=day, months=months))


def months_before(moment: datetime, months: int) -> datetime:
    year, month = divmod(12 * moment.year + moment.month - 1 - months, 12)
    return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))


def date_of(applied_at: str | None, imported_at: datetime) -> datetime:
    """Of a stored application."""
    moment = datetime.fromisoformat(applied_at) if applied_at else imported_at
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
