"""Writing a workbook. Unlike CSV it has types, so text stays text without any apostrophe.

The format is a zip of XML parts (ECMA-376). We write the sheet ourselves, since openpyxl and
XlsxWriter take longer over a decision's cells than it takes to read the decision.
"""

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from html import escape
from itertools import chain, count, islice, product
from string import ascii_uppercase
from zipfile import ZIP_DEFLATED, ZipFile

from service.core.iteration import chunks

# A time is in UTC.
Cell = str | bool | int | float | datetime | date | None

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# What XML cannot hold is written as _x001B_. So text of that form needs its underscore escaped.
NEEDS_ESCAPE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)
MAX_TEXT_LENGTH = 32_767
# A time is a number of days since then. Spreadsheets disagree on those before March 1900.
DAY_ZERO = datetime(1899, 12, 30)
FIRST_YEAR = 1901
# In characters. A time that does not fit is shown as ###.
COLUMN_WIDTH = 24
# Places among the `cellXfs` below.
TIME_STYLE = 1
DAY_STYLE = 2

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATION = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = MEDIA_TYPE.removesuffix(".sheet")
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_FIXED_PARTS = {
    "[Content_Types].xml": f"""<Types xmlns="{_SCHEMAS}/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>
<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{_TYPE}.worksheet+xml"/>
<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/>
</Types>""",
    "_rels/.rels": f"""<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">
<Relationship Id="rId1" Type="{_RELATION}/officeDocument" Target="xl/workbook.xml"/>
</Relationships>""",
    "xl/_rels/workbook.xml.rels": f"""<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">
<Relationship Id="rId1" Type="{_RELATION}/worksheet" Target="worksheets/sheet1.xml"/>
<Relationship Id="rId2" Type="{_RELATION}/styles" Target="styles.xml"/>
</Relationships>""",
    "xl/styles.xml": f"""<styleSheet xmlns="{_MAIN}">
<numFmts count="2">
<numFmt numFmtId="164" formatCode="yyyy-mm-dd hh:mm:ss &quot;UTC&quot;"/>
<numFmt numFmtId="165" formatCode="yyyy-mm-dd"/>
</numFmts>
<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="2">
<fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>
</fills>
<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>
<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
<cellXfs count="3">
<xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
<xf numFmtId="164" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="165" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>
</cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
</styleSheet>""",
}


def xlsx_file(title: str, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """One sheet, whose header and first column stay in view."""
    workbook = f"""<workbook xmlns="{_MAIN}" xmlns:r="{_RELATION}">
<bookViews><workbookView/></bookViews>
<sheets><sheet name="{escape(title)}" sheetId="1" r:id="rId1"/></sheets>
</workbook>"""
    file = io.BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in (_FIXED_PARTS | {"xl/workbook.xml": workbook}).items():
            archive.writestr(name, _DECLARATION + xml)
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            for lines in chunks(_sheet(header, rows), 100):
                sheet.write("".join(lines).encode())
    return file.getvalue()


def _sheet(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Iterator[str]:
    yield f"""{_DECLARATION}<worksheet xmlns="{_MAIN}">
<sheetViews><sheetView workbookViewId="0">
<pane xSplit="1" ySplit="1" topLeftCell="B2" activePane="bottomRight" state="frozen"/>
</sheetView></sheetViews>
<cols><col min="1" max="{len(header)}" width="{COLUMN_WIDTH}" customWidth="1"/></cols>
<sheetData>"""
    columns = list(islice(_column_names(), len(header)))
    for number, row in enumerate(chain([header], rows), 1):
        cells = [
            _cell(f"{column}{number}", value)
            for column, value in zip(columns, row, strict=True)
            if value not in (None, "")
        ]
        yield f'<row r="{number}">{"".join(cells)}</row>'
    yield "</sheetData></worksheet>"


def _column_names() -> Iterator[str]:
    """A to Z, then AA, AB and so on."""
    for length in count(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))


def _cell(place: str, value: Cell) -> str:
    if isinstance(value, bool):
        return f'<c r="{place}" t="b"><v>{value:d}</v></c>'
    if isinstance(value, (float, int)) and math.isfinite(value):
        return f'<c r="{place}"><v>{value}</v></c>'
    if isinstance(value, date) and value.year >= FIRST_YEAR:
        return _date_cell(place, value)
    text = _escaped(str(value)[:MAX_TEXT_LENGTH])
    return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _date_cell(place: str, value: date) -> str:
    if isinstance(value, datetime):
        days = (value.replace(tzinfo=None) - DAY_ZERO) / timedelta(days=1)
        return f'<c r="{place}" s="{TIME_STYLE}"><v>{days}</v></c>'
    return f'<c r="{place}" s="{DAY_STYLE}"><v>{(value - DAY_ZERO.date()).days}</v></c>'


def _escaped(text: str) -> str:
    text = NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    # An XML parser would drop a bare carriage return.
    return escape(text, quote=False).replace("\r", "&#13;")
