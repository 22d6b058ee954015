"""The edits that erase decisions, with their reviews' notes and their outcomes' ids and days."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import Connection, Row, exists, select

from service.core.application import ENDED, MONTH_LENGTH
from service.core.iteration import chunks
from service.decisions.loans import DECIDED_ON, REPORTED_ON, erased_end, loan_end, loan_start
from service.decisions.rows import (
    APPLIED_ON,
    middle_of_month_applied,
    salvaged_features,
    salvaged_reply,
)
from service.decisions.store import FINAL_DECISION, OUTCOME_COUNTS
from service.platform.audit.edits import Edit
from service.platform.audit.sealing import sealed_through
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS, lenient_columns
from service.platform.db.tables import (
    ERASED_APPLICATION,
    IS_ERASED_DECISION,
    decisions,
    now,
    outcomes,
    reviews,
)
from service.privacy.changes import Changes, random_id

# Named one by one, so that a field which is added later is erased unless it is listed.
FIGURES = {
    *("rule", "expected_costs", "costs", "costs_before_adjust", "cost_source"),
    *("points", "risk_grade", "reading", "split", "applied_near"),
}
HAS_OUTCOME = exists().where(outcomes.c.decision_id == decisions.c.decision_id)
FOUND = select(
    *lenient_columns(decisions),
    IS_ERASED_DECISION.label("erased"),
    ((FINAL_DECISION == "approve") | HAS_OUTCOME).label("is_loan"),
)
REPORTS = select(
    *outcomes.c["id", "decision_id", "outcome", "outcome_at"],
    OUTCOME_COUNTS.label("counts"),
    APPLIED_ON,
    DECIDED_ON.label("decided_on"),
    REPORTED_ON.label("reported_on"),
).join_from(outcomes, decisions)


def add_decisions(connection: Connection, changes: Changes, before: datetime | None) -> None:
    """Add the edits for these people's decisions, or for those older than `before`."""
    sealed = sealed_through(connection)
    by_application = defaultdict(list)
    query = FOUND.where(decisions.c.application_id.in_(changes.redaction.ids))
    for row in connection.execute(query):
        by_application[row.application_id].append(row)
    new_ids: dict[str, str] = {}
    for rows in by_application.values():
        due = [row for row in rows if _is_due(row, sealed, before)]
        keeps_some = before is not None and len(due) < len(rows)
        new_ids |= _erase_all(due, keeps_some, changes)
    for decision_ids in chunks(new_ids):
        _add_reviews(connection, changes, decision_ids)
        _add_outcomes(connection, changes, {key: new_ids[key] for key in decision_ids})


def _is_due(row: Row, sealed: int, before: datetime | None) -> bool:
    if row.id > sealed:  # it came after the erasure began
        return False
    return before is None or (row.created_at is not None and row.created_at < before)


def _erase_all(rows: list[Row], keeps_some: bool, changes: Changes) -> dict[str, str]:
    """Erase decisions of one application id, and return the id that each decision then has.

    Monitoring counts an id's approvals as one loan. So they keep the id while it has
    decisions that stay.
    """
    anonymous_id = random_id()
    new_ids = {}
    for row in rows:
        new_id = row.application_id if keeps_some and row.is_loan else anonymous_id
        if not row.erased or new_id != row.application_id:
            new_ids[row.decision_id] = new_id
            _erase(row, new_id, changes)
    return new_ids


def _add_reviews(connection: Connection, changes: Changes, decision_ids: list[str]) -> None:
    query = select(*reviews.c["id", "note", "reasons"])
    for review in connection.execute(query.where(reviews.c.decision_id.in_(decision_ids))):
        if review.note is not None:
            changes.edits.append(Edit("reviews", review.id, {"note": None}))
        if review.reasons:
            changes.edits.append(Edit("review_reasons", review.id, {"reasons": []}))


def _add_outcomes(connection: Connection, changes: Changes, new_ids: dict[str, str]) -> None:
    for report in connection.execute(REPORTS.where(outcomes.c.decision_id.in_(new_ids))):
        values = {"application_id": new_ids[report.decision_id], "outcome_at": _month_kept(report)}
        changes.edits.append(Edit("outcomes", report.id, values))


def _month_kept(report: Row) -> str | None:
    """Monitoring needs the age at which a loan ended, and only from the report that counts."""
    if not (report.outcome_at and report.counts and report.outcome in ENDED):
        return None
    try:
        if len(report.outcome_at) == MONTH_LENGTH:  # an earlier erasure left it
            return report.outcome_at
        start = loan_start(report.applied_on, report.decided_on)
        return erased_end(start, loan_end(report.outcome_at, report.reported_on))
    except MALFORMED_ROW_ERRORS:  # a damaged row must be erasable too
        return None


def _erase(row: Row, new_id: str, changes: Changes) -> None:
    reply = {name: value for name, value in salvaged_reply(row.reply).items() if name in FIGURES}
    reply |= {"reasons": [], "warnings": [], "erased": True}
    applied_near = middle_of_month_applied(row.application)
    if row.is_loan and applied_near:
        reply["applied_near"] = applied_near
    values = {"application_id": new_id, "application": ERASED_APPLICATION, "reply": reply}
    changes.edits.append(Edit("decisions", row.id, values))
    if not row.erased:
        changes.redaction.add(salvaged_features(row.application))
        changes.erased_ids.add(row.application_id)
        changes.decisions += 1
        changes.dates.append(row.created_at or now())
