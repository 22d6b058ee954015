"""cssvm models cutoffs, report and export, which write out one version."""

import json
from typing import Annotated

import typer

from service.cli.common import (
    NameArgument,
    VersionArgument,
    as_command_line,
    connect,
    utf8_output,
)
from service.cli.figures import (
    show_cutoffs,
    show_points,
)
from service.console.report import validation_report
from service.models import versions
from service.models.exports.export import DIALECT_HELP, ExportFormat, SqlDialect, export_scorecard
from service.models.registry import Registry


def cutoffs(name: NameArgument, version: VersionArgument) -> None:
    with connect().read() as connection:
        show_cutoffs(versions.get_version(connection, name, version))


def report(name: NameArgument, version: VersionArgument) -> None:
    utf8_output().write(validation_report(as_command_line(connect()), name, version))


def export(
    name: NameArgument,
    version: VersionArgument,
    form: Annotated[
        ExportFormat | None, typer.Option("--format", help="Left out, a table to read.")
    ] = None,
    dialect: Annotated[SqlDialect | None, typer.Option(help=DIALECT_HELP)] = None,
) -> None:
    database = connect()
    text = export_scorecard(database, Registry(database), name, version, form or "json", dialect)
    if form:
        utf8_output().write(text)
    else:
        show_points(json.loads(text))
