"""The audit log."""

import re
from typing import Annotated, get_args

from fastapi import Response

from service.console.forms import given
from service.console.page_context import INPUT_ERRORS, PageContext
from service.console.page_route import page_context, page_router
from service.core.callers import Scope
from service.core.errors import InvalidInput
from service.platform.audit.events import list_events
from service.platform.audit.schemas import EventAction, EventFilters
from service.platform.audit.verification import verify
from service.platform.http.offload import (
    VERIFYING,
)

router = page_router()
HEAD = re.compile("[0-9a-fA-F]{64}")


@router.api_route("/console/audit", methods=["GET", "POST"])
def audit(page: Annotated[PageContext, page_context(Scope.AUDIT)]) -> Response:
    """Sending its form verifies the log."""
    shown: dict[str, object] = {"events": None, "verification": None}
    shown["actions"] = sorted(get_args(EventAction))
    try:
        asked = {name: page.query.text(name) for name in EventFilters.model_fields}
        filters = EventFilters(**given(asked | {"limit": 50}))
        with page.database.read() as connection:
            shown["events"] = list_events(connection, filters, latest=True)
        head = page.form.text("head")
        if head and not HEAD.fullmatch(head):
            # A slip in copying must not look like tampering.
            raise InvalidInput("That is not a head, which has 64 of the characters 0-9 and a-f.")
        if page.form:
            shown["verification"] = page.offload(verify, head or None, limits=VERIFYING)
    except INPUT_ERRORS as error:
        return page.render("audit", error, **shown)
    return page.render("audit", **shown)
