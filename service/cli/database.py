"""cssvm migrate, backup, vacuum and audit, which look after the database."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.common import as_command_line, connect_existing, connect_without_migrating
from service.core.errors import InvalidInput, NotFound
from service.platform import migrate as migrations
from service.platform.audit import verification
from service.platform.db import vacuum as vacuuming
from service.platform.db.backups import back_up


def migrate() -> None:
    migrations.migrate(connect_without_migrating())
    typer.echo("The schema is up to date.", err=True)


def backup(file: Path) -> None:
    back_up(connect_without_migrating(), file)
    typer.echo(f"Wrote {file}.", err=True)


def vacuum() -> None:
    database = connect_without_migrating()
    if not database.is_sqlite:
        raise InvalidInput("This is only for SQLite. On PostgreSQL, run VACUUM FULL.")
    database.check_exists()
    vacuuming.vacuum(database)
    typer.echo("The file was rewritten.", err=True)


def verify(
    head: Annotated[str | None, typer.Option(help="An earlier head, kept elsewhere.")] = None,
) -> None:
    result = verification.verify(as_command_line(connect_existing()), head)
    for problem in result.problems:
        place = f"Event {problem.event}: " if problem.event else ""
        typer.echo(place + problem.message, err=True)
    if not result.valid:
        raise typer.Exit(1)
    if not result.events:  # its head would pass against any log
        raise NotFound("The audit log is empty; check CSSVM_DATABASE_URL.")
    counts = f"{result.events:,} events and {result.sealed_decisions:,} sealed decisions"
    typer.echo(f"The log is valid: {counts}.", err=True)
    typer.echo(result.head)
