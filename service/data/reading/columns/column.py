"""One column while it is read: its cells, their values, and what is wrong or doubtful."""

from collections.abc import Callable
from typing import Any

import polars as pl

from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.notices import Notice
from service.core.size_limits import MAX_UNPACKED_BYTES, MAX_VALUE_LENGTH, TOO_LONG
from service.data.reading.descriptions import ColumnReading, Example
from service.data.reading.table import TextTable

# The columns of `Column.frame`.
CELL = pl.col("cell")
TEXT = pl.col("text")
NATIVE = pl.col("native")
VALUE = pl.col("value")
LOWER = TEXT.str.to_lowercase()
EXAMPLES = 3


class Column:
    """`frame` starts as `TextTable.column` gives it, and a reader adds the `value`."""

    def __init__(self, table: TextTable, place: int, name: str) -> None:
        self.name = name
        self.place = place
        self.faults: list[Fault] = []
        self.warnings: list[Notice] = []
        # How the cells are written, where that is not plain.
        self.notation: list[str] = []
        _check_storable(table.cells.select("row", cell=str(place)), name)
        self.frame = table.column(place)

    def set(self, **columns: pl.Expr | pl.Series) -> None:
        self.frame = self.frame.with_columns(**columns)

    def first(self, where: pl.Expr) -> dict[str, Any] | None:
        """The first row that meets the condition."""
        return next(self.frame.filter(where).head(1).iter_rows(named=True), None)

    def refuse(self, where: pl.Expr, message: Callable[[str], Notice | str]) -> None:
        """Add a fault for each row that meets the condition. `message` is given the cell."""
        rows = self.frame.filter(where).head(MAX_FAULTS).select("row", "cell").iter_rows()
        self.faults += [Fault(row, self.name, message(cell)) for row, cell in rows]

    def warn(self, warning: Notice | None) -> None:
        """Add the warning, if there is one, with the column as its subject."""
        if warning:
            self.warnings.append(warning.about(self.name))

    def reading(self, role: str, kind: Any) -> ColumnReading:
        """What a dry run shows."""
        opening = self.frame.filter(VALUE.is_not_null()).head(1000)
        given = opening.unique("cell", maintain_order=True)
        blank = self.frame.filter(VALUE.is_null(), TEXT != "").head(1)
        shown = pl.concat([given.head(EXAMPLES), blank]).select("cell", "value").iter_rows()
        return ColumnReading(
            name=self.name,
            role=role,
            type=kind,
            notation=", ".join(self.notation),
            missing=self.frame["value"].null_count(),
            examples=[Example(cell=cell, value=plain_value(value)) for cell, value in shown],
        )


def plain_value(value: Any) -> Any:
    """A whole float as an int, so that 36.0 is shown as 36."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def map_distinct(texts: pl.Series, read: Callable[[str], Any], kind: Any) -> pl.Series:
    """Apply `read` to a column, calling it only once for each distinct text."""
    distinct = texts.drop_nulls().unique()
    meanings = pl.Series([read(text) for text in distinct], dtype=kind)
    return texts.replace_strict(distinct, meanings, default=None, return_dtype=kind)


def _check_storable(cells: pl.DataFrame, name: str) -> None:
    """Refuse text that is too long or holds a NUL.

    Sizes come first, since a few bytes of Parquet can stand for gigabytes of text.
    """
    size = CELL.str.len_bytes()
    long = cells.filter(size > MAX_VALUE_LENGTH).head(MAX_FAULTS // 10)
    if rows := long.filter(CELL.str.len_chars() > MAX_VALUE_LENGTH)["row"].to_list():
        problem = f"{TOO_LONG}; shorten it, or ignore the column"
        raise invalid([Fault(row, name, problem) for row in rows])
    if cells.select(size.cast(pl.Int64).sum()).item() > MAX_UNPACKED_BYTES:
        raise InvalidInput(f"The column {name!r} holds more than 4 GB of text; ignore it.")
    with_nul = cells.filter(CELL.str.contains("\0", literal=True)).head(MAX_FAULTS)
    if rows := with_nul["row"].to_list():
        raise invalid([Fault(row, name, "holds a NUL character; remove it") for row in rows])
