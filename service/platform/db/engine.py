"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from filelock import Timeout
from sqlalchemy import URL, Connection, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext

from service.core.errors import InvalidInput, Unavailable
from service.platform.db import sqlite_files
from service.settings import DATABASE_SECONDS

# What a database that is down, full, locked or overloaded raises.
OUTAGE_ERRORS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
# Outages that psycopg reports as internal errors.
OUTAGE_SQLSTATES = (
    "25006",  # read-only, as a server is after a failover, and some hosted ones when full
    "25P03",  # the server ended a transaction that paused too long, as with the audit lock
)
SQLITE_DRIVERS = ("sqlite", "sqlite+pysqlite")
POSTGRESQL_DRIVERS = ("postgresql", "postgresql+psycopg")
LOCK_POLL_SECONDS = 0.002
BUSY = "Other writers held the database for too long."
POSTGRESQL_SESSION = {
    # Until a new import has statistics, the planner would compile even short lookups. That takes
    # 20 times as long as running them.
    "jit": "off",
    "timezone": "UTC",
    "datestyle": "ISO",
    # Audit digests hash floats as they are read back. At 0, the server would round them.
    "extra_float_digits": "3",
    "default_transaction_isolation": "read committed",
}

logger = logging.getLogger(__name__)


class Database:
    def __init__(self, url: str, wait_seconds: int = DATABASE_SECONDS) -> None:
        self.wait_seconds = wait_seconds
        self.url = _parse_url(url)
        self.is_sqlite = self.url.drivername in SQLITE_DRIVERS
        if self.is_sqlite:
            sqlite_files.check_sqlite_version()
        connect_args = (
            {"timeout": wait_seconds} if self.is_sqlite else _libpq_options(self.url, wait_seconds)
        )
        self.engine = create_engine(
            self.url,
            module=sqlite_files.driver if self.is_sqlite else None,
            pool_size=10,
            pool_timeout=wait_seconds,
            pool_pre_ping=not self.is_sqlite,
            connect_args=connect_args,
            hide_parameters=True,  # errors reach the logs, and applicants' data must not
        )
        # SQLite waits for its lock by sleeping and retrying, so a writer could starve without this.
        self._write_lock = threading.Lock()
        self._has_wal_reset_bug = sqlite_files.has_wal_reset_bug(
            sqlite_files.driver.sqlite_version_info
        )
        configure = (
            _configure_sqlite if self.is_sqlite else partial(_configure_postgresql, wait_seconds)
        )
        event.listen(self.engine, "connect", configure)
        event.listen(self.engine, "handle_error", _raise_as_outage)

    @property
    def file(self) -> Path:
        """SQLite's."""
        return Path(self.url.database or "").absolute()

    def check_exists(self) -> None:
        """Connecting would create a missing SQLite file."""
        if self.is_sqlite and not self.file.exists():
            raise InvalidInput(f"There is no database at {self.file}; check CSSVM_DATABASE_URL.")

    def read(self) -> Connection:
        return self.engine.connect()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For reading, with every query seeing the same moment."""
        with self.engine.connect() as connection:
            repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else repeatable)
            yield connection

    @contextmanager
    def write(self, kept: Connection | None = None) -> Iterator[Connection]:
        """A transaction that is committed, durably, by the end of the block.

        It takes a connection from the pool, unless the caller has `kept` one.
        """
        lock = self.sqlite_write_lock() if self.is_sqlite else nullcontext()
        with lock, nullcontext(kept) if kept else self.read() as connection, connection.begin():
            if self.is_sqlite:
                # A transaction that began as a reader could not wait for the write lock.
                run_sql(connection, "BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def sqlite_write_lock(self) -> Iterator[None]:
        """Hold it for every commit and checkpoint.

        Where SQLite has the WAL-reset bug, it also keeps other processes out. A commit and a
        checkpoint then never overlap.
        """
        if not self._write_lock.acquire(timeout=self.wait_seconds):
            raise exc.TimeoutError(BUSY)
        try:
            with self._lock_against_other_processes():
                yield
        finally:
            self._write_lock.release()

    def _lock_against_other_processes(self) -> AbstractContextManager[object]:
        if not self._has_wal_reset_bug:
            return nullcontext()
        file_lock = sqlite_files.lock_beside(self.file, ".write.lock")
        try:
            return file_lock.acquire(self.wait_seconds, LOCK_POLL_SECONDS)
        except Timeout:
            raise exc.TimeoutError(BUSY) from None

    def close(self) -> None:
        self.engine.dispose()


def outage(error: Exception) -> Unavailable:
    """Log one of the OUTAGE_ERRORS, and return what to tell the user."""
    logger.warning("The database is unavailable", exc_info=error)
    return Unavailable("The database is unavailable, full or busy; try again shortly.")


def run_sql(connection: Connection, sql: str, values: Sequence[object] = ()) -> Sequence[Any]:
    """The rows of a statement that has a `?` for each value, and no other `?` or `%`.

    It is for the statements of a decision. On SQLite it skips SQLAlchemy, which would take longer
    than they do.
    """
    if connection.dialect.name == "postgresql":
        return connection.exec_driver_sql(sql.replace("?", "%s"), tuple(values)).all()
    try:
        return connection.connection.cursor().execute(sql, values).fetchall()
    except sqlite_files.driver.Error as error:
        raise exc.DBAPIError.instance(sql, None, error, sqlite_files.driver.Error) from None


def prefer_indexes(connection: Connection) -> None:
    """For the rest of the transaction, which looks up lists of ids.

    Without statistics, as after a restore, PostgreSQL would read the whole table for each list.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL enable_seqscan = off")


