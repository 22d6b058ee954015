"""Recording how loans ended. A correction is a new row, and a loan's latest row counts."""

from functools import partial

from sqlalchemy import Connection, Row, Select, func, insert, select

from service.db.audit_chain import append_event, lock_chain
from service.db.engine import Database
from service.db.idempotency import IdempotencyHeader, write_idempotently
from service.db.row_digests import digest_rows
from service.db.tables import decisions, outcomes
from service.decisions.store import FINAL_DECISION, unindexed
from service.domain.chunks import chunks
from service.domain.errors import Fault, invalid
from service.domain.formatting import quote
from service.domain.json_parsing import parse_json
from service.models.versions import find_model
from service.monitoring.schemas import OutcomesRequest, Reported


def report_body(
    caller: str, idempotency: IdempotencyHeader | None, database: Database, data: bytes
) -> Reported:
    request = parse_json(data, OutcomesRequest)
    change = partial(report_outcomes, request=request, caller=caller)
    return write_idempotently(
        database, idempotency and idempotency.key_for(request), Reported, change
    )


def report_outcomes(connection: Connection, request: OutcomesRequest, caller: str) -> Reported:
    """All or none. Each attaches to the latest approval of its application id."""
    model = find_model(connection, request.model).name
    lock_chain(connection)  # keeps reviews out, and makes the new ids one run
    approvals, known = _approvals(connection, model, [e.application_id for e in request.outcomes])
    _check(request, approvals)
    rows, corrected = [], 0
    for ending in request.outcomes:
        before, report = known.get(ending.application_id), (ending.outcome, ending.realised_profit)
        if before is None or (before.outcome, before.realised_profit) != report:
            approval = {"model": model, "decision_id": approvals[ending.application_id]}
            rows.append({**dict(ending), **approval, "created_by": caller})
            corrected += before is not None
    if rows:
        ids = connection.scalars(insert(outcomes).returning(outcomes.c.id), rows).all()
        covers = [digest_rows(connection, "outcomes", min(ids), max(ids))]
        append_event(
            connection, "outcomes.reported", caller, model=model, rows=len(ids), covers=covers
        )
    unchanged = len(request.outcomes) - len(rows)
    odd = sum(e.outcome == "bad" and (e.realised_profit or 0) > 0 for e in request.outcomes)
    warnings = [f"{odd:,} of the bad loans made a profit; a loss is negative."] if odd else []
    return Reported(stored=len(rows), corrected=corrected, unchanged=unchanged, warnings=warnings)


def resolved_loans(model: str) -> Select:
    """Each loan that has an outcome: its approval, with the latest report."""
    latest = select(func.max(outcomes.c.id)).where(outcomes.c.model == model)
    return (
        select(decisions, outcomes.c.outcome, outcomes.c.realised_profit)
        .join_from(outcomes, decisions)
        .where(outcomes.c.id.in_(latest.group_by(outcomes.c.application_id).correlate(None)))
        .execution_options(yield_per=1000)
    )


def _approvals(
    connection: Connection, model: str, ids: list[str]
) -> tuple[dict[str, str], dict[str, Row]]:
    """By application id, the latest approval's id and the latest report."""
    approvals, known = dict[str, str](), dict[str, Row]()
    approved = select(decisions.c.application_id, decisions.c.decision_id).where(
        unindexed(decisions.c.model) == model, FINAL_DECISION == "approve"
    )
    reported = select(outcomes).where(outcomes.c.model == model).order_by(outcomes.c.id)
    for part in chunks(ids):
        query = approved.where(decisions.c.application_id.in_(part)).order_by(decisions.c.id)
        approvals |= {row.application_id: row.decision_id for row in connection.execute(query)}
        query = reported.where(outcomes.c.application_id.in_(part))
        known |= {row.application_id: row for row in connection.execute(query)}
    return approvals, known


def _check(request: OutcomesRequest, approvals: dict[str, str]) -> None:
    faults, first_rows = [], dict[str, int]()
    for row, ending in enumerate(request.outcomes, 1):
        key = ending.application_id
        if (first := first_rows.setdefault(key, row)) != row:
            faults.append(Fault(row, "application_id", f"{quote(key)} is also in row {first}"))
        elif key not in approvals:
            message = (
                f"{quote(key)} has no approval under {request.model!r}; "
                "if a person granted the loan, record that review first"
            )
            faults.append(Fault(row, "application_id", message))
    if faults:
        raise invalid(faults)
