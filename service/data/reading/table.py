"""What every source is read into: a table of text, before any column has a type."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import NamedTuple, Self

import polars as pl

from service.core.input_rules import QUOTED_FORMULA
from service.core.iteration import chunks
from service.core.notices import Notice
from service.core.size_limits import check_table_size
from service.data.reading.descriptions import FileForm

ROWS_AT_ONCE = 5000
# So few rows fit in the processor's cache, and are freed before the garbage collector visits them.
ROWS_IN_PYTHON = 200
DAY_ZERO = datetime(1899, 12, 30)
# What Python's `strip` removes, which is a little more than Polars' does.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

# A row's line number, and its cells.
Row = tuple[int, Sequence[object]]


class MergedRange(NamedTuple):
    """Its first and last row by number, and its first and last column by place."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass
class TextTable:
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
        native = f"native {place}"
        is_native = pl.col(native).fill_null(False) if native in self.cells else pl.lit(False)
        column = self.cells.select("row", cell=pl.col(str(place)), native=is_native).rechunk()
        text = column["cell"].str.strip_chars(SPACES).fill_null("")
        if text.str.starts_with("=").any():
            text = text.str.replace(QUOTED_FORMULA.pattern, "${1}")
        return column.with_columns(text=text)

    def fill_merged_down(self) -> None:
        """Repeat a merged cell's value, which the file holds only once, in the rows it covers.

        Only rows that hold something else are filled, so an applicant two rows high stays one.
        """
        tall = (merged for merged in self.merged if merged.bottom > merged.top)
        for place, ranges in _by_first_column(tall).items():
            self._copy_merged(ranges, place, place)

    def fill_merged_across(self) -> None:
        """Repeat a merged cell's value in the named columns that it covers."""
        named = [place for place, name in enumerate(self.names or ()) if name]
        for source, ranges in _by_first_column(self.merged).items():
            for target in named:
                reaching = [merged for merged in ranges if source < target <= merged.right]
                if reaching:
                    self._copy_merged(reaching, source, target)

    def _copy_merged(self, ranges: list[MergedRange], source: int, target: int) -> None:
        """Give the column `target`, in each range's rows, the range's first cell in `source`."""
        if str(source) not in self.cells:
            return
        flags = {f"native {source}", f"native {target}"}.difference(self.cells.columns)
        cells = self.cells.with_columns(pl.lit(False).alias(flag) for flag in flags)
        spans = pl.DataFrame(ranges, orient="row").select("top", "bottom")
        values = cells.select(top="row", text=str(source), native=f"native {source}")
        firsts = spans.join(values, on="top").sort("top")
        nearest = cells.select("row").join_asof(firsts, left_on="row", right_on="top")
        is_outside = (nearest["row"] > nearest["bottom"]).fill_null(True)
        self.cells = cells.with_columns(
            cells[str(target)].zip_with(is_outside, nearest["text"]),
            cells[f"native {target}"].zip_with(is_outside, nearest["native"]),
        )


def _by_first_column(ranges: Iterable[MergedRange]) -> dict[int, list[MergedRange]]:
    by_column = defaultdict(list)
    for merged in ranges:
        by_column[merged.left].append(merged)
    return by_column


class _Block(NamedTuple):
    """Some rows, with all their cells in one column. Polars cuts columns from that quickly."""

    numbers: list[int]
    lengths: list[int]
    text: pl.Series
    # Empty if the format has only text.
    native: pl.Series

    @classmethod
    def of(cls, rows: Iterable[Row], is_text: bool) -> Self:
        block = cls([], [], pl.Series(dtype=pl.String), pl.Series(dtype=pl.Boolean))
        for chunk in chunks(rows, ROWS_IN_PYTHON):
            cells: list[object] = []
            for number, record in chunk:
                block.numbers.append(number)
                block.lengths.append(len(record))
                cells += record
            check_table_size(len(block.numbers), max(block.lengths))  # before it fills the memory
            if not is_text:
                native = [not isinstance(cell, str | None) for cell in cells]
                block.native.append(pl.Series(native, dtype=pl.Boolean))
                cells = [None if cell is None else str(cell) for cell in cells]
            block.text.append(pl.Series(cells, dtype=pl.String))
        return block

    def frame(self) -> pl.DataFrame:
        """As `TextTable.cells`."""
        lengths = pl.Series(self.lengths)
        rows = pl.DataFrame(
            {"row": self.numbers, "start": lengths.cum_sum() - lengths, "length": lengths}
        )
        text = pl.lit(self.text.rechunk())
        native = pl.lit(self.native.rechunk())
        columns = {}
        flags = {}
        for place in range(max(self.lengths)):
            index = pl.when(pl.col("length") > place).then(pl.col("start") + place)
            columns[str(place)] = text.gather(index)
            if len(self.native):
                flags[f"native {place}"] = native.gather(index).fill_null(False)
        frame = rows.select("row", **columns, **flags)
        return frame.drop(name for name in flags if not frame[name].any())


def frame_of_rows(rows: Iterable[Row], is_text: bool = False) -> pl.DataFrame:
    """`TextTable.cells`. Unless `is_text`, a row may hold numbers and booleans too."""
    frames = [pl.DataFrame(schema={"row": pl.Int64})]
    height = 0
    width = 0
    remaining = iter(rows)
    while True:
        block = _Block.of(islice(remaining, ROWS_AT_ONCE), is_text)
        if not block.numbers:
            return pl.concat(frames, how="diagonal")
        height += len(block.numbers)
        width = max(width, *block.lengths)
        check_table_size(height, width)
        frames.append(block.frame())


def plain_name(name: str) -> str:
    """A column's name in snake case: Application ID is application_id."""
    return re.sub(r"[\s_-]+", "_", name.lower())


def loose_name(name: str) -> str:
    """The same for Application ID, applicationId and application_id."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def matching(name: str, among: Collection[str]) -> str:
    """The one of `among` that differs from `name` in case and spacing alone, or else `name`."""
    if name in among:
        return name
    alike = [other for other in among if loose_name(other) == loose_name(name)]
    return alike[0] if len(alike) == 1 else name
