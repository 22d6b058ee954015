"""Text with separators: CSV, TSV and their kin.

Python's reader splits the rows, because Polars' gives no line numbers and pads a short row.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from service.core.errors import Fault, invalid
from service.core.fields import UNSTORABLE
from service.core.iteration import Progress, with_progress
from service.core.notices import notice
from service.core.size_limits import TOO_LONG
from service.data.reading.descriptions import FileForm
from service.data.reading.table import Row, TextTable, frame_of_rows

DETECTED = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe"}
SEPARATORS = {name: mark for mark, name in DETECTED.items()} | {"space": " "}
LINE_END = re.compile(r"\r\n?|\n")
SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 20_000
# The detector's time grows with the square of such a stretch, whose length tells it nothing.
LONG_STRETCH = re.compile(r'([^,;\t|"\r\n]{40})[^,;\t|"\r\n]+')


def read_delimited(
    lines: Iterator[str], encoding: str, separator: str | None, progress: Progress
) -> TextTable:
    opening = list(islice(lines, SAMPLE_LINES))
    separator = separator or _detect_separator(opening)
    rows = with_progress(progress, "Reading rows", _rows(chain(opening, lines), separator))
    form = FileForm(format="csv", encoding=encoding, separator=separator)
    return TextTable(form, frame_of_rows(rows, is_text=True))


def _detect_separator(opening: list[str]) -> str:
    sample = ""
    for line in opening:
        if len(sample) < SAMPLE_CHARACTERS:
            sample += LONG_STRETCH.sub(r"\1", UNSTORABLE.sub("", line[: 5 * SAMPLE_CHARACTERS]))
    if not any(mark in sample for mark in DETECTED if mark != ","):
        return "comma"

    import clevercsv  # only here, since it is slow to load

    dialect = clevercsv.Detector().detect(sample, delimiters=DETECTED)
    if dialect and dialect.delimiter in DETECTED:
        return DETECTED[dialect.delimiter]
    return "comma"  # a lone column has no separator


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Each record, with the line on which it starts."""
    mark = SEPARATORS[separator]
    row = 1
    last_width = 0
    reader = csv.reader(lines, delimiter=mark, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > row and _holds_rows(cells, mark, {len(cells), last_width}):
                joined = notice("joined_lines", first=row, last=reader.line_num)
                raise invalid([Fault(row, None, joined)])
            if cells:
                last_width = len(cells)
                yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        message = f"is not {separator}-separated CSV ({error}); check its quotes and separators"
        if "field limit" in str(error):
            message = f"has a cell that {TOO_LONG}; shorten it, or check the quotes"
        raise invalid([Fault(row, None, message)]) from None


def _holds_rows(cells: list[str], mark: str, widths: set[int]) -> bool:
    """Whether two stray quotes have joined several rows into one cell.

    Most lines of such a cell are whole rows.
    `widths` are the numbers of fields that a row may have.
    """
    for place, cell in enumerate(cells):
        lines = LINE_END.split(cell)
        # With the fields before and after the cell, its first and last line are complete.
        lines[0] = mark * place + lines[0]
        lines[-1] += mark * (len(cells) - 1 - place)
        counts = [line.count(mark) + 1 for line in lines if line.strip() or mark in line]
        whole_rows = sum(count > 1 and count in widths for count in counts)
        if whole_rows > 1 and 2 * whole_rows > len(counts):
            return True
    return False
