"""The queue of referrals, and the claims that keep two reviewers from opening the same one."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, func, insert, select

from service.core.errors import Conflict, NotFound
from service.core.notices import notice
from service.decisions.rows import APPLICATION, LOAN_TERMS
from service.decisions.schemas import Claim, DecisionFilters, StoredDecision
from service.decisions.store import (
    IS_REVIEWED,
    Listed,
    get_decision,
    get_decisions,
    list_decisions,
)
from service.platform.audit.chain import lock_chain
from service.platform.context import Context
from service.platform.db.damaged_rows import lenient
from service.platform.db.paging import Page, Paging
from service.platform.db.tables import (
    IS_ERASED_DECISION,
    decisions,
    now,
    referral_claims,
    referral_skips,
)

CLAIM_LASTS = timedelta(minutes=10)
# A working day. After it, even a queue that never empties offers the referral again.
SKIP_LASTS = timedelta(hours=8)
ROWS_AT_ONCE = 20
IS_WAITING = (decisions.c.decision == "refer") & ~IS_REVIEWED & ~IS_ERASED_DECISION


class QueueEntry(NamedTuple):
    decision_id: str
    application_id: str
    model: str
    # None if the row is damaged.
    created_at: datetime | None


def waiting_referrals(connection: Connection, paging: Paging) -> Page[Listed]:
    filters = DecisionFilters(decision="refer", reviewed=False, **dict(paging))
    return list_decisions(connection, filters)


def whole_queue(connection: Connection) -> Iterator[QueueEntry]:
    """Oldest first. It builds no `StoredDecision`, which would take most of the time."""
    names = decisions.c["decision_id", "application_id", "model"]
    query = select(*names, lenient(decisions.c.created_at), LOAN_TERMS, APPLICATION)
    query = query.where(IS_WAITING).order_by(decisions.c.id).execution_options(yield_per=1000)
    for row in connection.execute(query):
        is_readable = row.reply is not None and row.application is not None
        created_at = row.created_at if is_readable else None
        yield QueueEntry(row.decision_id, row.application_id, row.model, created_at)


def count_waiting(connection: Connection) -> int:
    return connection.scalar(select(func.count(decisions.c.id)).where(IS_WAITING)) or 0


def current_claims(connection: Connection) -> dict[str, Row]:
    """The claims by application id, since one that waits twice should still go to one reviewer."""
    query = select(referral_claims, decisions.c.application_id).join(
        decisions, decisions.c.decision_id == referral_claims.c.decision_id
    )
    rows = connection.execute(query.where(referral_claims.c.ends_at > now(), IS_WAITING))
    return {row.application_id: row for row in rows}


def claim_referral(context: Context, connection: Connection, decision_id: str) -> Claim:
    """Claim this one, in place of any other that the caller holds."""
    reviewer = context.caller.name
    lock_chain(connection)  # reviews take it too
    referral = get_decision(connection, decision_id)
    if referral.final_decision != "refer" or referral.erased:
        raise Conflict("This decision does not wait for a review, so it cannot be claimed.")
    held = current_claims(connection).get(referral.application_id)
    if held and held.claimed_by != reviewer:
        raise Conflict(f"{held.claimed_by!r} has claimed it until {held.ends_at:%H:%M} UTC.")
    return _replace_claim(connection, reviewer, referral)


def claim_next(context: Context, connection: Connection, skip: str | None = None) -> Claim:
    """The caller's own claim, or else the oldest free referral. Those that they skipped come last.

    `skip` starts after that one, so a caller who skips them all comes to an end.
    """
    reviewer = context.caller.name
    lock_chain(connection)  # reviews take it too
    claims = current_claims(connection).values()
    taken = [claim.application_id for claim in claims if claim.claimed_by != reviewer]
    free = select(decisions.c.decision_id).where(
        IS_WAITING, decisions.c.application_id.not_in(taken)
    )
    found = None
    if skip:
        skipped = _record_skip(connection, reviewer, skip)
        free = free.where(
            decisions.c.id > skipped.id, decisions.c.application_id != skipped.application_id
        )
    elif own := [claim.decision_id for claim in claims if claim.claimed_by == reviewer]:
        found = _first_undamaged(connection, free.where(decisions.c.decision_id.in_(own)))
    found = found or _first_undamaged(connection, free.where(~_is_skipped_by(reviewer)))
    found = found or _first_undamaged(connection, free)
    return _replace_claim(connection, reviewer, found)


def _replace_claim(connection: Connection, reviewer: str, referral: StoredDecision | None) -> Claim:
    has_ended = referral_claims.c.ends_at <= now()
    is_own = referral_claims.c.claimed_by == reviewer
    connection.execute(delete(referral_claims).where(is_own | has_ended))
    ends_at = None
    if referral:
        ends_at = now() + CLAIM_LASTS
        claim = {"claimed_by": reviewer, "decision_id": referral.decision_id, "ends_at": ends_at}
        connection.execute(insert(referral_claims), claim)
    return Claim(decision=referral, ends_at=ends_at, waiting=count_waiting(connection))


def _record_skip(connection: Connection, reviewer: str, decision_id: str) -> Row:
    """Returns the skipped decision's `id` and `application_id`."""
    query = select(decisions.c.id, decisions.c.application_id).filter_by(decision_id=decision_id)
    skipped = connection.execute(query).first()
    if skipped is None:
        raise NotFound(notice("no_such_decision", decision_id))
    skip = {"skipped_by": reviewer, "decision_id": decision_id}
    connection.execute(delete(referral_skips).where(referral_skips.c.ends_at <= now()))
    connection.execute(delete(referral_skips).filter_by(**skip))
    connection.execute(insert(referral_skips).values(**skip, ends_at=now() + SKIP_LASTS))
    return skipped


def _is_skipped_by(reviewer: str) -> ColumnElement[bool]:
    """For a row of `decisions`. Like a claim, a skip covers every referral of an application."""
    skipped = decisions.alias("skipped")
    application_ids = (
        select(skipped.c.application_id)
        .join(referral_skips, referral_skips.c.decision_id == skipped.c.decision_id)
        .where(referral_skips.c.skipped_by == reviewer, referral_skips.c.ends_at > now())
    )
    return decisions.c.application_id.in_(application_ids)


def _first_undamaged(connection: Connection, decision_ids: Select) -> StoredDecision | None:
    oldest = decision_ids.order_by(decisions.c.id).limit(ROWS_AT_ONCE)
    passed = 0
    while ids := list(connection.scalars(oldest.offset(passed))):
        for decision in get_decisions(connection, ids):
            if isinstance(decision, StoredDecision):
                return decision
        passed += len(ids)
    return None
