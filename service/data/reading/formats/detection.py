"""Telling a file's format by how it begins, since names and media types are often wrong."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator

from service.core.errors import Fault, InvalidInput, invalid
from service.core.iteration import Progress
from service.core.notices import notice
from service.data.reading.formats.delimited import read_delimited
from service.data.reading.formats.json_records import JsonApplications, read_json_lines
from service.data.reading.formats.parquet import read_parquet
from service.data.reading.formats.workbooks import XLS, XLSX, read_workbook
from service.data.reading.options import Columns
from service.data.reading.table import TextTable

# Imported only when a file needs them. The server loads them once for all its child processes.
SLOW_TO_LOAD = ("chardet", "clevercsv", "service.data.reading.formats.excel_files")
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1\x15"
OTHER_FORMATS = {
    rb"%PDF": "a PDF document",
    rb"(?i)(%.*\n|\s)*@relation\s": "in Weka's ARFF format",
    rb"\$FL[23]": "an SPSS data file",
    rb"<stata_dta>": "a Stata data file",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS data set",
}
# Among all code pages, a few accented words are too little to tell the right one.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
WESTERN = "Windows-1252"
JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(\{|$))')
PLAIN_ASCII = re.compile(rb"[\t\r\n -~]+")
ACCENT = re.compile(rb"[\x80-\xff]")
# The formats to which an option applies.
APPLIES_TO = {"sheet": ["xlsx", "xls"], "separator": ["csv"], "header_row": ["csv", "xlsx", "xls"]}


def open_file(data: bytes, options: Columns, progress: Progress) -> TextTable | JsonApplications:
    """Read a file of any format, packed or not, into text."""
    data = _unpacked(data)
    _refuse_other_formats(data)
    table: TextTable | JsonApplications
    if data.startswith((XLSX, XLS)):
        table = read_workbook(data, options.sheet, progress)
    elif data.startswith(PARQUET):
        table = read_parquet(data, options.ignore)
    else:
        table = _read_text(data, options, progress)
    if isinstance(table, TextTable) and table.form:
        _check_options_apply(options, table.form.format)
    return table


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(GZIP):
        return data
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"The file is not sound gzip ({error}); pack it again.") from None


def _refuse_other_formats(data: bytes) -> None:
    for start, description in OTHER_FORMATS.items():
        if re.match(start, data[:20_000]):
            raise InvalidInput(f"The file is {description}; export the table as CSV or xlsx.")


def _check_options_apply(options: Columns, file_format: str) -> None:
    for option, formats in APPLIES_TO.items():
        if getattr(options, option) and file_format not in formats:
            raise invalid([Fault(None, option, f"does not apply to {file_format}")])


def _read_text(data: bytes, options: Columns, progress: Progress) -> TextTable | JsonApplications:
    encoding = options.encoding or _detect_encoding(data)
    try:
        first_line = next((line for line in _lines(data, encoding) if line.strip()), "")
        if JSON_START.match(first_line):
            table = read_json_lines(_lines(data, encoding), encoding, options.ignore)
        else:
            table = read_delimited(_lines(data, encoding), encoding, options.separator, progress)
    except UnicodeError:
        raise InvalidInput(notice("wrong_encoding", encoding=encoding)) from None
    is_guess = encoding == WESTERN and not options.encoding
    if isinstance(table, TextTable) and is_guess:
        _warn_of_guessed_encoding(table, data)
    return table


def _detect_encoding(data: bytes) -> str:
    if PLAIN_ASCII.fullmatch(data):
        return "ascii"

    import chardet  # only here, since it is slow to load

    detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    encoding = detected.get("encoding")
    if encoding is None:
        raise InvalidInput(notice("unknown_format"))
    return encoding


def _warn_of_guessed_encoding(table: TextTable, data: bytes) -> None:
    """The warning shows the text around the first accent, so that the user can judge it."""
    if accent := ACCENT.search(data):
        sample = data[max(0, accent.start() - 15) : accent.end() + 15].decode(WESTERN, "replace")
        table.warnings.insert(0, notice("guessed_encoding", encoding=WESTERN, sample=sample))


def _lines(data: bytes, encoding: str) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    yield stream.readline().removeprefix("\ufeff")
    yield from stream
