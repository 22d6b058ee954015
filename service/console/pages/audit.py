"""The audit log."""

import re
from functools import partial
from typing import Annotated

from fastapi import Response

from service.access.keys import Scope
from service.audit.child import verify_in_child
from service.audit.events import list_events
from service.audit.schemas import EventFilters
from service.console.page_context import PageContext, page_context, page_router
from service.domain.errors import InvalidInput

router = page_router()
HEAD = re.compile("[0-9a-fA-F]{64}")


@router.api_route("/console/audit", methods=["GET", "POST"])
def audit(
    page: Annotated[PageContext, page_context(Scope.AUDIT)], cursor: str | None = None
) -> Response:
    """Sending its form verifies the log."""
    head, verification, error = page.form.text("head"), None, None
    if head and not HEAD.fullmatch(head):  # a slip in copying must not look like tampering
        error = InvalidInput("That is not a head, which has 64 of the characters 0-9 and a-f.")
    elif page.form:
        verification = page.in_child(partial(verify_in_child, head or None), queue="audits")
    with page.database.read() as connection:
        events = list_events(connection, EventFilters(limit=50, cursor=cursor), latest=True)
    return page.render("audit", error, events=events, verification=verification)
