"""The queue of referrals, and the claims that keep two reviewers from opening the same one."""

from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import Connection, Row, delete, func, insert, select

from service.core.errors import NotFound
from service.core.notices import notice
from service.decisions.schemas import Claim, DecisionFilters, StoredDecision
from service.decisions.store import (
    IS_REVIEWED,
    Listed,
    get_decisions,
    list_decisions,
)
from service.platform.audit.chain import lock_chain
from service.platform.context import Context
from service.platform.db.paging import Page, Paging
from service.platform.db.tables import IS_ERASED_DECISION, decisions, now, referral_claims

CLAIM_LASTS = timedelta(minutes=10)
ROWS_AT_ONCE = 20
IS_WAITING = (decisions.c.decision == "refer") & ~IS_REVIEWED & ~IS_ERASED_DECISION


def waiting_referrals(connection: Connection, paging: Paging) -> Page[Listed]:
    filters = DecisionFilters(decision="refer", reviewed=False, **dict(paging))
    return list_decisions(connection, filters)


def count_waiting(connection: Connection) -> int:
    return connection.scalar(select(func.count(decisions.c.id)).where(IS_WAITING)) or 0


def current_claims(connection: Connection) -> dict[str, Row]:
    """The claims by application id, since one that waits twice should still go to one reviewer."""
    query = select(referral_claims, decisions.c.application_id).join(
        decisions, decisions.c.decision_id == referral_claims.c.decision_id
    )
    rows = connection.execute(query.where(referral_claims.c.ends_at > now(), IS_WAITING))
    return {row.application_id: row for row in rows}


def claim_next(context: Context, connection: Connection, skip: str | None = None) -> Claim:
    """The caller's own claim, or else the oldest free referral. `skip` starts after that one."""
    caller = context.caller.name
    lock_chain(connection)  # reviews take it too
    found = _first_undamaged(connection, _candidates(connection, caller, skip))
    connection.execute(delete(referral_claims).filter_by(claimed_by=caller))
    ends_at = None
    if found:
        ends_at = now() + CLAIM_LASTS
        claim = {"claimed_by": caller, "decision_id": found.decision_id, "ends_at": ends_at}
        connection.execute(insert(referral_claims), claim)
    return Claim(decision=found, ends_at=ends_at, waiting=count_waiting(connection))


def _candidates(connection: Connection, caller: str, skip: str | None) -> Iterator[list[str]]:
    """The ids of the decisions that the caller may claim, best first and a few at a time."""
    claims = current_claims(connection).values()
    taken = [claim.application_id for claim in claims if claim.claimed_by != caller]
    free = select(decisions.c.decision_id).where(
        IS_WAITING, decisions.c.application_id.not_in(taken)
    )
    if skip:
        skipped = connection.scalar(select(decisions.c.id).filter_by(decision_id=skip))
        if skipped is None:
            raise NotFound(notice("no_such_decision", skip))
        free = free.where(decisions.c.id > skipped)
    elif own := [claim.decision_id for claim in claims if claim.claimed_by == caller]:
        yield own
    query = free.order_by(decisions.c.id).limit(ROWS_AT_ONCE)
    passed = 0
    while ids := list(connection.scalars(query.offset(passed))):
        yield ids
        passed += len(ids)


def _first_undamaged(connection: Connection, batches: Iterator[list[str]]) -> StoredDecision | None:
    for ids in batches:
        for decision in get_decisions(connection, ids):
            if isinstance(decision, StoredDecision):
                return decision
    return None
