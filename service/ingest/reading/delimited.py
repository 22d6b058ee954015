"""Text with separators: CSV, TSV and their kin."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain

import chardet

from service.domain.errors import Fault, InvalidInput, invalid
from service.domain.fields import UNSTORABLE
from service.ingest.descriptions import FileForm
from service.ingest.reading.sources import Row, Source

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
# Among all code pages, a few accented words are too little to tell the right one.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
WESTERN = "Windows-1252"
SAMPLE_CHARACTERS = 20_000


def decoded_lines(data: bytes, encoding: str | None) -> tuple[str, Iterator[str]]:
    """The encoding, and the lines with their ends."""
    encoding = encoding or chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=ENCODINGS
    ).get("encoding")
    if encoding is None:
        raise InvalidInput(
            "The file is not CSV, xlsx, Parquet or JSON Lines. If it is text with control "
            "characters in it, name its encoding with the option encoding."
        )
    return encoding, _lines(data, encoding)


def _lines(data: bytes, encoding: str) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    try:
        yield stream.readline().removeprefix("\ufeff")
        yield from stream
    except UnicodeError:
        raise InvalidInput(
            f"The file is not {encoding} text; name its encoding with the option encoding."
        ) from None


def delimited(lines: Iterator[str], encoding: str, separator: str | None) -> Source:
    opening, size = [], 0
    while size < SAMPLE_CHARACTERS and (line := next(lines, "")):
        opening.append(line)
        size += len(line)
    separator = separator or _separator("".join(opening))
    form = FileForm(format="csv", encoding=encoding, separator=separator)
    warnings: list[str] = []
    return Source(form, _rows(chain(opening, lines), separator, warnings), warnings=warnings)


def _separator(sample: str) -> str:
    import clevercsv  # only here, since it is slow to load

    sample = UNSTORABLE.sub("", sample[: 5 * SAMPLE_CHARACTERS])  # the detector cannot parse these
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS.values())
    names = {character: name for name, character in SEPARATORS.items()}
    return names.get((dialect and dialect.delimiter) or "", "comma")  # a lone column has none


def _rows(lines: Iterable[str], separator: str, warnings: list[str]) -> Iterator[Row]:
    """Each record, with the line on which it starts."""
    mark = SEPARATORS[separator]
    reader = csv.reader(lines, delimiter=mark, strict=True, skipinitialspace=True)
    row, warned = 1, False
    try:
        for cells in reader:
            if reader.line_num > row and not warned and _holds_rows(cells, mark):
                warned = True
                warnings.append(
                    f"Lines {row} to {reader.line_num} were read as one row, because of their "
                    "quotes. If each is an application, remove the stray quotes."
                )
            yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        message = f"is not {separator}-separated CSV ({error}); check its quotes and separators"
        raise invalid([Fault(row, None, message)]) from None


def _holds_rows(cells: list[str], mark: str) -> bool:
    """Two stray quotes in one column make a cell of all between them, a row's worth a line."""
    return any(
        0 < (len(cell.splitlines()) - 1) * (len(cells) - 1) <= cell.count(mark) for cell in cells
    )
