"""Whether anything has changed that a model's figures depend on.

A check reads only an index and the audit events that have come since, so it costs next to nothing.
"""

from datetime import date
from typing import Self

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, exists, func, select

from service.platform.audit.edits import ERASED, RETIRED
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.tables import audit_events, decisions, now

# The events that name their model.
OF_ONE_MODEL = (
    "outcomes.reported",
    "outcome.withdrawn",
    "version.activated",
    "challenger.set",
    "challenger.ended",
    RETIRED,
)


class Checkpoint(BaseModel):
    """How far the records went. Take it before reading them, so that no change is missed."""

    # Loans age by the day, and the alerts' period moves.
    day: date
    # The row ids of the model's newest decision, and of the newest audit event.
    decision: int
    event: int

    @classmethod
    def now(cls, connection: Connection, model: str) -> Self:
        event = connection.scalar(select(func.max(audit_events.c.id))) or 0
        return cls(day=now().date(), decision=_newest_decision(connection, model), event=event)


def has_changed(connection: Connection, model: str, since: Checkpoint | None) -> bool:
    if since is None or since.day != now().date():
        return True
    if since.decision != _newest_decision(connection, model):
        return True
    action = audit_events.c.action
    is_its_decision = exists().where(
        decisions.c.decision_id == _detail(connection, "decision_id"), decisions.c.model == model
    )
    kinds_of_change = (
        action == ERASED,
        action.in_(OF_ONE_MODEL) & (_detail(connection, "model") == model),
        (action == "decision.reviewed") & is_its_decision,
    )
    return any(_has_event(connection, since, kind) for kind in kinds_of_change)


def has_removed_data(connection: Connection, model: str, since: Checkpoint) -> bool:
    """Whether there has been an erasure, or one of the model's versions was retired."""
    action = audit_events.c.action
    is_retirement = (action == RETIRED) & (_detail(connection, "model") == model)
    return _has_event(connection, since, (action == ERASED) | is_retirement)


def _detail(connection: Connection, name: str) -> ColumnElement[str]:
    return json_or_null(connection, audit_events.c.details)[name].as_string()


def _has_event(connection: Connection, since: Checkpoint, kind: ColumnElement[bool]) -> bool:
    later = select(audit_events.c.id).where(audit_events.c.id > since.event, kind)
    return connection.scalar(later.limit(1)) is not None


def _newest_decision(connection: Connection, model: str) -> int:
    # In the order of the index of models, or PostgreSQL may scan all newer decisions of the others.
    newest = select(*decisions.c["model", "id"]).where(decisions.c.model <= model)
    newest = newest.order_by(decisions.c.model.desc(), decisions.c.id.desc())
    row = connection.execute(newest.limit(1)).first()
    return row.id if row and row.model == model else 0
