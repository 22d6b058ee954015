"""The audit log."""

import re
from typing import Annotated

from fastapi import Response

from service.access.keys import Scope
from service.audit.chain import list_events
from service.audit.schemas import EventFilters
from service.audit.verifying import verify
from service.console.visits import Visit, page_router, visitor
from service.errors import InvalidInput

router = page_router()
HEAD = re.compile("[0-9a-fA-F]{64}")


@router.api_route("/console/audit", methods=["GET", "POST"])
def audit(visit: Annotated[Visit, visitor(Scope.AUDIT)], cursor: str | None = None) -> Response:
    """Sending its form verifies the log."""
    head, verification, error = visit.form.text("head"), None, None
    if head and not HEAD.fullmatch(head):  # a slip in copying must not look like tampering
        error = InvalidInput("That is not a head, which has 64 of the characters 0-9 and a-f.")
    elif visit.form:
        verification = verify(visit.database, head or None)
    with visit.database.read() as connection:
        events = list_events(connection, EventFilters(limit=50, cursor=cursor), latest=True)
    return visit.page("audit", error, events=events, verification=verification)
