"""Recording how loans ended. A correction is a new row, and a loan's latest row counts.

Reports are checked without a lock, and only those that say something new are stored under it.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, Self

from sqlalchemy import Connection, func, select

from service.core.application import NOT_TAKEN_UP
from service.core.errors import NotFound
from service.core.fields import trimmed
from service.core.formatting import quote
from service.core.iteration import chunks
from service.data.application_ids import with_padded
from service.models.versions import find_model
from service.platform.audit.chain import append_event, lock_chain
from service.platform.audit.edits import last_erasure
from service.platform.audit.row_digests import ROWS_PER_PART, cover_rows
from service.platform.context import Context
from service.platform.db.bulk_insert import insert_rows
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)
from service.platform.db.tables import WITHDRAWN, as_bound, decisions, now, outcomes, reviews
from service.portfolio.outcome_checks import (
    OutcomeRow,
    Report,
    Reports,
    check_reports,
    latest_reports,
)
from service.portfolio.schemas import OutcomesRequest, Reported


class _Marks(NamedTuple):
    """The latest row ids of the changes that can make a check of reports out of date."""

    review: int
    outcome: int
    erasure: int | None

    @classmethod
    def now(cls, connection: Connection) -> Self:
        review = connection.scalar(select(func.max(reviews.c.id))) or 0
        return cls(review, _last_outcome_id(connection), last_erasure(connection))


def report_outcomes(
    context: Context, request: OutcomesRequest, idempotency: IdempotencyHeader | None = None
) -> Reported:
    """Store all the outcomes, or none."""
    key = idempotency and idempotency.key_for(request)
    numbered = [Report(row, **dict(ending)) for row, ending in enumerate(request.outcomes, 1)]
    store = partial(store_reports, context, Reports(request.model, numbered), key)
    return run_idempotently(context.database, key, Reported, store)


def store_reports(context: Context, reports: Reports, key: IdempotencyKey | None) -> Reported:
    """One transaction stores them. If one of the loans changed meanwhile, it checks them again."""
    database = context.database
    while True:
        with database.snapshot() as connection:
            marks = _Marks.now(connection)
            checked = check_reports(connection, reports, context.caller)
        with database.write() as connection:
            lock_chain(connection)  # keeps reviews and erasures out, and other reports too
            if not _have_changed(connection, reports.model, checked.application_ids, marks):
                _append(connection, "outcomes.reported", reports.model, checked.rows, context)
                return store_reply(connection, key, checked.reply)


def _have_changed(connection: Connection, model: str, ids: Collection[str], marks: _Marks) -> bool:
    if last_erasure(connection) != marks.erasure:
        return True
    reviewed = select(*decisions.c["model", "application_id"]).join(reviews)
    reviewed = reviewed.where(reviews.c.id > marks.review)
    reported = select(*outcomes.c["model", "application_id"]).where(outcomes.c.id > marks.outcome)
    changed = connection.execute(reviewed.union_all(reported)).all()
    return any(row.model == model and trimmed(row.application_id) in ids for row in changed)


def withdraw_outcome(
    context: Context, connection: Connection, model: str, application_id: str
) -> None:
    """Make the loan open again. The report stays on record."""
    find_model(connection, model)
    lock_chain(connection)
    spellings = with_padded(connection, decisions, [application_id])
    reports = latest_reports(connection, model, spellings)
    if not reports:
        raise NotFound(f"{quote(application_id)} has no outcome under {model!r}.")
    rows = [OutcomeRow(key, report.decision_id, WITHDRAWN) for key, report in reports.items()]
    _append(connection, "outcome.withdrawn", model, rows, context)


def _append(
    connection: Connection, action: str, model: str, rows: Sequence[OutcomeRow], context: Context
) -> None:
    if not rows:
        return
    caller = context.caller
    last_before = _last_outcome_id(connection)
    names = (*OutcomeRow._fields, "model", "created_at", "created_by")
    stamp = model, as_bound(connection, now()), caller.name
    insert_rows(connection, outcomes, names, [(*row, *stamp) for row in rows])
    new_ids = select(outcomes.c.id).where(outcomes.c.id > last_before).order_by(outcomes.c.id)
    # In parts, since an erasure rewrites the whole list of digests that covers its row.
    parts = chunks(connection.scalars(new_ids).all(), ROWS_PER_PART)
    covers = [cover_rows(connection, "outcomes", part[0], part[-1]) for part in parts]
    append_event(connection, action, caller, model=model, **_counts(rows), covers=covers)


def _counts(rows: Sequence[OutcomeRow]) -> dict[str, int]:
    """For the event. It cannot hold the dates themselves, since nothing can be erased from it."""
    counts = {
        "rows": len(rows),
        "with_outcome_at": sum(row.outcome_at is not None for row in rows),
        "not_taken_up": sum(row.outcome == NOT_TAKEN_UP for row in rows),
    }
    return {name: count for name, count in counts.items() if count}


def _last_outcome_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(outcomes.c.id))) or 0
