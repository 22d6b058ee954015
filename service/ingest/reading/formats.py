"""Telling a file's format by how it begins, since names and media types are often wrong."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from service.domain.errors import Fault, InvalidInput, invalid
from service.ingest.options import Columns
from service.ingest.packed import Packed
from service.ingest.reading.delimited import WESTERN, decoded_lines, delimited
from service.ingest.reading.records import flat_json, json_objects, parquet
from service.ingest.reading.sources import Source
from service.ingest.reading.workbooks import workbook

OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "is an old or password-protected workbook; save it as plain xlsx or CSV",
    b"\x1f\x8b": "is compressed; unpack it first",
    b"%PDF": "is a PDF document; export the table as CSV or xlsx",
}
JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(\{|$))')
ACCENT = re.compile(rb"[\x80-\xff]")
# The formats to which an option applies.
APPLIES_TO = {"sheet": ("xlsx",), "separator": ("csv",), "header_row": ("csv", "xlsx")}


class JsonApplications(NamedTuple):
    """JSON Lines in the form that the API takes, which have no columns to read."""

    objects: Iterator[tuple[int, dict[str, Any]]]


def open_file(data: bytes, options: Columns) -> Source | JsonApplications:
    for start, advice in OTHER_FORMATS.items():
        if data.startswith(start):
            raise InvalidInput(f"The file {advice}.")
    source: Source | JsonApplications
    if data.startswith(b"PK\x03\x04"):
        source = workbook(data, options.sheet)
    elif data.startswith(b"PAR1\x15"):
        source = parquet(data, options.ignore)
    else:
        source = _text(data, options)
    if isinstance(source, Source):
        for option, formats in APPLIES_TO.items():
            if getattr(options, option) and source.form.format not in formats:
                raise invalid([Fault(None, option, f"does not apply to {source.form.format}")])
    return source


def _text(data: bytes, options: Columns) -> Source | JsonApplications:
    encoding, lines = decoded_lines(data, options.encoding)
    opening = []
    for line in filter(None, lines):
        opening.append(line)
        if line.strip():
            break
    lines = chain(opening, lines)
    if JSON_START.match("".join(opening)):
        objects = json_objects(lines)
        first = next(objects)
        if isinstance(first[1].get("features"), dict):
            return JsonApplications(chain([first], objects))
        source = flat_json(Packed(chain([first], objects)), encoding, options.ignore)
    else:
        source = delimited(lines, encoding, options.separator)
    if encoding == WESTERN and not options.encoding and (accent := ACCENT.search(data)):
        sample = data[max(0, accent.start() - 15) : accent.end() + 15].decode(WESTERN, "replace")
        source.warnings.append(
            f"The text was read as {WESTERN}, as in {sample!r}. "
            "If that looks wrong, name its encoding with the option encoding."
        )
    return source
