"""The audit routes."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import Scope
from service.platform.audit import events
from service.platform.audit.child import verify_in_child
from service.platform.audit.schemas import Event, EventFilters, KeptHead, Verification
from service.platform.db.paging import Page
from service.platform.http.auth import needs
from service.platform.http.bodies import in_child
from service.platform.http.dependencies import Db

router = APIRouter(tags=["audit"], dependencies=[needs(Scope.AUDIT)])


@router.get("/audit")
def list_events(database: Db, filters: Annotated[EventFilters, Query()]) -> Page[Event]:
    """Who imported, trained, activated, reviewed or changed keys, oldest first."""
    with database.read() as connection:
        return events.list_events(connection, filters)


@router.get("/audit/verify")
async def verify(kept: Annotated[KeptHead, Query()], request: Request) -> Verification:
    """Seal the latest decisions, then check every event and every row that one covers."""
    return await in_child(request, partial(verify_in_child, kept.head), queue="audits")
