"""What every source is read into: a frame of text, before any column has a type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from service.core.input_rules import QUOTED_FORMULA
from service.core.iteration import chunks
from service.core.notices import Notice
from service.core.size_limits import check_table_size
from service.data.reading.descriptions import FileForm

ROWS_AT_ONCE = 5000
DAY_ZERO = datetime(1899, 12, 30)
# What Python's `strip` removes, which is a little more than Polars' does.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

Row = tuple[int, Sequence[object]]


class MergedRange(NamedTuple):
    """Its first and last row by number, and its first and last column by place."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass
class Table:
    # None for applications in their JSON form.
    form: FileForm | None
    # `row` has the line numbers. "0", "1" and so on have the cells, null where a row has ended.
    # "native 0" marks the cells of "0" that the format held as numbers or booleans, if any.
    cells: pl.DataFrame
    # None until the header has been found. Empty text where it has no name.
    names: list[str] | None = None
    warnings: list[Notice] = field(default_factory=list)
    # The day from which a workbook counts.
    day_zero: datetime = DAY_ZERO
    merged: list[MergedRange] = field(default_factory=list)
    # The opening rows of a workbook's other visible sheets, unless one sheet was asked for.
    other_sheets: dict[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def text(self) -> pl.DataFrame:
        return self.cells.select(pl.col(pl.String))

    @property
    def header_row(self) -> int | None:
        return self.form.header_row if self.form else None

    def column(self, place: int) -> pl.DataFrame:
        """The `row`, the `cell` as it was, its trimmed `text`, and whether it is `native`."""
        cell, native = pl.col(str(place)), f"native {place}"
        is_native = pl.col(native).fill_null(False) if native in self.cells else pl.lit(False)
        column = self.cells.select("row", cell=cell, native=is_native).rechunk()
        text = column["cell"].str.strip_chars(SPACES).fill_null("")
        if text.str.starts_with("=").any():
            text = text.str.replace(QUOTED_FORMULA.pattern, "${1}")
        return column.with_columns(text=text)


def frame_of_rows(rows: Iterable[Row], is_text: bool = False) -> pl.DataFrame:
    """`Table.cells`. Unless `is_text`, a row may hold numbers and booleans too."""
    frames, height, width = [pl.DataFrame(schema={"row": pl.Int64})], 0, 0
    for chunk in chunks(rows, ROWS_AT_ONCE):
        numbers, records = zip(*chunk, strict=True)
        height, width = height + len(chunk), max(width, *map(len, records))
        check_table_size(height, width)
        columns = [pl.Series("row", numbers, pl.Int64)]
        for place, cells in enumerate(zip_longest(*records)):
            if not is_text and any(native := [not isinstance(c, str | None) for c in cells]):
                columns.append(pl.Series(f"native {place}", native))
                cells = tuple(None if cell is None else str(cell) for cell in cells)
            columns.append(pl.Series(str(place), cells, pl.String))
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames, how="diagonal")
