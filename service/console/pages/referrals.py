"""The queue of referrals."""

from typing import Annotated

from fastapi import Response

from service.console.page_context import PageContext, go_to
from service.console.page_route import page_context, page_router
from service.core.callers import READ_DECISIONS, Scope
from service.core.fields import Text
from service.decisions.referrals import claim_next, count_waiting, current_claims, waiting_referrals
from service.decisions.store import count_by_application
from service.platform.db.paging import Paging

router = page_router()


@router.get("/console/referrals")
def referrals(
    page: Annotated[PageContext, page_context(*READ_DECISIONS)], cursor: str | None = None
) -> Response:
    with page.database.read() as connection:
        found = waiting_referrals(connection, Paging(limit=50, cursor=cursor))
        ids = [referral.application_id for referral in found.items]
        return page.render(
            "referrals",
            found=found,
            waiting=count_waiting(connection),
            claims=current_claims(connection),
            counts=count_by_application(connection, ids),
        )


@router.post("/console/referrals")
def take_next(
    page: Annotated[PageContext, page_context(Scope.REVIEW)], skip: Text | None = None
) -> Response:
    """A repeat gives the same referral."""
    with page.database.write() as connection:
        claim = claim_next(page.context, connection, skip)
    if claim.decision:
        return go_to(f"/console/decisions/{claim.decision.decision_id}")
    return go_to("/console/referrals", none_free="yes")
