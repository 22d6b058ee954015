"""A person settling a referral or overriding a decision. The model's decision stays as it was."""

from sqlalchemy import Connection, insert

from service.db.audit_chain import append_event, lock_chain
from service.db.row_digests import digest_rows
from service.db.tables import reviews
from service.decisions.schemas import ReviewRequest, StoredDecision
from service.decisions.store import get_decision
from service.domain.errors import Conflict


def review(
    connection: Connection,
    decision_id: str,
    request: ReviewRequest,
    caller: str,
    seen: int | None = None,
) -> StoredDecision:
    """Repeating the latest review changes nothing. `seen` is how many the caller has read."""
    lock_chain(connection)  # outcomes take it too, so none can slip past the check below
    stored = get_decision(connection, decision_id)
    latest = [(each.decision, each.note, each.created_by) for each in stored.reviews[-1:]]
    if latest == [(request.decision, request.note, caller)]:
        return stored
    if seen is not None and seen < len(stored.reviews):
        raise Conflict("Somebody has reviewed this meanwhile. Read their review before yours.")
    if stored.outcome and request.decision == "decline":
        raise Conflict("This loan has an outcome, so it was granted and cannot be declined now.")
    new = insert(reviews).values(decision_id=decision_id, created_by=caller, **dict(request))
    review_id = connection.execute(new.returning(reviews.c.id)).scalar_one()
    append_event(
        connection,
        "decision.reviewed",
        caller,
        decision_id=decision_id,
        was=stored.final_decision,
        decision=request.decision,
        covers=[digest_rows(connection, "reviews", review_id)],
    )
    return get_decision(connection, decision_id)
