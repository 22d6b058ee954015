"""The queue of referrals."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import Response

from service.console.forms import given
from service.console.page_context import PageContext, go_to
from service.console.page_route import page_context, page_router
from service.core.callers import READ_DECISIONS, Scope
from service.core.errors import Conflict
from service.core.fields import Text
from service.decisions.referrals import (
    claim_next,
    claim_referral,
    count_waiting,
    current_claims,
    waiting_referrals,
)
from service.decisions.store import count_by_application
from service.identity.keys import sha256_of
from service.platform.context import Context
from service.platform.db.paging import Paging

router = page_router()
Reviewer = Annotated[PageContext, page_context(Scope.REVIEW)]


def as_claimant(page: PageContext) -> Context:
    """Without keys nobody has a name, so each browser claims under one of its own."""
    if not page.is_open:
        return page.context
    name = f"(browser {sha256_of(f'claims {page.token}')[:8]})"
    return page.context._replace(caller=replace(page.context.caller, name=name))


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
            claimant=as_claimant(page).caller.name,
            counts=count_by_application(connection, ids),
        )


@router.post("/console/referrals")
def take_next(page: Reviewer, skip: Text | None = None) -> Response:
    """A repeat gives the same referral."""
    with page.database.write() as connection:
        claim = claim_next(as_claimant(page), connection, skip)
    if claim.decision:
        return go_to(f"/console/decisions/{claim.decision.decision_id}")
    return go_to("/console/referrals", none_free="yes")


@router.post("/console/referrals/{decision_id}")
def open_referral(page: Reviewer, decision_id: Text) -> Response:
    """It is no GET, so that neither a prefetch nor a look claims anything."""
    # The decision's page says who has it, or that it no longer waits.
    with suppress(Conflict), page.database.write() as connection:
        claim_referral(as_claimant(page), connection, decision_id)
    place_in_queue = given({"cursor": page.query.text("cursor")})
    return go_to(f"/console/decisions/{decision_id}", **place_in_queue)
