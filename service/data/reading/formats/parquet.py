"""Parquet."""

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
from service.data.reading.names import matching
from service.data.reading.table import Table

NESTED = "holds more than one value; ignore the column, or save it flat"
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# The lengths of pandas' periods.
IN_MONTHS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
IN_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}
DAY = IN_SECONDS["D"]

# Polars has no other way to open a file with a time zone such as +05:30.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


def read_parquet(data: bytes, ignored: Collection[str]) -> Table:
    """An ignored column is not read, so it may hold anything."""
    try:
        file = pl.scan_parquet(io.BytesIO(data))
        schema = file.collect_schema()
        check_table_size(file.select(pl.len()).collect().item(), len(schema))
        skipped = {matching(name, schema) for name in ignored}
        columns = [
            each
            for place, (name, kind) in enumerate(schema.items())
            for each in _as_text(place, name, pl.Null() if name in skipped else kind)
        ]
        cells = file.with_columns(columns).select(c.meta.output_name() for c in columns).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InvalidInput(
            f"The file is not sound Parquet ({quote(str(error))}); export it again."
        ) from None
    numbered = cells.with_row_index("row", 1).cast({"row": pl.Int64})
    return Table(FileForm(format="parquet"), numbered, schema.names())


def _as_text(place: int, name: str, kind: pl.DataType) -> Iterator[pl.Expr]:
    column = pl.lit(None) if kind == pl.Null else pl.nth(place)
    if isinstance(kind, pl.Extension) and kind.ext_name() == "pandas.period":
        frequency = json.loads(kind.ext_metadata() or "{}").get("freq", "")
        column = _start_of_period(column.ext.storage(), frequency, name)
        kind = pl.Datetime()
    if kind.is_nested():
        raise invalid([Fault(None, name, NESTED)])
    if kind.is_float():
        column = column.fill_nan(None)
    elif kind.is_decimal():
        column = column.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$|\.0+$", "${1}")
    elif isinstance(kind, pl.Datetime):
        if kind.time_zone and kind.time_zone.startswith(("+", "-")):
            column = column.dt.convert_time_zone("UTC")
        zone = "%:z" if kind.time_zone else ""
        column = column.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").str.strip_suffix("T00:00:00")
    elif kind == pl.Duration:
        column = column.dt.to_string("polars")
    yield column.cast(pl.String).fill_null("").alias(str(place))
    if kind.is_float() or kind.is_decimal():
        yield column.is_not_null().alias(f"native {place}")


def _start_of_period(count: pl.Expr, frequency: str, name: str) -> pl.Expr:
    """pandas counts periods from 1970. Q-MAR are the quarters of a year that ends in March."""
    length, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if length in IN_MONTHS and (end or "DEC") in MONTHS:
        months = count * IN_MONTHS[length] - (11 - MONTHS.index(end or "DEC"))
        return pl.datetime(1970 + months // 12, months % 12 + 1, 1)
    if length == "W" and end in WEEKDAYS:
        # The week 0 of W-SUN starts ten days before 1970.
        days = 7 * count + WEEKDAYS.index(end) - 10
        return pl.from_epoch(days * DAY, "s")
    if length in IN_SECONDS:
        return pl.from_epoch(count * IN_SECONDS[length], "s")
    raise invalid([Fault(None, name, notice("unknown_period", frequency=frequency))])
