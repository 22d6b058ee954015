"""Appending to the audit log. Stored events depend on `event_hash`, which must never change."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, func, insert, select

from service.core.callers import Caller
from service.platform.db.tables import audit_events, now

FIRST_HEAD = "0" * 64
ADVISORY_LOCK = int.from_bytes(b"cssvm.a")
MAX_PAUSE = "30s"


def lock_chain(connection: Connection) -> None:
    """Take the lock for appending, and keep it until the transaction ends.

    Lock any existing rows before this, or two transactions could wait for each other.
    """
    if connection.dialect.name == "postgresql":  # SQLite has one writer anyway
        # Every change waits for this lock, so the server must end a holder that has frozen.
        give_up = func.set_config("idle_in_transaction_session_timeout", MAX_PAUSE, True)
        connection.execute(select(give_up, func.pg_advisory_xact_lock(ADVISORY_LOCK)))


def append_event(connection: Connection, action: str, caller: Caller, **details: object) -> None:
    """Append an event, in the transaction of the change. `details` hold no applicant's data."""
    if caller.key_to_record:
        details["key_name"] = caller.key_to_record
    lock_chain(connection)
    latest = select(audit_events.c.id, audit_events.c.hash).order_by(audit_events.c.id.desc())
    number, head = connection.execute(latest.limit(1)).first() or (0, FIRST_HEAD)
    event = {
        "id": number + 1,
        "created_at": event_time(now()),
        "created_by": caller.name,
        "action": action,
        "details": details,
    }
    connection.execute(insert(audit_events), event | {"hash": event_hash(head, event)})


def event_time(moment: datetime) -> str:
    """As an event stores it. Such texts sort in the order of time."""
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return in_utc.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def event_hash(head: str, event: Mapping[Any, Any]) -> str:
    fields = [event[name] for name in ("id", "created_at", "created_by", "action", "details")]
    text = json.dumps([head, *fields], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
