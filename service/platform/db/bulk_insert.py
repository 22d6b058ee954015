"""Inserting many rows as quickly as each database can."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import polars as pl
from sqlalchemy import Connection, Table, exc

from service.core.iteration import chunks
from service.platform.db.engine import OUTAGE_SQLSTATES

# Python takes the GIL back after each SQLite statement, so one statement stores many rows.
ROWS_PER_STATEMENT = 100


def insert_rows(
    connection: Connection, table: Table, names: Sequence[str], rows: Sequence[tuple]
) -> None:
    """The values are as the driver takes them, with JSON as text."""
    target = f"{table.name} ({', '.join(names)})"
    if connection.dialect.name == "sqlite":
        row_placeholders = f"({','.join('?' * len(names))})"
        for part in chunks(rows, ROWS_PER_STATEMENT):
            placeholders = ",".join([row_placeholders] * len(part))
            values = tuple(chain.from_iterable(part))
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES {placeholders}", values)
        return
    with _copy(connection, f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def insert_frame(connection: Connection, table: Table, frame: pl.DataFrame) -> None:
    """The frame's columns are named as the table's, and hold JSON as text."""
    if connection.dialect.name == "sqlite":
        insert_rows(connection, table, frame.columns, list(frame_rows(frame)))
        return
    target = f"{table.name} ({', '.join(frame.columns)})"
    with _copy(connection, f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        copy.write(frame.write_csv(include_header=False))


def frame_rows(frame: pl.DataFrame) -> Iterator[tuple]:
    """It takes half the time of Polars' `iter_rows`."""
    return zip(*(column.to_list() for column in frame), strict=True)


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
