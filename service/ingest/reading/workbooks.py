"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

from service.domain.errors import Fault, InvalidInput, ServiceError, invalid
from service.domain.formatting import quote
from service.ingest.descriptions import FileForm
from service.ingest.reading.sources import Cell, Percentage, Row, Source, as_cell, is_filled

MAX_UNPACKED = 4 * 2**30
OPENING_ROWS = 100
CODE_PART = re.compile(r'[0 -]|"[^"]*"|\\.')

# They concern styles and extensions, which would be lost only if the workbook were saved again.
warnings.filterwarnings("ignore", module="openpyxl")


def workbook(data: bytes, wanted: str | None) -> Source:
    """The sheet that is wanted, or else the first of those with the widest table."""
    import openpyxl  # only here, since it would slow the start of every command

    with _damage_refused():
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
                raise InvalidInput("The workbook unpacks to more than 4 GB; save it as CSV.")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None and wanted not in sheets:
        message = f"{quote(wanted)} is not among the sheets, {_listed(list(sheets))}"
        raise invalid([Fault(None, "sheet", message)])
    visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    widths = {name: _width(sheets[name]) for name in ([wanted] if wanted else visible)}
    if not any(widths.values()):
        return Source(FileForm(format="xlsx"), iter(()))
    chosen = max(widths, key=widths.__getitem__)
    source = Source(FileForm(format="xlsx", sheet=chosen), _rows(sheets[chosen]))
    if others := [name for name, width in widths.items() if width and name != chosen]:
        source.warnings.append(
            f"The sheet {chosen!r} was read, and not {_listed(others)}; "
            "name another with the option sheet."
        )
    if place := _uncalculated(data, sheets[chosen]):
        source.warnings.append(
            f"The formulas, such as that in {place}, seem never to have been calculated, and were "
            "read as missing or 0. If so, open the workbook in a spreadsheet and save it."
        )
    return source


def _uncalculated(data: bytes, sheet: Any) -> str | None:
    """The first formula's place, if the opening ones are all empty or 0, as programs leave them."""
    import openpyxl
    from openpyxl.formula.tokenizer import TokenizerError

    # The library gives either formulas or their values. It parses only those that a spreadsheet
    # has shared among cells, and so calculated.
    with _damage_refused(), suppress(TokenizerError):
        written = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
        written.reset_dimensions()
        cells = (chain.from_iterable(islice(each.rows, OPENING_ROWS)) for each in (written, sheet))
        results = [cell for twin, cell in zip(*cells, strict=True) if twin.data_type == "f"]
        if results and not any(cell.value for cell in results):
            return str(results[0].coordinate)
    return None


def _listed(names: list[str]) -> str:
    return ", ".join(map(quote, names))


def _width(sheet: Any) -> int:
    opening = islice(_rows(sheet), OPENING_ROWS)
    return max((sum(map(is_filled, cells)) for _, cells in opening), default=0)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too small a size, which would drop rows
    with _damage_refused():
        for row, cells in enumerate(sheet.iter_rows(), 1):
            if cells:
                yield row, [_cell(cell) for cell in cells]


def _cell(cell: Any) -> Cell:
    value = cell.value
    if type(value) not in (int, float) or (form := cell.number_format or "General") == "General":
        return as_cell(value)
    if form.endswith("0%"):
        return Percentage(value)
    parts = CODE_PART.findall(form)
    if type(value) is int and value >= 0 and "".join(parts) == form and parts.count("0") > 2:
        return _as_code(value, parts)
    return value


def _as_code(number: int, parts: list[str]) -> str:
    """A code such as LN-007 is often the number 7, in a format of zeros and fixed text."""
    places = parts.count("0")
    digits = str(number).zfill(places)
    filling = iter([digits[: 1 - places], *digits[1 - places :]])
    return "".join(next(filling) if part == "0" else part.strip('"\\') for part in parts)


@contextmanager
def _damage_refused() -> Iterator[None]:
    """The library raises whatever its zip and XML readers run into."""
    try:
        yield
    except (ServiceError, MemoryError):
        raise
    except Exception as error:
        raise InvalidInput(
            f"The file is not a sound xlsx workbook ({quote(error)}); unpack it if it is an "
            "archive, or save it again as xlsx or CSV."
        ) from None
