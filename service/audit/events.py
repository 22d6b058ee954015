"""Listing the events of the audit log."""

from sqlalchemy import Connection, select

from service.audit.schemas import Event, EventFilters
from service.db.paging import Page, page_of
from service.db.tables import audit_events


def list_events(connection: Connection, filters: EventFilters, latest: bool = False) -> Page[Event]:
    equal = filters.model_dump(include={"action", "created_by"}, exclude_none=True)
    query = select(audit_events).filter_by(**equal)
    rows, cursor = page_of(connection, query, audit_events.c.id, filters, latest)
    return Page(items=[Event.model_validate(row) for row in rows], next=cursor)
