"""Removing what was erased from SQLite's files."""

import time
from pathlib import Path

from service.db.engine import Database
from service.domain.errors import Unavailable

# Waiting for readers keeps writers out, so each try is short.
TRY_MILLISECONDS, GIVE_UP_SECONDS = 100, 120
# Rewriting a file of this size keeps decisions waiting for a few seconds.
LARGE_BYTES = 250 * 2**20


def vacuum(database: Database) -> None:
    """Rewrite the file, and empty its write-ahead log. On PostgreSQL, that is the operator's task.

    `secure_delete` is not enough: when SQLite moves rows between pages, it leaves copies behind.
    """
    if database.is_sqlite:
        with database.read() as connection:
            connection.exec_driver_sql("VACUUM")
        empty_log(database)


def is_large_file(database: Database) -> bool:
    return database.is_sqlite and Path(str(database.url.database)).stat().st_size > LARGE_BYTES


def empty_log(database: Database) -> None:
    with database.read() as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {TRY_MILLISECONDS}")
        connection.detach()  # so that nobody else gets it with that timeout
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            if time.monotonic() > deadline:
                raise Unavailable(
                    "The records are changed, but a long reader keeps their old bytes in SQLite's "
                    "files. Repeat this when it has ended."
                )
            time.sleep(2 * TRY_MILLISECONDS / 1000)
