"""Telling whether an import is still being worked on, even if the database cannot be written to.

Its process holds a lock, which ends with the process. On SQLite, that is a file's lock.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection, func, select, text

from service.platform.db.engine import Database
from service.platform.db.sqlite_files import lock_beside

LOCK_CLASS = int.from_bytes(b"imp")
IS_HELD = text(
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = :kind AND objid = :id"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@contextmanager
def working_on(database: Database, import_id: int) -> Iterator[None]:
    if database.is_sqlite:
        with ExitStack() as stack:
            lock = _lock(database.url.database, import_id)
            stack.callback(Path(lock.lock_file).unlink, missing_ok=True)
            with suppress(OSError):  # on a full disk, the import then fails with the usual error
                stack.enter_context(lock)
            yield
        return
    with database.read() as connection:
        connection.execute(select(func.pg_advisory_lock(LOCK_CLASS, import_id)))
        connection.commit()
        try:
            yield
        finally:
            connection.invalidate()  # ends the lock without needing the server to answer


def is_worked_on(connection: Connection, import_id: int) -> bool:
    if connection.dialect.name == "postgresql":
        return bool(connection.scalar(IS_HELD, {"kind": LOCK_CLASS, "id": import_id}))
    lock = _lock(connection.engine.url.database, import_id)
    if not Path(lock.lock_file).exists():
        return False
    with suppress(Timeout), lock.acquire(blocking=False):
        return False
    return True


def _lock(database_file: str | None, import_id: int) -> FileLock:
    return lock_beside(Path(database_file or ""), f".import-{import_id}.lock")
