"""The audit routes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import Scope
from service.platform.audit import events, verification
from service.platform.audit.schemas import Event, EventFilters, KeptHead, Verification
from service.platform.context import Context
from service.platform.db.paging import Page
from service.platform.http.auth import needs
from service.platform.http.offload import (
    VERIFYING,
    offload,
)

router = APIRouter(tags=["audit"])
Auditor = Annotated[Context, needs(Scope.AUDIT)]


@router.get("/audit")
def list_events(context: Auditor, filters: Annotated[EventFilters, Query()]) -> Page[Event]:
    """Who imported, trained, activated, reviewed or changed keys, oldest first."""
    with context.database.read() as connection:
        return events.list_events(connection, filters)


@router.get("/audit/verify")
async def verify(
    context: Auditor, kept: Annotated[KeptHead, Query()], request: Request
) -> Verification:
    """Seal the latest decisions, then check every event and every row that one covers."""
    return await offload(request, verification.verify, context, kept.head, limits=VERIFYING)
