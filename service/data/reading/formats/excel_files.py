"""The filled cells of xlsx and xls files, with their number formats."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, Final

import openpyxl
import xlrd
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser

from service.core.errors import InvalidInput
from service.core.size_limits import MAX_UNPACKED_BYTES
from service.data.reading.table import DAY_ZERO, MergedRange

# A row's number, and by their places the value and number format of its filled cells.
FilledRow = tuple[int, dict[int, tuple[Any, str]]]
# Strict Open XML is the usual form under other names.
STRICT = b"http://purl.oclc.org/ooxml/"
USUAL_NAMES = {
    b"spreadsheetml/main": b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    b"officeDocument/": b"http://schemas.openxmlformats.org/officeDocument/2006/",
}

# They concern styles and extensions, which would be lost only if the workbook were saved again.
warnings.filterwarnings("ignore", module="openpyxl")


class Xlsx:
    format: Final = "xlsx"

    def __init__(self, data: bytes) -> None:
        self._book = openpyxl.load_workbook(_in_usual_form(data), read_only=True)
        self.day_zero = self._book.epoch
        self.is_visible = {
            sheet.title: sheet.sheet_state == "visible" for sheet in self._book.worksheets
        }
        self._merged: dict[str, Any] = {}

    def rows(self, name: str) -> Iterator[FilledRow]:
        for row, cells in self._cells(name):
            filled = {}
            for cell in cells:
                value = cell.value
                if value in (None, ""):
                    continue
                if isinstance(value, str):
                    value = unescape(value)
                filled[cell.column - 1] = (value, cell.number_format)
            yield row, filled

    def merged(self, name: str) -> list[MergedRange]:
        """Only after the sheet's `rows` have all been read, since the file lists them last."""
        listed = self._merged[name]
        return [
            MergedRange(cells.min_row, cells.max_row, cells.min_col - 1, cells.max_col - 1)
            for cells in (listed.mergeCell if listed else ())
        ]

    def uncalculated(self, name: str, rows: int) -> str | None:
        """The first formula's place, if those in the opening rows are all empty or 0."""
        # The parser gives formulas or their values. It stumbles only on formulas that a
        # spreadsheet has shared among cells, and so calculated.
        with suppress(TokenizerError):
            formulas = self._opening_cells(name, rows, as_values=False)
            values = self._opening_cells(name, rows, as_values=True)
            pairs = zip(formulas, values, strict=True)
            results = [result for cell, result in pairs if cell.data_type == "f"]
            if results and not any(result.value for result in results):
                return str(results[0].coordinate)
        return None

    def _opening_cells(self, name: str, rows: int, as_values: bool) -> Iterator[Any]:
        for _, cells in islice(self._cells(name, as_values), rows):
            yield from cells

    def _cells(self, name: str, as_values: bool = True) -> Iterator[tuple[int, list[Any]]]:
        """Each row's number, and the cells that the file has for it.

        This alone uses openpyxl's private parser, which is why pyproject.toml caps the version.
        On 50,000 rows of 10 columns it takes 3.6 CPU seconds and 85 MB. The public readers:

        - The ordinary one takes 5.3 seconds and 281 MB.
        - The read-only one is as quick as this, but does not give the merged cells. It also
          fills in every cell that the file skips. With a styled cell in the last column, XFD,
          of each row, it takes 11.3 seconds where this takes 3.4.
        """
        book = self._book
        sheet = book[name]
        with sheet._get_source() as source:
            parser = WorkSheetParser(
                source,
                sheet._shared_strings,
                data_only=as_values,
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            for row, cells in parser.parse():
                yield row, [ReadOnlyCell(sheet, **cell) for cell in cells]
            self._merged[name] = parser.merged_cells


def _in_usual_form(data: bytes) -> io.BytesIO:
    """The workbook, converted if it is in Strict Open XML, which openpyxl cannot read."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InvalidInput("The workbook unpacks to more than 4 GB; save it as CSV.")
        if "_rels/.rels" not in archive.namelist() or STRICT not in archive.read("_rels/.rels"):
            return io.BytesIO(data)
        usual = io.BytesIO()
        with zipfile.ZipFile(usual, "w") as converted:
            for part in archive.namelist():
                content = archive.read(part)
                for strict_name, usual_name in USUAL_NAMES.items():
                    content = content.replace(STRICT + strict_name, usual_name)
                converted.writestr(part, content)
    return usual


class Xls:
    format: Final = "xls"

    def __init__(self, data: bytes) -> None:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
        self._book = book
        self.day_zero = datetime(1904, 1, 1) if book.datemode else DAY_ZERO
        self._formats = [
            book.format_map[style.format_key].format_str or "" for style in book.xf_list
        ]
        self.is_visible = {sheet.name: not sheet.visibility for sheet in book.sheets()}

    def rows(self, name: str) -> Iterator[FilledRow]:
        for row, cells in enumerate(self._book.sheet_by_name(name).get_rows(), 1):
            filled = {
                place: (self._value(cell), self._formats[cell.xf_index])
                for place, cell in enumerate(cells)
                if cell.value != ""
            }
            yield row, filled

    def merged(self, name: str) -> list[MergedRange]:
        listed = self._book.sheet_by_name(name).merged_cells
        return [
            MergedRange(first_row + 1, end_row, first_column, end_column - 1)
            for first_row, end_row, first_column, end_column in listed
        ]

    def uncalculated(self, name: str, rows: int) -> str | None:
        return None  # xlrd gives only the values of formulas

    def _value(self, cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, self._book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
