"""Filling a workbook's merged cells, whose value the file holds only in the first of them.

Only rows that hold something else are filled, so an applicant who is two rows high stays one.
"""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from service.data.reading.table import MergedRange, Table


def fill_down(table: Table) -> None:
    """Before the header is looked for, since a name may be merged over both rows of a header."""
    by_column = _by_first_column(merged for merged in table.merged if merged.bottom > merged.top)
    for place, ranges in by_column.items():
        table.cells = _copy(table.cells, ranges, place, place)


def fill_across(table: Table) -> None:
    """After the titles and notes are gone, which would otherwise be as wide as the table."""
    named = [place for place, name in enumerate(table.names or ()) if name]
    for source, ranges in _by_first_column(table.merged).items():
        for target in named:
            reaching = [merged for merged in ranges if source < target <= merged.right]
            if reaching:
                table.cells = _copy(table.cells, reaching, source, target)


def _by_first_column(ranges: Iterable[MergedRange]) -> dict[int, list[MergedRange]]:
    by_column = defaultdict(list)
    for merged in ranges:
        by_column[merged.left].append(merged)
    return by_column


def _copy(cells: pl.DataFrame, ranges: list[MergedRange], source: int, target: int) -> pl.DataFrame:
    """Give the column `target`, in the rows of each range, the range's first cell in `source`."""
    if str(source) not in cells:
        return cells
    flags = (f"native {place}" for place in {source, target})
    cells = cells.with_columns(pl.lit(False).alias(flag) for flag in flags if flag not in cells)
    spans = pl.DataFrame(ranges, orient="row").select("top", "bottom")
    values = cells.select(top="row", text=str(source), native=f"native {source}")
    firsts = spans.join(values, on="top").sort("top")
    nearest = cells.select("row").join_asof(firsts, left_on="row", right_on="top")
    is_outside = (nearest["row"] > nearest["bottom"]).fill_null(True)
    return cells.with_columns(
        cells[str(target)].zip_with(is_outside, nearest["text"]),
        cells[f"native {target}"].zip_with(is_outside, nearest["native"]),
    )
