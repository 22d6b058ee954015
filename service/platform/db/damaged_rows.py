"""Reading rows that somebody may have edited out of shape, so that one does not hide the rest."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Dialect,
    Table,
    Text,
    TypeDecorator,
    case,
    exc,
    func,
    type_coerce,
)
from sqlalchemy.types import TypeEngine

from service.platform.db.tables import Moment

# What reading a row raises once it has been edited out of shape.
MALFORMED_ROW_ERRORS = (ValueError, TypeError, LookupError, AttributeError, exc.DataError)


class _OrNone(TypeDecorator):
    impl = Text
    cache_ok = True

    def __init__(self, inner: TypeEngine) -> None:
        super().__init__()
        self.inner = inner

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], Any] | None:
        if not (convert := self.inner.dialect_impl(dialect).result_processor(dialect, coltype)):
            return None

        def process(value: Any) -> Any:
            try:
                return convert(value)
            except (ValueError, TypeError):
                return None

        return process


def lenient_columns(table: Table) -> list[ColumnElement]:
    """A time or a JSON value that cannot be read comes as None."""
    return [
        type_coerce(each, _OrNone(each.type)).label(each.name)
        if isinstance(each.type, JSON | Moment)
        else each
        for each in table.c
    ]


def json_or_null(connection: Connection, column: ColumnElement) -> ColumnElement:
    """For use within SQL. Only SQLite can hold broken JSON, which would fail the whole query."""
    if connection.dialect.name != "sqlite":
        return column
    return type_coerce(case((func.json_valid(column) == 1, column)), JSON)
