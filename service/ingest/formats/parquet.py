"""Parquet."""

import io
from collections.abc import Collection, Iterator

import polars as pl

from service.domain.errors import Fault, InvalidInput, invalid
from service.domain.formatting import quote
from service.domain.size_limits import check_table_size
from service.ingest.descriptions import FileForm
from service.ingest.names import matching
from service.ingest.table import Table

NESTED = "holds more than one value; ignore the column, or save it flat"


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
    if kind.is_nested():
        raise invalid([Fault(None, name, NESTED)])
    if kind.is_float():
        column = column.fill_nan(None)
    elif kind.is_decimal():
        column = column.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$|\.0+$", "${1}")
    elif isinstance(kind, pl.Datetime):
        zone = "%:z" if kind.time_zone else ""
        column = column.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{zone}").str.strip_suffix("T00:00:00")
    elif kind == pl.Duration:
        column = column.dt.to_string("polars")
    yield column.cast(pl.String).fill_null("").alias(str(place))
    if kind.is_float() or kind.is_decimal():
        yield column.is_not_null().alias(f"native {place}")
