"""A person settling a referral or overriding a decision. The model's decision stays as it was."""

from sqlalchemy import Connection, insert

from service.core.application import ENDED
from service.core.callers import Caller
from service.core.errors import Conflict, Fault, invalid
from service.core.notices import notice
from service.decisions.schemas import Review, ReviewRequest, StoredDecision
from service.decisions.store import get_decision
from service.platform.audit.chain import append_event, lock_chain
from service.platform.audit.row_digests import cover_rows
from service.platform.context import Context
from service.platform.db.tables import reviews


def review(
    context: Context,
    connection: Connection,
    decision_id: str,
    request: ReviewRequest,
    seen: int | None = None,
) -> StoredDecision:
    """Repeating the latest review changes nothing. `seen` is how many the caller has read."""
    caller = context.caller
    lock_chain(connection)  # outcomes take it too, so none can slip past the check below
    stored = get_decision(connection, decision_id)
    if stored.erased:
        raise Conflict("This decision was erased, so it can no longer be reviewed.")
    request = _with_reasons(request, stored)
    if stored.reviews and _repeats(request, caller, stored.reviews[-1]):
        return stored
    if seen is not None and seen < len(stored.reviews):
        raise Conflict("Somebody has reviewed this meanwhile. Read their review before yours.")
    has_ended = stored.outcome and stored.outcome.outcome in ENDED
    if has_ended and request.decision == "decline":
        raise Conflict("This loan has an outcome, so it was granted and cannot be declined now.")
    if request.decision == "decline" and not request.reasons:
        raise invalid([Fault(None, "reasons", notice("reasons_needed"))])
    new = insert(reviews).values(decision_id=decision_id, created_by=caller.name, **dict(request))
    review_id = connection.execute(new.returning(reviews.c.id)).scalar_one()
    views = ["reviews", "review_reasons"] if request.reasons else ["reviews"]
    append_event(
        connection,
        "decision.reviewed",
        caller,
        decision_id=decision_id,
        was=stored.final_decision,
        decision=request.decision,
        covers=[cover_rows(connection, view, review_id) for view in views],
    )
    return get_decision(connection, decision_id)


def _repeats(request: ReviewRequest, caller: Caller, earlier: Review) -> bool:
    return (
        earlier.decision == request.decision
        and earlier.note == request.note
        and earlier.reasons == request.reasons
        and earlier.created_by == caller.name
    )


def _with_reasons(request: ReviewRequest, stored: StoredDecision) -> ReviewRequest:
    """A decline without reasons of its own takes the last review's, or else the decision's."""
    if request.decision != "decline" or request.reasons:
        return request
    return request.model_copy(update={"reasons": stored.given_reasons or None})
