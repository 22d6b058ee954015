"""Noticing a new feature that should be none, or that was most likely read wrongly."""

import re

import polars as pl

from service.domain.formatting import quote
from service.domain.values import NUMBER
from service.ingest.columns.column import TEXT, VALUE, Column
from service.ingest.columns.numbers import FEW_LEVELS
from service.ingest.names import plain_name

ID_NAME = re.compile(r"(?i:^|.*[\s_-])(?i:id|uuid|ref|key)|.*[a-z](Id|ID)")
OUTCOME_NAME = re.compile(r"outcome|gain|loss|reali[sz]ed_profit|misclassification(_cost)?")
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|[A-Za-z]{3}-\d+)$"
DECORATED_NUMBER = r"^[-+(]?[$€£¥]?\s?-?\d[\d.,' \u00a0\u202f]*\s?([%$€£)]|[A-Za-z]+)?$"
# A code is in at least so many rows. Only a few codes share a column.
FEWEST_CODED, MOST_CODES = 3, 5
CODES = "has values that look like codes and not amounts"
COUNT = pl.col("count")


def feature_warning(column: Column) -> str | None:
    name, values = column.name, column.frame["value"].drop_nulls()
    if values.is_empty():
        return f"{name!r} has no values."
    if OUTCOME_NAME.fullmatch(plain_name(name)):
        return f"{name!r} looks like an outcome or a cost, but is read as a feature."
    counts = values.to_frame().group_by("value", maintain_order=True).len("count")
    doubt = _category_doubt(counts) if values.dtype == pl.String else _number_doubt(column, counts)
    if not doubt and len(counts) == len(values) > 1 and _counts_rows(name, values):
        doubt = "looks like an id; name it with id_column, or ignore it."
    return doubt and f"{name!r} {doubt}"


def _category_doubt(counts: pl.DataFrame) -> str | None:
    levels = counts["value"]
    if levels.str.contains(DATE).all():
        return "looks like a date; name it with date_column, or ignore it."
    words = counts.filter(~VALUE.str.contains(f"^(?-u:{NUMBER.pattern})$"))
    if len(words) and 2 * words["count"].sum() < counts["count"].sum():
        return f"holds mostly numbers, but {quote(words['value'].min())} made it a category."
    if levels.str.contains(DECORATED_NUMBER).sum() > 0.9 * len(levels):
        return (
            "was read as a category, although it looks like numbers. If it is one, "
            "write it as plain numbers such as 1234.5 and import it into a new data set."
        )
    spellings = words.select(VALUE, loose=VALUE.str.to_lowercase().str.replace_all(r"\s+", " "))
    if len(alike := spellings.filter(pl.col("loose").is_duplicated()).sort("loose", "value")):
        return f"has both {quote(alike[0, 0])} and {quote(alike[1, 0])}, as two categories."
    return None


def _number_doubt(column: Column, counts: pl.DataFrame) -> str | None:
    # 007 may be a branch, and 1- among a few numbers a grade.
    code = r"^0\d+$|^\d-$" if len(counts) <= FEW_LEVELS else r"^0\d+$"
    if odd := column.first(VALUE.is_not_null() & TEXT.str.contains(code)):
        return (
            f"was read as numbers, but {odd['text']!r} looks like a code; "
            "if so, name the column with the option category."
        )
    if codes := [f"{each:.0f}" for each in _special_codes(counts)]:
        return (
            f"{CODES}: {', '.join(codes)}. Give their meanings as special_values when you train. "
            f"If they just mean no value, use the option missing, as in {column.name}:{codes[0]}."
        )
    return None


def _special_codes(counts: pl.DataFrame) -> list[float]:
    """Whole numbers that recur and lie apart: a few below 0, or one far beyond all others."""
    lowest = counts.bottom_k(MOST_CODES + 1, by="value").sort("value")
    negative, others = lowest.filter(VALUE < 0), lowest.filter(VALUE >= 0)
    are_coded = (VALUE % 1 == 0).all() & (COUNT.max() >= FEWEST_CODED)
    if len(negative) and len(others) and negative.select(are_coded).item():
        # A scale such as -2, -1, 0, 1, 2 has no gap.
        has_gap = others[0, 0] - negative[-1, 0] > 1
        if has_gap or (len(negative) == 1 and len(counts) > 5 * FEW_LEVELS):
            return negative["value"].to_list()
    if len(counts) <= MOST_CODES:
        return []
    highest = counts.top_k(2, by="value").sort("value", descending=True)
    fewest = max(FEWEST_CODED, int(counts["count"].sum()) / 100)
    for ends, other_end in ((highest, lowest[0, 0]), (lowest, highest[0, 0])):
        (value, count), (nearest, _) = ends.head(2).rows()
        gap, spread = abs(value - nearest), abs(nearest - other_end)
        is_nines = re.fullmatch(r"-?9{2,}\.0", str(value))
        is_apart = gap > (0.1 if is_nines else 3) * spread
        if value and value.is_integer() and count >= fewest and is_apart:
            return [value]
    return []


def _counts_rows(name: str, unique: pl.Series) -> bool:
    if ID_NAME.fullmatch(name) or len(unique) <= FEW_LEVELS:
        return bool(ID_NAME.fullmatch(name))
    is_run = (VALUE % 1 == 0).all() & (VALUE.max() - VALUE.min() < 2 * len(unique))
    return unique.dtype == pl.String or unique.to_frame().select(is_run).item()
