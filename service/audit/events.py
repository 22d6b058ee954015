"""Listing the events of the audit log."""

from datetime import UTC, datetime

from sqlalchemy import Connection, RowMapping, select

from service.audit.schemas import Event, EventFilters
from service.db.damaged_rows import lenient_columns
from service.db.paging import Page, page_of
from service.db.tables import audit_events


def list_events(connection: Connection, filters: EventFilters, latest: bool = False) -> Page[Event]:
    equal = filters.model_dump(include={"action", "created_by"}, exclude_none=True)
    query = select(*lenient_columns(audit_events))
    query = query.where(*(audit_events.c[name] == value for name, value in equal.items()))
    if filters.since:
        query = query.where(audit_events.c.created_at >= _as_stored(filters.since))
    if filters.before:
        query = query.where(audit_events.c.created_at < _as_stored(filters.before))
    rows, cursor = page_of(connection, query, audit_events.c.id, filters, latest)
    return Page(items=list(map(_event, rows)), next=cursor)


def _as_stored(moment: datetime) -> str:
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return in_utc.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def _event(row: RowMapping) -> Event:
    try:
        datetime.fromisoformat(row["created_at"])
        return Event.model_validate(row)
    except (ValueError, TypeError):
        texts = {name: str(row[name]) for name in ("created_at", "created_by", "action", "hash")}
        return Event(id=row["id"], details={}, damaged=True, **texts)
