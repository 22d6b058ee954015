"""What the commands share."""

import io
import sys
from collections.abc import Iterable
from typing import Annotated, TextIO

import typer

from service.db.engine import Database
from service.db.migrate import open_database
from service.domain.fields import checked_name
from service.settings import Settings


def connect() -> Database:
    return open_database(Settings().database_url)


def valid_name(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def utf8_output() -> TextIO:
    """Standard output for CSV, which must not depend on the locale and has its own line ends."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return sys.stdout


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


NameArgument = Annotated[str, typer.Argument(callback=valid_name)]
DatasetName = Annotated[str, typer.Option(help="The data set's name.", callback=valid_name)]
ModelName = Annotated[str, typer.Option(help="The model's name.", callback=valid_name)]
