"""Noticing the columns of a file that may hold the day on which a loan started or ended."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import polars as pl

from service.core.application import ENDED
from service.core.notices import Notice, notice
from service.data.reading.columns.dates import EARLIEST_LIKELY, NO_DATE, ORDERS, TIME, read_day
from service.data.reading.layout import Layout
from service.data.reading.table import TextTable, loose_name

SAMPLED_ROWS = 2000
# So many of a column's cells are read. A few are enough to rule out most columns.
CELLS_READ = 200
CELLS_TRIED = 5
# The share of those that must fit, so that a typing error hides no column.
MOST = 0.9
END_NAME = re.compile(
    "clos|ch(ar)?ge?d?off|writ(e|ten)off|pa(id|y)off|repaid|default|settle|terminat|resol|outcome"
    "|status|^end|ended|end(date|day|at|on)?$|lastpa?y"
)
START_NAME = re.compile("appl|start|issu|orig|approv|disburs|open|fund|grant|book")
NEITHER_NAME = re.compile("birth|dob|matur|due|next|first|earliest")


class _Dated(NamedTuple):
    """A cell that holds a date, with what its row says of the loan."""

    day: date
    outcome: str | None
    applied_at: str | None


def sample_cells(table: TextTable, layout: Layout) -> pl.DataFrame:
    """Some rows of the columns that fill no field. Take them before typing uses the cells up."""
    fields = set(layout.fields.values())
    others = [
        str(place)
        for place, name in enumerate(layout.names)
        if name and place not in fields and str(place) in table.cells
    ]
    # At random, since every nth row could miss a pattern.
    size = min(SAMPLED_ROWS, len(table.cells))
    return table.cells.select("row", *others).sample(size, seed=0)


def date_suggestions(sample: pl.DataFrame, layout: Layout, frame: pl.DataFrame) -> list[Notice]:
    """Name the options for the dates that the file seems to have, and that were not read."""
    if "outcome" not in layout.fields:
        return []
    open_loans = frame["outcome"].null_count()
    lacks_start = open_loans and "applied_at" not in layout.fields
    lacks_end = "outcome_at" not in layout.fields
    if not lacks_start and not lacks_end:
        return []

    loans = frame.select("row", "outcome", "applied_at")
    rows = sample.join(loans, on="row", maintain_order="left")
    # Only open loans are a reason to bring up a column that the user chose to ignore.
    names = layout.present if open_loans else list(layout.features)
    columns = dict(_date_columns(rows, layout, names))
    starts = [name for name, cells in columns.items() if _may_be_start(name, cells)]
    ends = [name for name, cells in columns.items() if _may_be_end(name, cells, open_loans)]

    suggestions = []
    if lacks_start and starts:
        named = _best_named(starts, START_NAME)
        suggestions.append(notice("looks_like_start_date", columns=named, count=open_loans))
    if lacks_end and ends:
        suggestions.append(notice("looks_like_end_date", columns=_best_named(ends, END_NAME)))
    return suggestions


def _date_columns(
    rows: pl.DataFrame, layout: Layout, names: list[str]
) -> Iterator[tuple[str, list[_Dated]]]:
    wanted = {name for name in names if not NEITHER_NAME.search(loose_name(name))}
    for place, name in enumerate(layout.names):
        if name not in wanted or str(place) not in rows:
            continue
        texts = rows[str(place)].str.strip_chars()
        is_given = texts.str.contains("[0-9]") & ~texts.str.contains(NO_DATE)
        days = texts.filter(is_given).head(CELLS_READ).str.replace(TIME, "")
        if not any(_read_days(days.head(CELLS_TRIED))):
            continue
        loans = rows.select("outcome", "applied_at").filter(is_given).head(CELLS_READ)
        cells = zip(_read_days(days), loans.iter_rows(), strict=True)
        dated = [_Dated(day, *loan) for day, loan in cells if day]
        if len(dated) >= MOST * len(days):
            yield name, dated


def _read_days(texts: pl.Series) -> list[date | None]:
    """In the order of day and month that reads most. A day that is too long ago is None."""
    readings = [[read_day(text, order) for text in texts] for order in ORDERS]
    best = min(readings, key=lambda days: days.count(None))
    return [day if day and day >= EARLIEST_LIKELY else None for day in best]


def _may_be_start(name: str, cells: list[_Dated]) -> bool:
    if END_NAME.search(loose_name(name)):
        return False
    open_have_it = any(cell.outcome is None for cell in cells)
    return open_have_it and _mostly([cell.day <= date.today() for cell in cells])


def _may_be_end(name: str, cells: list[_Dated], open_loans: int) -> bool:
    ended = [cell for cell in cells if cell.outcome in ENDED]
    if not _mostly([cell.day <= date.today() for cell in ended]):
        return False
    if END_NAME.search(loose_name(name)):
        # Years suffice, and need no certainty about the order of day and month.
        return _mostly([str(cell.day.year) >= (cell.applied_at or "")[:4] for cell in ended])
    if START_NAME.search(loose_name(name)):
        return False
    later = [cell.day.isoformat() > cell.applied_at for cell in ended if cell.applied_at]
    only_ended_have_it = open_loans > 0 and len(ended) == len(cells)
    return _mostly(later) if later else only_ended_have_it


def _mostly(checks: list[bool]) -> bool:
    return bool(checks) and sum(checks) >= MOST * len(checks)


def _best_named(names: list[str], hint: re.Pattern[str]) -> list[str]:
    """Those whose names say so, or else all."""
    return [name for name in names if hint.search(loose_name(name))] or names
