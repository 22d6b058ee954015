"""Recording how loans ended. A correction is a new row, and a loan's latest row counts."""

from functools import partial
from typing import Any

from sqlalchemy import Connection, RowMapping, insert, select

from service.core.errors import Fault, NotFound, invalid
from service.core.fields import trimmed
from service.core.formatting import quote
from service.core.iteration import chunks
from service.core.notices import Notice, as_warnings, notice
from service.data.application_ids import with_padded
from service.decisions.loans import LoanApproval, granting_approvals, named_approvals
from service.decisions.store import OUTCOME_COUNTS
from service.models.versions import find_model
from service.platform.audit.chain import append_event, lock_chain
from service.platform.audit.row_digests import cover_rows
from service.platform.context import Context
from service.platform.db.idempotency import IdempotencyHeader, write_idempotently
from service.platform.db.tables import WITHDRAWN, decisions, outcomes
from service.portfolio.schemas import Ending, OutcomesRequest, Reported

REVIEW_FIRST = "if a person granted the loan, record that review first"


def report_outcomes(
    context: Context, request: OutcomesRequest, idempotency: IdempotencyHeader | None = None
) -> Reported:
    """Store all the outcomes, or none."""
    key = idempotency and idempotency.key_for(request)
    change = partial(_store_outcomes, request=request, caller=context.caller.name)
    return write_idempotently(context.database, key, Reported, change)


def _store_outcomes(connection: Connection, request: OutcomesRequest, caller: str) -> Reported:
    model = find_model(connection, request.model).name
    lock_chain(connection)  # keeps reviews out, and makes the new row ids consecutive
    endings = request.outcomes
    approvals = _find_approvals(connection, model, endings)
    known = _reports(connection, model, [approval.application_id for approval in approvals])
    rows = []
    corrected = 0
    for ending, approval in zip(endings, approvals, strict=True):
        before = known.get(approval.application_id)
        if before and _repeats(ending, before):
            continue
        ids = {"application_id": approval.application_id, "decision_id": approval.decision_id}
        rows.append(dict(ending) | ids)
        corrected += before is not None
    if rows:
        _append(connection, "outcomes.reported", model, rows, caller)
    return Reported(
        stored=len(rows),
        corrected=corrected,
        unchanged=len(endings) - len(rows),
        **as_warnings(_warnings(endings)),
    )


def _find_approvals(
    connection: Connection, model: str, endings: list[Ending]
) -> list[LoanApproval]:
    """For each ending: the approval that it names, or else the one that granted its id's loan."""
    decision_ids = [ending.decision_id for ending in endings if ending.decision_id]
    ids = [str(ending.application_id) for ending in endings if not ending.decision_id]
    by_field = {
        "decision_id": named_approvals(connection, model, decision_ids),
        "application_id": granting_approvals(connection, model, ids),
    }
    found = []
    faults = []
    first_rows: dict[str, int] = {}
    for row, ending in enumerate(endings, 1):
        field = "decision_id" if ending.decision_id else "application_id"
        key = getattr(ending, field)
        approval = by_field[field].get(key)
        if approval is None:
            verb = "is" if ending.decision_id else "has"
            problem = f"{verb} no approval under {model!r}; {REVIEW_FIRST}"
        elif ending.application_id not in (None, trimmed(approval.application_id)):
            problem = f"is not a decision on {quote(ending.application_id)}"
        elif approval.application_id in first_rows:
            problem = f"is also in row {first_rows[approval.application_id]}"
        else:
            first_rows[approval.application_id] = row
            found.append(approval)
            continue
        faults.append(Fault(row, field, f"{quote(key)} {problem}"))
    if faults:
        raise invalid(faults)
    return found


def _repeats(ending: Ending, report: RowMapping) -> bool:
    if ending.decision_id and ending.decision_id != report["decision_id"]:
        return False
    return (
        ending.outcome == report["outcome"] and ending.realised_profit == report["realised_profit"]
    )


def _warnings(endings: list[Ending]) -> list[Notice]:
    count = sum(ending.outcome == "bad" and (ending.realised_profit or 0) > 0 for ending in endings)
    return [notice("bad_loan_with_profit", count=count)] if count else []


def withdraw_outcome(
    context: Context, connection: Connection, model: str, application_id: str
) -> None:
    """Make the loan open again. The report stays on record."""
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
