"""Inserting many rows as quickly as each database can."""

import polars as pl
from sqlalchemy import Connection, Table, exc


def insert_frame(connection: Connection, table: Table, frame: pl.DataFrame) -> None:
    """The frame's columns are named as the table's, and hold JSON as text."""
    target = f"{table.name} ({', '.join(frame.columns)})"
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * frame.width)
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", frame.rows())
        return
    statement, driver = f"COPY {target} FROM STDIN (FORMAT csv)", connection.dialect.loaded_dbapi
    try:
        with connection.connection.cursor().copy(statement) as copy:
            copy.write(frame.write_csv(include_header=False))
    except driver.Error as error:
        # SQLAlchemy has no COPY, so it does not translate this error as it does all others.
        raise exc.DBAPIError.instance(statement, None, error, driver.Error) from None
