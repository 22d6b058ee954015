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
    """The same day of that month, or its last day if it is shorter."""
    year, months_into_year = divmod(12 * moment.year + moment.month - 1 - months, 12)
    month = months_into_year + 1
    _, last_day = monthrange(year, month)
    return moment.replace(year, month, min(moment.day, last_day))


def date_of(applied_at: str | None, imported_at: datetime) -> datetime:
    """The date from which a stored application's retention period counts."""
    moment = datetime.fromisoformat(applied_at) if applied_at else imported_at
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
