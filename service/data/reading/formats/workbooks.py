"""Excel workbooks.

A cell's number format says whether 7 is LN-007 and whether 0.05 is 5%. The quicker calamine does
not give it, so openpyxl reads xlsx and xlrd reads xls.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from service.core.errors import Fault, InvalidInput, ServiceError, invalid
from service.core.formatting import quote
from service.core.iteration import Progress, with_progress
from service.core.notices import notice
from service.data.reading.descriptions import FileForm
from service.data.reading.table import Row, Table, frame_of_rows

XLSX, XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
OPENING_ROWS = 100
CODE_PART = re.compile(r'[0 -]|"[^"]*"|\\.')
# Excel keeps 15 digits.
EXACT_BELOW = 10**15


def read_workbook(data: bytes, wanted: str | None, progress: Progress) -> Table:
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


def _read_sheet(book: Any, wanted: str | None, progress: Progress) -> Table:
    def rows(sheet: str) -> Iterator[Row]:
        for row, filled in book.rows(sheet):
            cells: list[object] = [""] * (max(filled, default=-1) + 1)
            for place, (value, number_format) in filled.items():
                cells[place] = _as_shown(value, number_format)
            if cells:
                yield row, cells

    def width(sheet: str) -> int:
        opening = islice((filled for _, filled in book.rows(sheet) if filled), OPENING_ROWS)
        return max(map(len, opening), default=0)

    if wanted is not None and wanted not in book.is_visible:
        message = (
            f"{quote(wanted)} is not among the sheets, {', '.join(map(quote, book.is_visible))}"
        )
        raise invalid([Fault(None, "sheet", message)])
    sheets = [wanted] if wanted else [name for name, shown in book.is_visible.items() if shown]
    widths = {name: width(name) for name in sheets}
    chosen = max(widths, key=widths.__getitem__)
    filled_rows = with_progress(progress, "Reading rows", rows(chosen))
    table = Table(FileForm(format=book.format, sheet=chosen), frame_of_rows(filled_rows))
    table.day_zero = book.day_zero
    table.merged = book.merged(chosen)
    others = [name for name in widths if widths[name] and name != chosen]
    table.other_sheets = {name: frame_of_rows(islice(rows(name), OPENING_ROWS)) for name in others}
    if others:
        table.warnings.append(notice("other_sheets", chosen, others=others))
    if place := book.uncalculated(chosen, OPENING_ROWS):
        table.warnings.append(notice("uncalculated_formulas", cell=place))
    return table


def _as_shown(value: Any, number_format: str) -> object:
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
    def __str__(self) -> str:
        return f"{Decimal(repr(self)).scaleb(2):f}%"


def _as_code(number: int, parts: list[str]) -> str:
    """A code such as LN-007 is often the number 7, in a format of zeros and fixed text."""
    places = parts.count("0")
    digits = str(number).zfill(places)
    filling = iter([digits[: 1 - places], *digits[1 - places :]])
    return "".join(next(filling) if part == "0" else part.strip('"\\') for part in parts)
