"""cssvm models."""

from functools import partial
from typing import Annotated

import typer

from service.access.keys import COMMAND_LINE
from service.cli.common import NameArgument, connect, figure, utf8_output
from service.console.report import validation_report
from service.db.paging import every
from service.models import versions
from service.models.schemas import ActivationRequest

app = typer.Typer(help="List versions, report on one, and make one live.", no_args_is_help=True)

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
