"""Sealing decisions into the audit log in batches, so that deciding never waits for the log."""

import time

from sqlalchemy import BigInteger, Connection, exc, func, literal, select, text

from service.core.callers import BACKGROUND
from service.platform.audit.chain import append_event, lock_chain
from service.platform.audit.row_digests import Span, digest_rows, store_digests
from service.platform.db.engine import Database
from service.platform.db.tables import audit_events, decisions

DECISIONS_PER_SEAL = 10_000
WRITERS_SECONDS = 15
WRITERS = text(
    "SELECT virtualtransaction FROM pg_locks"
    " WHERE relation = 'decisions'::regclass AND mode = 'RowExclusiveLock'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


def seal(database: Database) -> None:
    """Seal every decision that was committed before the call. Any number of processes may."""
    with database.read() as connection:
        if newest_decision(connection) <= sealed_through(connection):
            return
        newest = newest_settled(connection)
    while _seal_next(database, newest):
        pass


def newest_decision(connection: Connection) -> int:
    return connection.scalar(select(func.max(decisions.c.id))) or 0


def newest_settled(connection: Connection) -> int:
    """The id of the newest decision, once no decision with a lower id can still be committed."""
    newest = newest_decision(connection)
    if connection.dialect.name == "postgresql":
        _wait_for_writers(connection)
    return newest


def sealed_through(connection: Connection) -> int:
    seals = select(audit_events.c.details).where(audit_events.c.action == "decisions.sealed")
    details = connection.scalar(seals.order_by(audit_events.c.id.desc()).limit(1))
    return details["covers"][0]["last"] if details else 0


def _wait_for_writers(connection: Connection) -> None:
    """PostgreSQL commits out of order, so a writer under way may still hold a lower id."""
    writers = set(connection.scalars(WRITERS))
    deadline = time.monotonic() + WRITERS_SECONDS
    while writers:
        if time.monotonic() > deadline:
            raise exc.TimeoutError("A transaction that stores decisions has stalled.")
        time.sleep(0.01)
        writers &= set(connection.scalars(WRITERS))


def _seal_next(database: Database, newest: int) -> bool:
    """Seal one batch. False if nothing was left up to `newest`. No lock is held while hashing."""
    with database.read() as connection:
        done = sealed_through(connection)
        if done >= newest:
            return False
        later = select(decisions.c.id).where(decisions.c.id > literal(done, BigInteger))
        end_of_batch = connection.scalar(
            later.order_by("id").offset(DECISIONS_PER_SEAL - 1).limit(1)
        )
        last = min(end_of_batch or newest, newest)
        digests = digest_rows(connection, Span("decisions", done + 1, last))
    with database.write() as connection:
        lock_chain(connection)
        if sealed_through(connection) == done:  # or another process has sealed them meanwhile
            covers = [store_digests(connection, digests)]
            append_event(connection, "decisions.sealed", BACKGROUND, covers=covers)
    return True
