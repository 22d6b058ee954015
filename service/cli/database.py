"""cssvm migrate, backup and vacuum."""

from pathlib import Path

import typer

from service.core.errors import InvalidInput
from service.platform import migrate as migrations
from service.platform.db import vacuum as vacuuming
from service.platform.db.backups import back_up
from service.platform.db.engine import Database
from service.settings import Settings


def migrate() -> None:
    """Bring the database's schema up to this release."""
    migrations.migrate(Database(Settings().database_url))
    typer.echo("The schema is up to date.", err=True)


def backup(file: Path) -> None:
    """Copy an SQLite database to a new file, also while the service runs."""
    back_up(Database(Settings().database_url), file)
    typer.echo(f"Wrote {file}.", err=True)


def vacuum() -> None:
    """Rewrite an SQLite file, so that nothing erased is left in it. Changes wait meanwhile."""
    if not (database := Database(Settings().database_url)).is_sqlite:
        raise InvalidInput("This is only for SQLite. On PostgreSQL, run VACUUM FULL.")
    database.check_exists()
    vacuuming.vacuum(database)
    typer.echo("The file was rewritten.", err=True)
