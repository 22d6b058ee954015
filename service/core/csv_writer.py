"""Writing CSV in which text stays text in a spreadsheet, and reading such text back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import polars as pl

MEDIA_TYPE = "text/csv; charset=utf-8"
EXCEL = "For opening in Excel: marks the file as UTF-8, and text such as 007 as text."
# Apostrophes already there count too, so that taking one off gives the text back.
FORMULA = r"^'*[-=+@\t\r\n]"
NEGATIVE = r"^-\d+(\.\d+)?$"
# What Excel would turn into a number or a date, even in quotes: 007, 1E5, 3-4, 12:30, 5%.
CONVERTIBLE = r"^'*[.,(]?\d[\d.,:/ eE+%)-]*$"
UNCHANGED_BY_EXCEL = r"^'*([1-9]\d{0,10}|0|\d{4}-\d\d-\d\d)$"


def _needs_apostrophe(text: pl.Expr, excel: bool) -> pl.Expr:
    is_formula = text.str.contains(FORMULA)
    if not excel:
        return is_formula & ~text.str.contains(NEGATIVE)
    is_converted = text.str.contains(CONVERTIBLE) & ~text.str.contains(UNCHANGED_BY_EXCEL)
    return is_formula | is_converted


def unescape_formulas(text: pl.Expr) -> pl.Expr:
    """Removes the apostrophes that `csv_chunks` adds."""
    return (
        pl.when(_needs_apostrophe(text, excel=True))
        .then(text.str.strip_prefix("'"))
        .otherwise(text)
    )


def csv_chunks(
    header: Sequence[str],
    pages: Iterable[pl.DataFrame],
    excel: bool = False,
    quoting: Literal["non_numeric", "necessary"] = "non_numeric",
) -> Iterator[str]:
    """The header's line, and then the lines of each page.

    Against CSV injection, text that a spreadsheet would run gets a leading apostrophe.
    With `excel`, so does text that it would convert.
    """

    def lines(frame: pl.DataFrame) -> str:
        text = pl.col(pl.String).replace("", None)
        escaped = pl.when(_needs_apostrophe(text, excel)).then("'" + text).otherwise(text)
        frame = frame.with_columns(escaped.name.keep())
        return frame.write_csv(include_header=False, line_terminator="\r\n", quote_style=quoting)

    # Excel needs a byte-order mark to read UTF-8.
    byte_order_mark = "\ufeff" if excel else ""
    yield byte_order_mark + lines(pl.DataFrame([list(header)], orient="row"))
    yield from map(lines, pages)
