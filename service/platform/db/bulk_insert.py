"""Inserting many rows as quickly as each database can."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import polars as pl
from sqlalchemy import Connection, Table, exc

from service.platform.db.engine import OUTAGE_SQLSTATES, run_sql

# Python takes the GIL back after each SQLite statement, so one statement stores many rows.
ROWS_PER_STATEMENT = 250


def insert_rows(
    connection: Connection, table: Table, names: Sequence[str], rows: Sequence[tuple]
) -> None:
    """The values are as the driver takes them, with JSON as text."""
    target = f"{table.name} ({', '.join(names)})"
    if connection.dialect.name == "sqlite":
        _insert_values(connection, target, len(names), list(chain.from_iterable(rows)))
        return
    with _copy(connection, f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def insert_frame(connection: Connection, table: Table, frame: pl.DataFrame) -> None:
    """The frame's columns are named as the table's, and hold JSON as text."""
    target = f"{table.name} ({', '.join(frame.columns)})"
    if connection.dialect.name == "sqlite":
        # Filling it column by column spares a tuple for each row.
        values: list[object] = [None] * (frame.height * frame.width)
        for place, column in enumerate(frame):
            values[place :: frame.width] = column.to_list()
        _insert_values(connection, target, frame.width, values)
        return
    with _copy(connection, f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        copy.write(frame.write_csv(include_header=False))


def _insert_values(connection: Connection, target: str, width: int, values: list[object]) -> None:
    """On SQLite. The values are those of the first row, then of the second, and so on."""
    row_placeholders = f"({','.join('?' * width)})"
    size = ROWS_PER_STATEMENT * width
    for low in range(0, len(values), size):
        part = values[low : low + size]
        placeholders = ",".join([row_placeholders] * (len(part) // width))
        run_sql(connection, f"INSERT INTO {target} VALUES {placeholders}", part)


@contextmanager
def _copy(connection: Connection, statement: str) -> Iterator[Any]:
    driver = connection.dialect.loaded_dbapi
    try:
        with connection.connection.cursor().copy(statement) as copy:
            yield copy
    except driver.Error as error:
        # SQLAlchemy has no COPY, so it does not translate this error as it does all others.
        if error.sqlstate in OUTAGE_SQLSTATES:
            connection.invalidate()  # the next connection may fare better
            raise exc.OperationalError(None, None, error) from None
        raise exc.DBAPIError.instance(statement, None, error, driver.Error) from None
