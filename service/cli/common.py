"""What the commands share."""

from collections.abc import Iterable
from typing import Annotated

import typer

from service.database import Database
from service.fields import checked_name
from service.migrate import open_database
from service.settings import Settings


def connect() -> Database:
    return open_database(Settings().database_url)


def valid_name(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


DatasetName = Annotated[str, typer.Option(help="The data set's name.", callback=valid_name)]
ModelName = Annotated[str, typer.Option(help="The model's name.", callback=valid_name)]
