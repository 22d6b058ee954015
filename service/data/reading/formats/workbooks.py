"""Excel workbooks.

A cell's number format says whether 7 is LN-007 and whether 0.05 is 5%. The quicker calamine does
not give it, so openpyxl reads xlsx and xlrd reads xls.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

from service.core.errors import Fault, InvalidInput, ServiceError, invalid
from service.core.formatting import quote
from service.core.iteration import Progress, with_progress
from service.core.notices import notice
from service.data.reading.descriptions import FileForm
from service.data.reading.table import Row, TextTable, frame_of_rows

if TYPE_CHECKING:
    from service.data.reading.formats.excel_files import Xls, Xlsx

# How the files begin.
XLSX = b"PK\x03\x04"
XLS = b"\xd0\xcf\x11\xe0"
OPENING_ROWS = 100
# In a number format: a digit, or fixed text.
CODE_PART = re.compile(r'[0 -]|"[^"]*"|\\.')
# Excel keeps 15 digits.
EXACT_BELOW = 10**15


def read_workbook(data: bytes, wanted: str | None, progress: Progress) -> TextTable:
    """The sheet that is wanted, or else the first of those with the widest table."""
    from service.data.reading.formats import excel_files  # only here, since it is slow to load

    try:
        book = excel_files.Xls(data) if data.startswith(XLS) else excel_files.Xlsx(data)
        return _read_sheet(book, wanted, progress)
    except (ServiceError, MemoryError):
        raise
    except Exception:  # the libraries raise whatever their zip and XML readers run into
        raise InvalidInput(
            "The file is not a sound xlsx or xls workbook. It may be cut off, so fetch it again. "
            "Otherwise unpack it if it is an archive, remove any password, or save it as CSV."
        ) from None


def _read_sheet(book: "Xls | Xlsx", wanted: str | None, progress: Progress) -> TextTable:
    widths = {sheet: _width(book, sheet) for sheet in _candidate_sheets(book, wanted)}
    chosen = max(widths, key=lambda sheet: widths[sheet])
    rows = with_progress(progress, "Reading rows", _rows(book, chosen))
    table = TextTable(FileForm(format=book.format, sheet=chosen), frame_of_rows(rows))
    table.day_zero = book.day_zero
    table.merged = book.merged(chosen)
    others = [sheet for sheet, width in widths.items() if width and sheet != chosen]
    for sheet in others:
        table.other_sheets[sheet] = frame_of_rows(islice(_rows(book, sheet), OPENING_ROWS))
    if others:
        table.warnings.append(notice("other_sheets", chosen, others=others))
    if place := book.uncalculated(chosen, OPENING_ROWS):
        table.warnings.append(notice("uncalculated_formulas", cell=place))
    return table


def _candidate_sheets(book: "Xls | Xlsx", wanted: str | None) -> list[str]:
    if wanted is not None and wanted not in book.is_visible:
        sheets = ", ".join(map(quote, book.is_visible))
        raise invalid([Fault(None, "sheet", f"{quote(wanted)} is not among the sheets, {sheets}")])
    if wanted:
        return [wanted]
    return [sheet for sheet, is_visible in book.is_visible.items() if is_visible]


def _width(book: "Xls | Xlsx", sheet: str) -> int:
    """The most filled cells in any of the opening rows."""
    filled_rows = (filled for _, filled in book.rows(sheet) if filled)
    return max(map(len, islice(filled_rows, OPENING_ROWS)), default=0)


def _rows(book: "Xls | Xlsx", sheet: str) -> Iterator[Row]:
    for row, filled in book.rows(sheet):
        if not filled:
            continue
        cells: list[object] = [""] * (max(filled) + 1)
        for place, (value, number_format) in filled.items():
            cells[place] = _as_shown(value, number_format)
        yield row, cells


def _as_shown(value: Any, number_format: str) -> object:
    """A cell's value as its number format shows it, where that changes its meaning."""
    if isinstance(value, datetime | date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, str | bool | timedelta):
        return str(value)
    if number_format.endswith("0%"):
        return Percentage(value)
    if abs(value) >= EXACT_BELOW or value != int(value):
        return float(value)
    parts = CODE_PART.findall(number_format) if number_format != "General" else []
    is_code = value >= 0 and parts.count("0") > 2 and "".join(parts) == number_format
    return _as_code(int(value), parts) if is_code else int(value)


class Percentage(float):
    """A number whose text is 5% and not 0.05."""

    def __str__(self) -> str:
        return f"{Decimal(repr(self)).scaleb(2):f}%"


def _as_code(number: int, parts: list[str]) -> str:
    """A code such as LN-007 is often the number 7, in a format of zeros and fixed text."""
    places = parts.count("0")
    digits = str(number).zfill(places)
    # The first zero takes all the digits that the others have no room for.
    in_first = len(digits) - places + 1
    filling = iter([digits[:in_first], *digits[in_first:]])
    return "".join(next(filling) if part == "0" else part.strip('"\\') for part in parts)
