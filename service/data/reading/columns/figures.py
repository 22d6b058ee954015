"""`read_figure` for a whole column.

Cells such as $1,234.50 have few different shapes once their digits are all 9 or 0. `read_figure`
judges each shape, and expressions then take the digits of each cell.
"""

import math

import polars as pl

from service.core.number_formats import (
    CURRENCY,
    DIGITS,
    LOOKALIKES,
    MAX_FIGURE_LENGTH,
    ONE_GROUP,
    PERCENT,
    read_figure,
)
from service.core.values import NUMBER
from service.data.reading.columns.column import NATIVE, TEXT, map_distinct

POINT = pl.col("point")
COMMA = pl.col("comma")
UNIT = pl.col("unit")
IS_PLAIN = TEXT.str.contains(f"^(?-u:{NUMBER.pattern})$")
SHAPE = pl.Struct({"point": pl.Float64, "comma": pl.Float64, "unit": pl.String})
# Far fewer shapes than a column of names or references has.
MAY_BE_FIGURE = rf"^[^0-9]*{DIGITS}[^0-9]*$|^[^0-9]{{0,5}} *- *[^0-9]{{0,5}}$"


def with_figures(cells: pl.DataFrame) -> pl.DataFrame:
    """Adds a `Figure`'s fields to a `TextTable.column`. `unit` is null where there is no figure."""
    cells = cells.with_columns(plain=IS_PLAIN, has_point=TEXT.str.contains(".", literal=True))
    cells = cells.with_columns(
        point=pl.when("plain").then(TEXT.cast(pl.Float64, strict=False)),
        unit=pl.when("plain").then(pl.lit("")),
    )
    cells = cells.with_columns(comma=pl.when(~pl.col("has_point")).then(POINT))
    if cells["has_point"].any():
        grouped = pl.when(TEXT.str.contains(f"^{ONE_GROUP.pattern}$")).then(TEXT)
        thousands = grouped.str.replace(".", "", literal=True).cast(pl.Float64)
        cells = cells.with_columns(COMMA.fill_null(thousands))
    is_other = ~pl.col("plain") & TEXT.str.len_chars().is_between(2, MAX_FIGURE_LENGTH)
    others = cells.select(pl.when(is_other).then(TEXT)).to_series()
    if others.count():
        decorated = _decorated(others.str.replace_many(LOOKALIKES))
        cells = cells.with_columns(pl.coalesce(name, decorated[name]) for name in decorated.columns)
    # A format's own numbers have no decimal mark to doubt.
    return cells.with_columns(comma=pl.when(NATIVE).then(POINT).otherwise(COMMA))


def _decorated(texts: pl.Series) -> pl.DataFrame:
    """The `point`, `comma` and `unit` of texts that are no plain numbers."""
    candidates = texts.to_frame("text").select(pl.when(TEXT.str.contains(MAY_BE_FIGURE)).then(TEXT))
    shapes = map_distinct(candidates["text"].str.replace_all("[1-8]", "9"), _judge_shape, SHAPE)
    parts = shapes.struct.unnest().with_columns(candidates["text"])
    # The point of the currency in Fr.5 is no decimal mark.
    digits = pl.when(UNIT.is_not_null()).then(TEXT).str.extract(f"(?:{CURRENCY})?({DIGITS})")
    scale = pl.when(UNIT == PERCENT).then(pl.lit("e-2")).otherwise(pl.lit(""))

    def magnitude(thousands_separator: str) -> pl.Expr:
        ungrouped = pl.col("digits").str.replace_all(f"[{thousands_separator}' ]", "")
        return (ungrouped.str.replace(",", ".") + scale).cast(pl.Float64, strict=False)

    parts = parts.with_columns(digits=digits.fill_null("0"))
    return parts.select(POINT * magnitude(","), COMMA * magnitude("."), UNIT)


def _judge_shape(shape: str) -> dict[str, object] | None:
    """The unit, and the sign under each decimal mark that the shape allows."""
    figure = read_figure(shape)
    if not figure:
        return None
    return {"point": _sign(figure.point), "comma": _sign(figure.comma), "unit": figure.unit}


def _sign(number: float | None) -> float | None:
    return None if number is None else math.copysign(1, number)
