"""Text with separators: CSV, TSV and their kin.

Python's reader splits the rows, because Polars' gives no line numbers and pads a short row.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from service.domain.errors import Fault, invalid
from service.domain.fields import UNSTORABLE
from service.domain.notices import Notice, notice
from service.domain.progress import Progress, with_progress
from service.domain.size_limits import TOO_LONG
from service.ingest.descriptions import FileForm
from service.ingest.table import Row, Table, frame_of_rows

DETECTED = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe"}
SEPARATORS = {name: mark for mark, name in DETECTED.items()} | {"space": " "}
SAMPLE_LINES = 100
SAMPLE_CHARACTERS = 20_000
# The detector's time grows with the square of such a stretch, whose length tells it nothing.
LONG_STRETCH = re.compile(r'([^,;\t|"\r\n]{40})[^,;\t|"\r\n]+')


def read_delimited(
    lines: Iterator[str], encoding: str, separator: str | None, progress: Progress
) -> Table:
    opening = list(islice(lines, SAMPLE_LINES))
    separator, warnings = separator or _detect_separator(opening), list[Notice]()
    rows = with_progress(
        progress, "Reading rows", _rows(chain(opening, lines), separator, warnings)
    )
    form = FileForm(format="csv", encoding=encoding, separator=separator)
    return Table(form, frame_of_rows(rows, is_text=True), warnings=warnings)


def _detect_separator(opening: list[str]) -> str:
    import clevercsv  # only here, since it is slow to load

    sample = ""
    for line in opening:
        if len(sample) < SAMPLE_CHARACTERS:
            sample += LONG_STRETCH.sub(r"\1", UNSTORABLE.sub("", line[: 5 * SAMPLE_CHARACTERS]))
    dialect = clevercsv.Detector().detect(sample, delimiters=DETECTED)
    return DETECTED.get((dialect and dialect.delimiter) or "", "comma")  # a lone column has none


def _rows(lines: Iterable[str], separator: str, warnings: list[Notice]) -> Iterator[Row]:
    """Each record, with the line on which it starts."""
    mark, row = SEPARATORS[separator], 1
    reader = csv.reader(lines, delimiter=mark, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > row and not warnings and _holds_rows(cells, mark):
                warnings.append(notice("joined_lines", first=row, last=reader.line_num))
            if cells:
                yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        message = f"is not {separator}-separated CSV ({error}); check its quotes and separators"
        if "field limit" in str(error):
            message = f"has a cell that {TOO_LONG}; shorten it, or check the quotes"
        raise invalid([Fault(row, None, message)]) from None


def _holds_rows(cells: list[str], mark: str) -> bool:
    """Two stray quotes in one column make a cell of all between them, a row's worth a line."""
    return any(
        0 < (len(cell.splitlines()) - 1) * (len(cells) - 1) <= cell.count(mark) for cell in cells
    )
