"""Lists, a page at a time."""

import operator
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import BigInteger, ColumnElement, Connection, RowMapping, Select, literal

from service.core.errors import Fault, InvalidInput
from service.core.fields import Strict

MAX_PAGE_SIZE = 1000

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")
    damaged: list[str] = Field(
        [], exclude_if=operator.not_, description="The ids of any rows that cannot be read."
    )


class Paging(Strict):
    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE)
    cursor: str | None = Field(None, description="`next` from the page before.")

    def position(self) -> int:
        """The number that the cursor holds, or 0 at the start."""
        cursor = self.cursor or "0"
        if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 18):
            fault = Fault(None, "cursor", "is not a cursor of this list")
            raise InvalidInput("Pass `next` from the page before as the cursor.", [fault])
        return int(cursor)


def page_of(
    connection: Connection, query: Select, key: ColumnElement, paging: Paging, latest: bool = False
) -> tuple[list[RowMapping], str | None]:
    """Rows in the order of `key`, which the query must select, and the next cursor.

    With `latest`, the order is reversed.
    """
    position = literal(paging.position(), BigInteger)
    if latest:
        query = query.order_by(key.desc())
        if paging.position():
            query = query.where(key < position)
    else:
        query = query.where(key > position).order_by(key)
    rows = list(connection.execute(query.limit(paging.limit + 1)).mappings())
    page = rows[: paging.limit]
    cursor = str(page[-1][key]) if len(rows) > len(page) else None
    return page, cursor


def every(fetch: Callable[[Paging], Page[Item]]) -> Iterator[Item]:
    """The items of all the pages."""
    cursor: str | None = "0"
    while cursor:
        page = fetch(Paging(cursor=cursor))
        yield from page.items
        cursor = page.next
