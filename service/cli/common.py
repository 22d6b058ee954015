"""What the commands share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

import typer

from service.database import Database
from service.fields import checked_name
from service.migrate import open_database
from service.paging import Item, Page, Paging
from service.settings import Settings


def connect() -> Database:
    return open_database(Settings().database_url)


def valid_name(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def every(fetch: Callable[[Paging], Page[Item]]) -> Iterator[Item]:
    cursor: str | None = "0"
    while cursor:
        page = fetch(Paging(cursor=cursor))
        yield from page.items
        cursor = page.next


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


NameArgument = Annotated[str, typer.Argument(callback=valid_name)]
DatasetName = Annotated[str, typer.Option(help="The data set's name.", callback=valid_name)]
ModelName = Annotated[str, typer.Option(help="The model's name.", callback=valid_name)]
