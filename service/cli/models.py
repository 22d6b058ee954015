"""cssvm models."""

import json
from functools import partial
from typing import Annotated

import typer

from service.access.keys import COMMAND_LINE
from service.cli.common import NameArgument, connect, figure, utf8_output
from service.cli.points import show_points
from service.console.report import validation_report
from service.db.paging import every
from service.models import versions
from service.models.registry import Registry
from service.models.schemas import ActivationRequest
from service.scorecards.export import ExportFormat, export_scorecard

app = typer.Typer(
    help="List versions, report on or export one, and make one live.", no_args_is_help=True
)

Number = Annotated[int, typer.Argument(min=1)]


@app.command("list")
def list_models() -> None:
    """Show every version with its savings."""
    with connect().read() as connection:
        for model in every(partial(versions.list_models, connection)):
            for each in model.versions:
                savings = figure(each.metrics["savings"])
                state = "\tlive" if each.version == model.active_version else ""
                created = f"{each.created_at:%Y-%m-%d}"
                typer.echo(f"{model.name}\t{each.version}\t{created}\tsavings {savings}{state}")


@app.command()
def activate(
    name: NameArgument,
    version: Number,
    reason: Annotated[str | None, typer.Option(help="Kept in the model's history.")] = None,
) -> None:
    """Make a version live. To roll back, activate an earlier one."""
    request = ActivationRequest(reason=reason)
    with connect().write() as connection:
        versions.activate(connection, name, version, COMMAND_LINE.name, request.reason)
    typer.echo(f"Version {version} of {name} is live.")


@app.command()
def report(name: NameArgument, version: Number) -> None:
    """Write a version's validation report, one HTML file."""
    utf8_output().write(validation_report(connect(), name, version))


@app.command()
def export(
    name: NameArgument,
    version: Number,
    form: Annotated[
        ExportFormat | None, typer.Option("--format", help="Left out, a table to read.")
    ] = None,
) -> None:
    """Write a scorecard's table of points, or a program that computes them."""
    database = connect()
    text = export_scorecard(database, Registry(database), name, version, form or "json")
    if form:
        utf8_output().write(text)
    else:
        show_points(json.loads(text))
