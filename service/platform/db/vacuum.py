"""Removing what was erased from SQLite's files."""

import subprocess
import sys
import time

from service.core.errors import Unavailable
from service.platform.db.engine import Database

# Waiting for readers keeps writers out, so each try is short.
TRY_MILLISECONDS = 100
GIVE_UP_SECONDS = 120
# Rewriting a file of this size keeps decisions waiting for a few seconds.
LARGE_BYTES = 250 * 2**20
# It leaves the checkpoint to us, and so cannot meet the WAL-reset bug.
REWRITE = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=int(sys.argv[2]))
database.executescript("PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = FULL; VACUUM")
"""
OLD_BYTES = "The records are changed, but SQLite's file keeps their old bytes"
REPEAT = "Run `cssvm vacuum` later."


def vacuum(database: Database) -> None:
    """Rewrite the file, and empty its write-ahead log. On PostgreSQL, that is the operator's task.

    `secure_delete` is not enough: when SQLite moves rows between pages, it leaves copies behind.
    """
    if database.is_sqlite:
        with database.sqlite_write_lock():
            _rewrite(database)
        empty_log(database)


def is_large_file(database: Database) -> bool:
    return database.is_sqlite and database.file.stat().st_size > LARGE_BYTES


def empty_log(database: Database) -> None:
    """Checkpoint and truncate the write-ahead log (WAL)."""
    with database.read() as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {TRY_MILLISECONDS}")
        connection.detach()  # so that nobody else gets it with that timeout
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while True:
            with database.sqlite_write_lock():
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if not is_busy:
                return
            if time.monotonic() > deadline:
                raise Unavailable(f"{OLD_BYTES}, since a long reader holds them. {REPEAT}")
            time.sleep(2 * TRY_MILLISECONDS / 1000)


def _rewrite(database: Database) -> None:
    """With Python's own SQLite, since pysqlite3 would build the new file in memory.

    Two copies of SQLite in one process would drop each other's locks, so it gets another process.
    """
    command = [sys.executable, "-I", "-c", REWRITE, str(database.file), str(database.wait_seconds)]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        cause = ended.stderr.strip().rpartition(": ")[2] or "it was stopped"
        raise Unavailable(f"{OLD_BYTES}, since rewriting it failed: {cause}. {REPEAT}")
