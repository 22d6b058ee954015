"""cssvm migrate and backup."""

from pathlib import Path

import typer

from service.db import migrate as migrations
from service.db.engine import Database
from service.operations.backups import back_up
from service.settings import Settings


def migrate() -> None:
    """Bring the database's schema up to this release."""
    migrations.migrate(Database(Settings().database_url))
    typer.echo("The schema is up to date.", err=True)


def backup(file: Path) -> None:
    """Copy an SQLite database to a new file, also while the service runs."""
    back_up(Database(Settings().database_url), file)
    typer.echo(f"Wrote {file}.", err=True)
