"""Writing CSV in which text stays text in a spreadsheet, and reading such text back."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

MEDIA_TYPE = "text/csv; charset=utf-8"
EXCEL = "For opening in Excel: marks the file as UTF-8, and text such as 007 as text."
PIECE_CHARACTERS = 65_536
# Apostrophes already there count too, so that taking one off gives the text back.
FORMULA = re.compile(r"'*[-=+@\t\r\n]")
# What Excel would turn into a number or a date, even in quotes: 007, 1E5, 3-4, 12:30, 5%.
CONVERTIBLE = re.compile(r"'*(?!([1-9]\d{0,10}|0|\d{4}-\d\d-\d\d)$)[.,(]?\d[\d.,:/ eE+%)-]*$")

Cell = TypeVar("Cell")


def escape_formula(cell: object, excel: bool = False) -> object:
    """Text that a spreadsheet would run, or with `excel` convert, gets a leading apostrophe."""
    if isinstance(cell, str) and (FORMULA.match(cell) or (excel and CONVERTIBLE.match(cell))):
        return f"'{cell}"
    return cell


def unescape_formula(cell: Cell) -> Cell | str:
    """The reverse of `escape_formula`."""
    if (
        isinstance(cell, str)
        and cell.startswith("'")
        and escape_formula(cell[1:], excel=True) == cell
    ):
        return cell[1:]
    return cell


def csv_chunks(rows: Iterable[Iterable[object]], excel: bool) -> Iterator[str]:
    """Text is quoted and numbers are not. Excel needs a byte-order mark to read UTF-8."""
    piece = io.StringIO()
    piece.write("\ufeff" if excel else "")
    writer = csv.writer(piece, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow([escape_formula(cell, excel) for cell in row])
        if piece.tell() >= PIECE_CHARACTERS:
            yield piece.getvalue()
            piece.seek(0)
            piece.truncate()
    yield piece.getvalue()
