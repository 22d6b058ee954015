"""Copying an SQLite database while it is in use."""

from pathlib import Path

from service.core.errors import Conflict, InvalidInput
from service.platform.db.engine import Database


def back_up(database: Database, file: Path) -> None:
    """The copy is one consistent moment, in the schema that the database has."""
    if not database.is_sqlite:
        raise InvalidInput("This command copies SQLite. Back up PostgreSQL with `pg_dump -Fc`.")
    database.check_exists()
    try:
        file.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        raise Conflict(f"{file} exists already; name a new file.") from None
    try:
        with database.read() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(file.resolve()),))
    except BaseException:
        file.unlink()  # half a backup would pass for one
        raise
