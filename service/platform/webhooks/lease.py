"""The lease on the outbox's cursor, by which only one process sends at a time.

Each step is a short transaction of its own, so nothing is locked while a receiver answers.
"""

from datetime import timedelta

from sqlalchemy import Row, Update, update

from service.core.fields import new_id
from service.platform.db.engine import Database
from service.platform.db.tables import now, webhook_cursor
from service.platform.webhooks.outbox import NO_FAILURE, NO_LEASE, is_leased

# Short, since events wait this long for a sender that was killed. A slow post keeps renewing it.
LEASE = timedelta(seconds=5)
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 60


class LeaseLost(Exception):
    """Another process has taken the lease, or an operator has moved the cursor."""


def is_free(cursor: Row) -> bool:
    """Whether no process is sending, and any backoff is over."""
    is_backing_off = cursor.retry_at is not None and cursor.retry_at > now()
    return not (is_leased(cursor) or is_backing_off)


def backoff(attempts: int) -> timedelta:
    """The wait after this many failures of one event."""
    doublings = min(attempts - 1, 30)  # a receiver may be down for long enough to overflow a float
    return timedelta(seconds=min(FIRST_BACKOFF_SECONDS * 2**doublings, LONGEST_BACKOFF_SECONDS))


class Lease:
    def __init__(self, database: Database, cursor: Row) -> None:
        """Take the lease, if the cursor is still as it was read. Otherwise raise LeaseLost."""
        self._database = database
        self._holder = new_id()
        self._attempts = cursor.attempts
        unchanged = update(webhook_cursor).filter_by(
            sent_through=cursor.sent_through,
            attempts=cursor.attempts,
            lease_ends_at=cursor.lease_ends_at,
        )
        self._execute(unchanged.values(leased_by=self._holder, lease_ends_at=now() + LEASE))

    def renew(self) -> None:
        self._update(lease_ends_at=now() + LEASE)

    def release(self) -> None:
        self._update(**NO_LEASE)

    def record_delivery(self, event_id: int) -> None:
        self._attempts = 0
        self._update(sent_through=event_id, lease_ends_at=now() + LEASE, **NO_FAILURE)

    def record_failure(self, cause: str) -> None:
        """This also releases the lease. The backoff holds for every process."""
        self._attempts += 1
        self._update(
            failures=webhook_cursor.c.failures + 1,
            attempts=self._attempts,
            last_failure=cause,
            retry_at=now() + backoff(self._attempts),
            **NO_LEASE,
        )

    def _update(self, **values: object) -> None:
        self._execute(update(webhook_cursor).filter_by(leased_by=self._holder).values(values))

    def _execute(self, change: Update) -> None:
        with self._database.write() as connection:
            if not connection.execute(change).rowcount:
                raise LeaseLost
