"""Listing the events of the audit log."""

from datetime import datetime

from sqlalchemy import Connection, RowMapping, select

from service.platform.audit.chain import event_time
from service.platform.audit.schemas import Event, EventFilters
from service.platform.db.damaged_rows import lenient_columns
from service.platform.db.paging import Page, page_of
from service.platform.db.tables import audit_events


def list_events(connection: Connection, filters: EventFilters, latest: bool = False) -> Page[Event]:
    equal = filters.model_dump(include={"action", "created_by"}, exclude_none=True)
    query = select(*lenient_columns(audit_events))
    query = query.where(*(audit_events.c[name] == value for name, value in equal.items()))
    if filters.since:
        query = query.where(audit_events.c.created_at >= event_time(filters.since))
    if filters.before:
        query = query.where(audit_events.c.created_at < event_time(filters.before))
    rows, cursor = page_of(connection, query, audit_events.c.id, filters, latest)
    return Page(items=list(map(_event, rows)), next=cursor)


def get_event(connection: Connection, event_id: int) -> Event:
    query = select(*lenient_columns(audit_events)).where(audit_events.c.id == event_id)
    return _event(connection.execute(query).mappings().one())


def _event(row: RowMapping) -> Event:
    try:
        datetime.fromisoformat(row["created_at"])
        return Event.model_validate(row)
    except (ValueError, TypeError):
        texts = {name: str(row[name]) for name in ("created_at", "created_by", "action", "hash")}
        return Event(id=row["id"], details={}, damaged=True, **texts)
