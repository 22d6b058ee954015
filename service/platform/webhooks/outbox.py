"""The audit log as an outbox: a cursor into it, and the events that wait after the cursor.

An event gets its id under the log's lock, which is held until the commit. So even on PostgreSQL
ids are committed in their order, and none can appear behind the cursor.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, Row, delete, func, select, update

from service.core.errors import Conflict
from service.platform.audit.chain import append_event
from service.platform.audit.events import get_event
from service.platform.audit.schemas import Event
from service.platform.context import Context
from service.platform.db.engine import Database, insert_if_new
from service.platform.db.tables import audit_events, now, webhook_cursor
from service.platform.webhooks.messages import TYPES

# An event that has waited longer is worth a notice, even if no post has failed.
LATE = timedelta(minutes=1)
NO_LEASE = {"leased_by": None, "lease_ends_at": None}
NO_FAILURE = {"attempts": 0, "last_failure": None, "retry_at": None}


class Backlog(NamedTuple):
    waiting: int = 0
    oldest: Event | None = None
    # The failed posts of all events so far.
    failures: int = 0
    # Why the oldest event's last post failed.
    last_failure: str | None = None
    is_being_sent: bool = False

    @property
    def age(self) -> timedelta:
        """Of the oldest event."""
        if self.oldest is None or self.oldest.damaged:
            return timedelta(0)
        return now() - datetime.fromisoformat(self.oldest.created_at)

    @property
    def problem(self) -> str | None:
        """Why events are late, if they are."""
        if self.last_failure or self.age <= LATE:
            return self.last_failure
        if self.is_being_sent:
            return "They are being sent now."
        return "No server is sending them. Does one run with CSSVM_WEBHOOK_URL?"


def begin_events(database: Database) -> None:
    """Put the cursor at the end of the log, unless there is one. Earlier events are never sent."""
    with database.read() as connection:
        if read_cursor(connection):
            return
    with database.write() as connection:
        _add_cursor(connection)


def read_cursor(connection: Connection) -> Row | None:
    return connection.execute(select(webhook_cursor)).first()


def count_waiting(connection: Connection, sent_through: int) -> tuple[int, int | None]:
    """How many events wait, and the id of the oldest."""
    # Asked for the oldest alone, the planner may read every seal since the cursor.
    query = select(func.count(), func.min(audit_events.c.id))
    query = query.where(audit_events.c.action.in_(TYPES), audit_events.c.id > sent_through)
    count, oldest = connection.execute(query).one()
    return count, oldest


def next_waiting(connection: Connection, sent_through: int, limit: int) -> list[int]:
    """The ids of the oldest events that wait."""
    query = select(audit_events.c.id).order_by(audit_events.c.id).limit(limit)
    query = query.where(audit_events.c.action.in_(TYPES), audit_events.c.id > sent_through)
    return list(connection.scalars(query))


def read_backlog(connection: Connection) -> Backlog | None:
    """None if no process has had a webhook's URL."""
    cursor = read_cursor(connection)
    if cursor is None:
        return None
    waiting, oldest_id = count_waiting(connection, cursor.sent_through)
    oldest = get_event(connection, oldest_id) if oldest_id else None
    return Backlog(waiting, oldest, cursor.failures, cursor.last_failure, is_leased(cursor))


def is_leased(cursor: Row) -> bool:
    return cursor.lease_ends_at is not None and cursor.lease_ends_at > now()


def skip_event(context: Context, event_id: int) -> None:
    """Give up on the oldest waiting event. It must be named, in case it was just delivered."""
    with context.database.write() as connection:
        cursor = connection.execute(select(webhook_cursor).with_for_update()).first()
        if cursor is None or next_waiting(connection, cursor.sent_through, 1) != [event_id]:
            raise Conflict(
                f"Event {event_id} is not the oldest that waits; see `cssvm events status`."
            )
        past_it = update(webhook_cursor).values(sent_through=event_id, **NO_LEASE, **NO_FAILURE)
        connection.execute(past_it)
        append_event(connection, "events.skipped", context.caller, event=event_id)


def reset_events(context: Context) -> int:
    """Give up on all waiting events, and count them. Events begin anew wherever a URL is set."""
    with context.database.write() as connection:
        removal = delete(webhook_cursor).returning(webhook_cursor.c.sent_through)
        sent_through = connection.scalar(removal)
        if sent_through is None:
            return 0
        dropped, _ = count_waiting(connection, sent_through)
        append_event(connection, "events.reset", context.caller, dropped=dropped)
        if context.settings.webhook_url:
            _add_cursor(connection)
    return dropped


def _add_cursor(connection: Connection) -> None:
    newest = connection.scalar(select(func.max(audit_events.c.id))) or 0
    insert_if_new(connection, webhook_cursor, id=1, sent_through=newest)
