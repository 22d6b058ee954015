"""Parquet files, whose typed columns become text like that of any other format."""

import io
import json
import os
import re
from collections.abc import Collection, Iterator

import polars as pl

from service.core.errors import Fault, InvalidInput, invalid
from service.core.formatting import quote
from service.core.notices import notice
from service.core.size_limits import check_table_size
from service.data.reading.descriptions import FileForm
from service.data.reading.table import TextTable, matching

NESTED = "holds more than one value; ignore the column, or save it flat"
TRAILING_ZEROS = r"(\.\d*[1-9])0+$|\.0+$"
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# The lengths of pandas' periods.
IN_MONTHS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
IN_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}
DAY = IN_SECONDS["D"]

# Polars has no other way to open a file with a time zone such as +05:30.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


def read_parquet(data: bytes, ignored: Collection[str]) -> TextTable:
    """An ignored column is not read, so it may hold anything."""
    try:
        file = pl.scan_parquet(io.BytesIO(data))
        schema = file.collect_schema()
        check_table_size(file.select(pl.len()).collect().item(), len(schema))
        skipped = {matching(name, schema) for name in ignored}
        columns: list[pl.Expr] = []
        for place, (name, kind) in enumerate(schema.items()):
            columns += _cell_columns(place, name, pl.Null() if name in skipped else kind)
        names = [column.meta.output_name() for column in columns]
        cells = file.with_columns(columns).select(names).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InvalidInput(
            f"The file is not sound Parquet ({quote(str(error))}); export it again."
        ) from None
    numbered = cells.with_row_index("row", 1).cast({"row": pl.Int64})
    return TextTable(FileForm(format="parquet"), numbered, schema.names())


def _cell_columns(place: int, name: str, kind: pl.DataType) -> Iterator[pl.Expr]:
    """A column's part of `TextTable.cells`: its text, and for numbers the `native` flag."""
    column = pl.lit(None) if kind == pl.Null else pl.nth(place)
    if isinstance(kind, pl.Extension) and kind.ext_name() == "pandas.period":
        frequency = json.loads(kind.ext_metadata() or "{}").get("freq", "")
        column = _start_of_period(column.ext.storage(), frequency, name)
        kind = pl.Datetime()
    if kind.is_nested():
        raise invalid([Fault(None, name, NESTED)])
    column = _ready_for_text(column, kind)
    yield column.cast(pl.String).fill_null("").alias(str(place))
    if kind.is_float() or kind.is_decimal():
        yield column.is_not_null().alias(f"native {place}")


def _ready_for_text(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Mend the types for which a plain cast would give the wrong text."""
    if kind.is_float():
        return column.fill_nan(None)
    if kind.is_decimal():
        return column.cast(pl.String).str.replace(TRAILING_ZEROS, "${1}")
    if isinstance(kind, pl.Datetime):
        if kind.time_zone and kind.time_zone.startswith(("+", "-")):
            column = column.dt.convert_time_zone("UTC")
        zone = "%:z" if kind.time_zone else ""
        return column.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").str.strip_suffix("T00:00:00")
    if kind == pl.Duration:
        return column.dt.to_string("polars")
    return column


def _start_of_period(count: pl.Expr, frequency: str, name: str) -> pl.Expr:
    """pandas counts periods from 1970. Q-MAR are the quarters of a year that ends in March."""
    length, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    last_month = end or "DEC"
    if length in IN_MONTHS and last_month in MONTHS:
        months = count * IN_MONTHS[length] - (11 - MONTHS.index(last_month))
        return pl.datetime(1970 + months // 12, months % 12 + 1, 1)
    if length == "W" and end in WEEKDAYS:
        # The week 0 of W-SUN starts ten days before 1970.
        days = 7 * count + WEEKDAYS.index(end) - 10
        return pl.from_epoch(days * DAY, "s")
    if length in IN_SECONDS:
        return pl.from_epoch(count * IN_SECONDS[length], "s")
    raise invalid([Fault(None, name, notice("unknown_period", frequency=frequency))])