def insert_if_new(connection: Connection, table: Table, **values: object) -> int | None:
    """Insert a row and return its id, or None if a unique column already holds its value."""
    insert = sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
    statement = insert(table).values(values).on_conflict_do_nothing().returning(table.c.id)
    return connection.scalar(statement)


def _parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise InvalidInput("CSSVM_DATABASE_URL is not a SQLAlchemy URL.") from None
    if url.drivername == "postgres":  # libpq takes both names, and hosts hand out either
        url = url.set(drivername="postgresql")
    is_file = url.drivername in SQLITE_DRIVERS and url.database not in (None, "", ":memory:")
    if not (is_file or url.drivername in POSTGRESQL_DRIVERS):
        raise InvalidInput(
            "CSSVM_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
        )
    return url


def _libpq_options(url: URL, wait_seconds: int) -> dict[str, object]:
    """These override the URL's, so they leave out the timeouts that it sets."""
    # A server that vanishes without closing its connections is given up within the same time.
    timeouts = {
        "connect_timeout": wait_seconds,
        "tcp_user_timeout": 1000 * wait_seconds,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
    }
    defaults = {name: value for name, value in timeouts.items() if name not in url.query}
    # Other encodings cannot carry every name, and under SQL_ASCII psycopg returns bytes for text.
    return {**defaults, "client_encoding": "UTF8"}


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `write` begins transactions itself
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")  # some builds leave deleted bytes in the file
    # On macOS a plain fsync leaves the commit in the drive's cache. Other systems ignore this.
    connection.execute("PRAGMA fullfsync = ON")


def _configure_postgresql(wait_seconds: int, connection: Any, _: object) -> None:
    for setting, value in POSTGRESQL_SESSION.items():
        connection.execute(f"SET {setting} = '{value}'")
    # Without this, requests that wait for a stalled lock would take up every connection. It is
    # shorter than the wait for a connection, so that one is free again in time.
    lock_milliseconds = 1000 * wait_seconds * 2 // 3
    connection.execute(f"SET lock_timeout = {lock_milliseconds}")
    # A commit must be on disk when it returns, whatever the server's default.
    if connection.execute("SHOW synchronous_commit").fetchone()[0] == "off":
        connection.execute("SET synchronous_commit = on")
    connection.commit()


def _raise_as_outage(context: ExceptionContext) -> None:
    if getattr(context.original_exception, "sqlstate", None) in OUTAGE_SQLSTATES:
        context.is_disconnect = True  # the next connection may fare better
        raise exc.OperationalError(None, None, context.original_exception)
