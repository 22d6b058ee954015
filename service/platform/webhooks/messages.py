"""What a receiver is told of an audit event.

Each field is picked by name, so nothing that is added to the log leaves the service unnoticed.
Each comes from the event, or from a column that never changes, so a retry has the same body.
"""

import json
from typing import Any, NamedTuple, get_args

from sqlalchemy import Connection, select

from service.platform.audit.schemas import Event, EventAction
from service.platform.db.tables import decisions, jobs

JOB_ENDINGS = (".succeeded", ".failed", ".cancelled")
# The type of the message, by the audit event's action. Other actions are not sent.
TYPES = {
    "decision.reviewed": "decision.reviewed",
    "version.activated": "version.activated",
    "alert.raised": "alert.raised",
    **{action: "job.ended" for action in get_args(EventAction) if action.endswith(JOB_ENDINGS)},
}


class Message(NamedTuple):
    webhook_id: str
    body: str


class NotDelivered(Exception):
    """Its text is in our own words, so it can be stored, logged and shown."""


def message_of(connection: Connection, event: Event) -> Message:
    event_type = TYPES[event.action]
    data = _DATA[event_type](connection, event)
    body = {"type": event_type, "timestamp": event.created_at, "data": data}
    # The event's number would come again in another database, or after a restore. Its hash cannot.
    return Message(f"evt_{event.hash[:32]}", json.dumps(body))


def _review(connection: Connection, event: Event) -> dict[str, Any]:
    review = _picked(event, "decision_id", "decision", "was")
    decided_by = select(*decisions.c["model", "version"])
    found = connection.execute(decided_by.filter_by(decision_id=review["decision_id"]))
    return review | dict(found.mappings().one())


def _activation(connection: Connection, event: Event) -> dict[str, Any]:
    return _picked(event, "model", "version", "previous_version")


def _alert(connection: Connection, event: Event) -> dict[str, Any]:
    return _picked(event, "model", "kind", "subject")


def _job_ending(connection: Connection, event: Event) -> dict[str, Any]:
    columns = jobs.c["job_id", "kind", "status", "model", "version", "blockers"]
    its_row = select(*columns).filter_by(job_id=event.details["job_id"])
    job = dict(connection.execute(its_row).mappings().one())
    return job | {"blockers": [blocker["code"] for blocker in job["blockers"]]}


def _picked(event: Event, *names: str) -> dict[str, Any]:
    return {name: event.details[name] for name in names}


_DATA = {
    "decision.reviewed": _review,
    "version.activated": _activation,
    "alert.raised": _alert,
    "job.ended": _job_ending,
}
