"""cssvm models."""

import json
from functools import partial
from typing import Annotated

import typer

from service.cli.backtest import backtest
from service.cli.challenger import challenger
from service.cli.common import (
    Accept,
    AcceptWarnings,
    NameArgument,
    Reason,
    VersionArgument,
    as_command_line,
    as_key_holder,
    connect,
    figure,
    utf8_output,
    warn,
)
from service.cli.monitoring import alerts, withdraw_outcome
from service.cli.points import show_points
from service.cli.privacy import retire
from service.cli.revise import revise
from service.console.report import validation_report
from service.core.callers import Scope
from service.models import approval, versions
from service.models.blockers import blocked_versions
from service.models.exports.export import ExportFormat, export_scorecard
from service.models.registry import Registry
from service.models.schemas import ActivationRequest
from service.platform.db.paging import every

app = typer.Typer(
    help="List, revise, compare and export versions, and choose those that decide.",
    no_args_is_help=True,
)


@app.command("list")
def list_models() -> None:
    """Show every version with its savings."""
    with connect().read() as connection:
        for model in every(partial(versions.list_models, connection)):
            blocked = blocked_versions(connection, model.name)
            for each in model.versions:
                savings = figure(each.metrics["savings"])
                state = "\tlive" if each.version == model.active_version else ""
                if model.challenger and model.challenger.version == each.version:
                    state = f"\tchallenger {model.challenger.share:g}"
                if codes := blocked.get(each.version):
                    state += f"\tblocked by {', '.join(codes)}"
                if each.retired:
                    state = "\tretired"
                if each.erased_rows:
                    state += f"\t{each.erased_rows:,} of its loans erased"
                created = f"{each.created_at:%Y-%m-%d}"
                typer.echo(f"{model.name}\t{each.version}\t{created}\tsavings {savings}{state}")


@app.command()
def activate(
    name: NameArgument,
    version: VersionArgument,
    reason: Reason = None,
    accept_warnings: AcceptWarnings = False,
    accept: Accept = None,
) -> None:
    """Make a version live. To roll back, activate an earlier one."""
    request = ActivationRequest(reason=reason, accept_warnings=accept_warnings, accept=accept or [])
    context = as_key_holder(connect(), Scope.APPROVE)
    with context.database.write() as connection:
        activation = approval.activate(context, connection, name, version, request)
    typer.echo(f"Version {version} of {name} is live.")
    warn(activation.notices)


for command in (revise, backtest, challenger, retire, alerts, withdraw_outcome):
    app.command()(command)


@app.command()
def report(name: NameArgument, version: VersionArgument) -> None:
    """Write a version's validation report, one HTML file."""
    utf8_output().write(validation_report(as_command_line(connect()), name, version))


@app.command()
def export(
    name: NameArgument,
    version: VersionArgument,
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
