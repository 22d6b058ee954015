"""cssvm audit."""

from typing import Annotated

import typer

from service.cli.common import as_command_line, connect_existing
from service.core.errors import NotFound
from service.platform.audit import verification

app = typer.Typer(help="Check the audit log.", no_args_is_help=True)


@app.command()
def verify(
    head: Annotated[str | None, typer.Option(help="An earlier head, kept elsewhere.")] = None,
) -> None:
    """Check the log and the rows that it covers. Prints the new head, or fails."""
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
