"""The audit routes."""

from typing import Annotated

from fastapi import APIRouter, Query

from service.access.keys import Scope
from service.audit import events, verification
from service.audit.schemas import Event, EventFilters, KeptHead, Verification
from service.db.paging import Page
from service.http.auth import needs
from service.http.dependencies import Db

router = APIRouter(tags=["audit"], dependencies=[needs(Scope.AUDIT)])


@router.get("/audit")
def list_events(database: Db, filters: Annotated[EventFilters, Query()]) -> Page[Event]:
    """Who imported, trained, activated, reviewed or changed keys, oldest first."""
    with database.read() as connection:
        return events.list_events(connection, filters)


@router.get("/audit/verify")
def verify(database: Db, kept: Annotated[KeptHead, Query()]) -> Verification:
    """Seal the latest decisions, then check every event and every row that one covers."""
    return verification.verify(database, kept.head)
