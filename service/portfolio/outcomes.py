"""Recording how loans ended. A correction is a new row, and a loan's latest row counts."""

from functools import partial
from typing import Any

from sqlalchemy import Connection, RowMapping, Select, insert, select

from service.core.errors import NotFound
from service.core.formatting import quote
from service.core.iteration import chunks
from service.core.notices import as_warnings, notice
from service.data.application_ids import with_padded
from service.decisions.store import OUTCOME_COUNTS
from service.models.versions import find_model
from service.platform.audit.chain import append_event, lock_chain
from service.platform.audit.row_digests import cover_rows
from service.platform.context import Context
from service.platform.db.idempotency import IdempotencyHeader, write_idempotently
from service.platform.db.tables import IS_ERASED_DECISION, WITHDRAWN, decisions, outcomes
from service.portfolio.approvals import find_approvals
from service.portfolio.schemas import OutcomesRequest, Reported


def report_outcomes(
    context: Context, request: OutcomesRequest, idempotency: IdempotencyHeader | None = None
) -> Reported:
    """Store all the outcomes, or none."""
    key = idempotency and idempotency.key_for(request)
    change = partial(_store_outcomes, request=request, caller=context.caller.name)
    return write_idempotently(context.database, key, Reported, change)


def _store_outcomes(connection: Connection, request: OutcomesRequest, caller: str) -> Reported:
    model = find_model(connection, request.model).name
    lock_chain(connection)  # keeps reviews out, and makes the new ids one run
    approvals = find_approvals(connection, model, request.outcomes)
    known = _reports(connection, model, [each.application_id for each in approvals])
    rows, corrected = [], 0
    for ending, approval in zip(request.outcomes, approvals, strict=True):
        before, report = known.get(approval.application_id), dict(ending) | approval._asdict()
        compared = ["outcome", "realised_profit"] + ["decision_id"] * bool(ending.decision_id)
        if before is None or any(before[name] != report[name] for name in compared):
            rows.append(report)
            corrected += before is not None
    if rows:
        _append(connection, "outcomes.reported", model, rows, caller)
    unchanged = len(request.outcomes) - len(rows)
    odd = sum(e.outcome == "bad" and (e.realised_profit or 0) > 0 for e in request.outcomes)
    warnings = [notice("bad_loan_with_profit", count=odd)] if odd else []
    return Reported(
        stored=len(rows), corrected=corrected, unchanged=unchanged, **as_warnings(warnings)
    )


def withdraw_outcome(
    context: Context, connection: Connection, model: str, application_id: str
) -> None:
    """The loan is open again. The report stays on record."""
    find_model(connection, model)
    lock_chain(connection)
    reports = _reports(connection, model, with_padded(connection, decisions, [application_id]))
    if not reports:
        raise NotFound(f"{quote(application_id)} has no outcome under {model!r}.")
    rows = [
        {"application_id": key, "decision_id": report["decision_id"], "outcome": WITHDRAWN}
        for key, report in reports.items()
    ]
    _append(connection, "outcome.withdrawn", model, rows, context.caller.name)


def costs_before_adjust(reply: dict[str, Any]) -> dict[str, float]:
    """The money that is really at stake in a stored decision. An adjustment only steers it."""
    return reply.get("costs_before_adjust") or reply["costs"]


def resolved_loans(model: str) -> Select:
    """Each loan that has an outcome: its approval, with the latest report."""
    return (
        select(decisions, outcomes.c.outcome, outcomes.c.realised_profit)
        .join_from(outcomes, decisions)
        .where(outcomes.c.model == model, OUTCOME_COUNTS, ~IS_ERASED_DECISION)
        .execution_options(yield_per=1000)
    )


def _reports(connection: Connection, model: str, ids: list[str]) -> dict[str, RowMapping]:
    """By application id, the report that counts."""
    query = select(outcomes).where(outcomes.c.model == model, OUTCOME_COUNTS)
    return {
        row["application_id"]: row
        for part in chunks(ids)
        for row in connection.execute(query.where(outcomes.c.application_id.in_(part))).mappings()
    }


def _append(
    connection: Connection, action: str, model: str, rows: list[dict[str, Any]], caller: str
) -> None:
    store = insert(outcomes).values(model=model, created_by=caller).returning(outcomes.c.id)
    ids = connection.scalars(store, rows).all()
    covers = [cover_rows(connection, "outcomes", min(ids), max(ids))]
    append_event(connection, action, caller, model=model, rows=len(ids), covers=covers)
