"""The SQLite library that we use, and who may read its files."""

import stat
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from service.core.errors import Unavailable

try:
    from pysqlite3 import dbapi2 as driver
except ImportError:  # it has no wheel for this platform
    from sqlite3 import dbapi2 as driver

OLDEST_SQLITE = (3, 35)  # the first with RETURNING
# The WAL-reset bug is fixed in the last of these, and was backported to the two others.
WAL_RESET_FIXES = ((3, 44, 6), (3, 50, 7), (3, 51, 3))
OWNER_ONLY = 0o600


def check_sqlite_version() -> None:
    if driver.sqlite_version_info < OLDEST_SQLITE:
        raise Unavailable(
            f"This Python has SQLite {driver.sqlite_version}, but cssvm needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Use a Python with a newer SQLite, "
            "or set CSSVM_DATABASE_URL to a PostgreSQL database."
        )


def has_wal_reset_bug(version: tuple[int, ...]) -> bool:
    """With it, a checkpoint that starts while another connection commits can lose that commit."""
    has_backport = any(version[:2] == fix[:2] and version >= fix for fix in WAL_RESET_FIXES)
    return not has_backport and version < WAL_RESET_FIXES[-1]


def make_private(file: Path) -> None:
    """Create the database for its owner alone, or close an existing one to other users.

    SQLite gives new WAL files the database's mode.
    """
    # Never open an existing file: closing it would drop this process's SQLite locks.
    with suppress(FileExistsError):
        file.touch(OWNER_ONLY, exist_ok=False)
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):  # it may be absent, or another user's
            _close_to_others(Path(f"{file}{suffix}"))


def lock_beside(file: Path, suffix: str) -> FileLock:
    """With the database's mode, so that all who share that can take the lock."""
    lock_file = Path(f"{file}{suffix}")
    mode = stat.S_IMODE(file.stat().st_mode)
    with suppress(OSError):  # it may be absent, or another user's
        lock_file.chmod(mode)
    return FileLock(lock_file, mode=mode)


def _close_to_others(file: Path) -> None:
    mode = file.stat().st_mode
    if not mode & stat.S_IRWXO:
        return
    is_shared_with_group = mode & stat.S_IWGRP
    file.chmod(0o660 if is_shared_with_group else OWNER_ONLY)
