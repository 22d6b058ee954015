"""Finding the approval that a reported outcome belongs to."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, Row, select

from service.core.errors import Fault, invalid
from service.core.fields import trimmed
from service.core.formatting import quote
from service.core.iteration import chunks
from service.data.application_ids import with_padded
from service.decisions.store import FINAL_DECISION, unindexed
from service.models.challenges import challenge_history
from service.models.versions import list_activations
from service.platform.db.engine import prefer_indexes
from service.platform.db.paging import every
from service.platform.db.tables import decisions
from service.portfolio.schemas import Ending

REVIEW_FIRST = "if a person granted the loan, record that review first"


class Approval(NamedTuple):
    application_id: str
    decision_id: str


def find_approvals(connection: Connection, model: str, endings: list[Ending]) -> list[Approval]:
    """For each ending: the approval that it names, or else the one that granted its id's loan."""
    named = [each.decision_id for each in endings if each.decision_id]
    ids = [str(each.application_id) for each in endings if not each.decision_id]
    by_decision = {r.decision_id: r for r in _approved(connection, model, "decision_id", named)}
    by_id = _granting(connection, model, ids)
    found, faults, first_rows = [], [], dict[str, int]()
    for row, ending in enumerate(endings, 1):
        field = "decision_id" if ending.decision_id else "application_id"
        key = getattr(ending, field)
        approval = (by_decision if ending.decision_id else by_id).get(key)
        if approval is None:
            verb = "is" if ending.decision_id else "has"
            problem = f"{verb} no approval under {model!r}; {REVIEW_FIRST}"
        elif ending.application_id not in (None, trimmed(approval.application_id)):
            problem = f"is not a decision on {quote(ending.application_id)}"
        elif (first := first_rows.setdefault(approval.application_id, row)) != row:
            problem = f"is also in row {first}"
        else:
            found.append(Approval(approval.application_id, approval.decision_id))
            continue
        faults.append(Fault(row, field, f"{quote(key)} {problem}"))
    if faults:
        raise invalid(faults)
    return found


def _granting(connection: Connection, model: str, ids: list[str]) -> dict[str, Row]:
    """Each id's latest approval by a version that then served, or else its latest of all."""
    activations = list(every(partial(list_activations, connection, model)))
    live = [(each.activated_at, each.version) for each in activations]
    challenging = [
        (each.created_at, each.version if each.share else None)
        for each in challenge_history(connection, model)
    ]

    def was_serving(approval: Row) -> bool:
        for history in (live, challenging):
            then = [version for moment, version in history if moment <= approval.created_at]
            if then[-1:] == [approval.version]:
                return True
        return False

    approvals = defaultdict(list)
    spellings = with_padded(connection, decisions, ids)
    for row in _approved(connection, model, "application_id", spellings):
        approvals[trimmed(row.application_id)].append(row)
    return {
        key: max(rows, key=lambda row: (len(rows) > 1 and was_serving(row), row.id))
        for key, rows in approvals.items()
    }


def _approved(connection: Connection, model: str, column: str, keys: list[str]) -> list[Row]:
    prefer_indexes(connection)
    query = select(*decisions.c["id", "application_id", "decision_id", "version", "created_at"])
    query = query.where(unindexed(decisions.c.model) == model, FINAL_DECISION == "approve")
    return [
        row
        for part in chunks(keys)
        for row in connection.execute(query.where(decisions.c[column].in_(part)))
    ]
