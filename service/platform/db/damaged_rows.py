"""Reading rows that somebody may have edited out of shape, so that one does not hide the rest."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Label,
    Table,
    Text,
    TypeDecorator,
    case,
    cast,
    exc,
    func,
    type_coerce,
)
from sqlalchemy.types import TypeEngine

from service.platform.db.tables import Moment

# What reading a row raises once it has been edited out of shape.
MALFORMED_ROW_ERRORS = (ValueError, TypeError, LookupError, AttributeError, exc.DataError)

Processor = Callable[[Any], Any]


def lenient_columns(table: Table) -> list[ColumnElement]:
    return list(map(lenient, table.c))


def lenient(column: Column) -> ColumnElement:
    """The column to select. A time or a JSON value that cannot be read comes as None."""
    if isinstance(column.type, JSON | Moment):
        return type_coerce(column, _OrNone(column.type)).label(column.name)
    return column


def decoded_json(column: Column, decode: Processor, shape: Any = Any) -> Label:
    """A JSON column to select. Its parsed value goes through `decode`. Any failure gives None.

    With a msgspec struct as the `shape`, the keys that it lacks are skipped, which is far quicker.
    """
    return type_coerce(cast(column, Text), _DecodedJson(decode, shape)).label(column.name)


def json_or_null(connection: Connection, column: ColumnElement) -> ColumnElement:
    """For use within SQL. Only SQLite can hold broken JSON, which would fail the whole query."""
    if connection.dialect.name != "sqlite":
        return column
    return type_coerce(case((func.json_valid(column) == 1, column)), JSON)


class _OrNone(TypeDecorator):
    impl = Text
    cache_ok = True

    def __init__(self, inner: TypeEngine) -> None:
        super().__init__()
        self.inner = inner

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor | None:
        convert = self.inner.dialect_impl(dialect).result_processor(dialect, coltype)
        if convert is None:
            return None

        def process(value: Any) -> Any:
            try:
                return convert(value)
            except (ValueError, TypeError):
                return None

        return process


class _DecodedJson(TypeDecorator):
    impl = Text
    cache_ok = True

    def __init__(self, decode: Processor, shape: Any) -> None:
        super().__init__()
        self.decode = decode
        self.shape = shape
        self._parser = msgspec.json.Decoder(shape)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        if value is None:  # from an outer join
            return None
        try:
            return self.decode(self._parse(value))
        except MALFORMED_ROW_ERRORS:
            return None

    def _parse(self, text: str) -> Any:
        try:
            return self._parser.decode(text)
        except msgspec.DecodeError:
            # The slower parser also reads all that `json.dumps` writes: NaN, and lone surrogates.
            return msgspec.convert(json.loads(text), self.shape)
