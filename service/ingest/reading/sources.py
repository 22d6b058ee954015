"""What every format of file is read into: numbered rows of cells."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from service.ingest.descriptions import FileForm

# Text as it was typed, or a number that the format itself held as one. Empty is "".
Cell = str | int | float
Row = tuple[int, Sequence[Cell]]
# How some exports keep a spreadsheet from dropping an id's zeros.
QUOTED_FORMULA = re.compile(r'="([^"]*)"')


class Percentage(float):
    """A fraction that its workbook shows in percent."""


@dataclass
class Source:
    form: FileForm
    rows: Iterator[Row]
    # Of a format that names its columns, and so has no header to find.
    names: list[str] | None = None
    warnings: list[str] = field(default_factory=list)


def as_cell(value: object) -> Cell:
    """A typed format's value, such that it is read as the same value in a CSV file would be."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case str() | int():
            return value
        case float():
            return "" if math.isnan(value) else value
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case datetime() if value.time() == time() and not value.tzinfo:
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return str(value)
        case bytes():
            return value.decode()
    raise ValueError("holds more than one value; ignore the column, or save it flat")


def is_filled(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def as_text(cell: Cell) -> str:
    if not isinstance(cell, str):
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    text = cell.strip()
    quoted = QUOTED_FORMULA.fullmatch(text)
    return quoted[1] if quoted else text
