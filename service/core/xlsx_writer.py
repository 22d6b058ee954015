"""Writing a workbook. Unlike CSV it has types, so text stays text without any apostrophe."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from itertools import chain
from typing import Any

# A time is in UTC.
Cell = str | bool | int | float | datetime | date | None

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# What XML cannot hold is written as _x001B_. So text of that form needs its underscore escaped.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
# Spreadsheets disagree on the days before March 1900.
FIRST_YEAR = 1901
# In characters. A time that does not fit is shown as ###.
COLUMN_WIDTH = 24


def xlsx_file(title: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """One sheet, whose header and first column stay in view."""
    from xlsxwriter import Workbook  # only here, since it is slow to load

    file = io.BytesIO()
    with Workbook(file, {"constant_memory": True, "remove_timezone": True}) as book:
        sheet = _Sheet(book, title, len(header))
        for number, row in enumerate(chain([header], rows)):
            sheet.write_row(number, row)
    return file.getvalue()


class _Sheet:
    def __init__(self, book: Any, title: str, columns: int) -> None:
        self._sheet = book.add_worksheet(title)
        # XlsxWriter's own misses the second of two such texts that share an underscore.
        self._sheet._escape_control_characters = _escaped
        self._sheet.freeze_panes(1, 1)
        self._sheet.set_column(0, columns - 1, COLUMN_WIDTH)
        self._time_format = book.add_format({"num_format": 'yyyy-mm-dd hh:mm:ss "UTC"'})
        self._day_format = book.add_format({"num_format": "yyyy-mm-dd"})

    def write_row(self, row: int, values: Sequence[Cell]) -> None:
        """By type, since XlsxWriter's own `write` would take some texts for formulas or links."""
        sheet = self._sheet
        for column, value in enumerate(values):
            if value is None or value == "":
                continue
            if isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif isinstance(value, (float, int)) and math.isfinite(value):
                sheet.write_number(row, column, value)
            elif isinstance(value, date) and value.year >= FIRST_YEAR:
                style = self._time_format if isinstance(value, datetime) else self._day_format
                sheet.write_datetime(row, column, value, style)
            else:
                # A browser ends lines with both, and some readers would show the first as _x000D_.
                sheet.write_string(row, column, str(value).replace("\r\n", "\n"))


def _escaped(value: str | int) -> str:
    return NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
