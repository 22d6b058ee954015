"""The edits that erase decisions, with their reviews' notes and their outcomes' ids."""

from collections import defaultdict
from datetime import datetime

from sqlalchemy import Connection, Row, exists, select

from service.core.iteration import chunks
from service.decisions.store import FINAL_DECISION
from service.platform.audit.edits import Edit
from service.platform.audit.sealing import sealed_through
from service.platform.db.damaged_rows import lenient_columns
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
    *("points", "reading", "split"),
}
HAS_OUTCOME = exists().where(outcomes.c.decision_id == decisions.c.decision_id)
FOUND = select(
    *lenient_columns(decisions),
    IS_ERASED_DECISION.label("erased"),
    ((FINAL_DECISION == "approve") | HAS_OUTCOME).label("is_loan"),
)


def add_decisions(connection: Connection, changes: Changes, before: datetime | None) -> None:
    """Those that came after the last seal are left, since they came after the erasure began."""
    by_id, sealed = defaultdict(list), sealed_through(connection)
    query = FOUND.where(decisions.c.application_id.in_(changes.redaction.ids))
    for row in connection.execute(query):
        by_id[row.application_id].append(row)
    new_ids = {}
    for key, rows in by_id.items():
        due = [
            e
            for e in rows
            if e.id <= sealed and (before is None or (e.created_at or before) < before)
        ]
        # Monitoring counts an id's approvals as one loan. So they keep the id while it is held.
        is_held, random = before is not None and len(due) < len(rows), random_id()
        for row in due:
            new_id = key if is_held and row.is_loan else random
            if not row.erased or new_id != key:
                new_ids[row.decision_id] = new_id
                _erase(row, new_id, changes)
    for part in chunks(new_ids):
        its_reviews = select(*reviews.c["id", "note", "reasons"])
        for row in connection.execute(its_reviews.where(reviews.c.decision_id.in_(part))):
            if row.note is not None:
                changes.edits.append(Edit("reviews", row.id, {"note": None}))
            if row.reasons:
                changes.edits.append(Edit("review_reasons", row.id, {"reasons": []}))
        ended = select(*outcomes.c["id", "decision_id"]).where(outcomes.c.decision_id.in_(part))
        for each, decision in connection.execute(ended):
            changes.edits.append(Edit("outcomes", each, {"application_id": new_ids[decision]}))


def _erase(row: Row, new_id: str, changes: Changes) -> None:
    reply = {name: value for name, value in _object(row.reply).items() if name in FIGURES}
    reply |= {"reasons": [], "warnings": [], "erased": True}
    values = {"application_id": new_id, "application": ERASED_APPLICATION, "reply": reply}
    changes.edits.append(Edit("decisions", row.id, values))
    if not row.erased:
        changes.redaction.add(_object(_object(row.application).get("features")))
        changes.erased_ids.add(row.application_id)
        changes.decisions += 1
        changes.dates.append(row.created_at or now())


def _object(value: object) -> dict:
    """A damaged row must be erasable too."""
    return value if isinstance(value, dict) else {}
