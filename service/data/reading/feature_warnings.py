"""Noticing a new feature that should be none, or that was most likely read wrongly."""

import re

import polars as pl

from service.core.notices import Notice, notice
from service.core.values import NUMBER
from service.data.reading.columns.column import TEXT, VALUE, Column
from service.data.reading.columns.numbers import FEW_LEVELS
from service.data.reading.names import plain_name

# The last two are what a data frame's index comes to be called in a CSV file.
ID_NAME = re.compile(r"(?i:^|.*[\s_-])(?i:id|uuid|ref|key)|.*[a-z](Id|ID)|column_1|Unnamed: 0")
OUTCOME_NAME = re.compile(r"outcome|gain|loss|reali[sz]ed_profit|misclassification(_cost)?")
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|[A-Za-z]{3}-\d+)$"
DECORATED_NUMBER = r"^[-+(]?[$€£¥]?\s?-?\d[\d.,' \u00a0\u202f]*\s?([%$€£)]|[A-Za-z]+)?$"
# A code is in at least so many rows. Only a few codes share a column.
FEWEST_CODED, MOST_CODES = 3, 5
COUNT = pl.col("count")


def feature_warning(column: Column) -> Notice | None:
    name, values = column.name, column.frame["value"].drop_nulls()
    if values.is_empty():
        return notice("no_values", name)
    if OUTCOME_NAME.fullmatch(plain_name(name)):
        return notice("looks_like_outcome", name)
    counts = values.to_frame().group_by("value", maintain_order=True).len("count")
    is_category = values.dtype == pl.String
    doubt = _category_doubt(column, counts) if is_category else _number_doubt(column, counts)
    if not doubt and len(counts) == len(values) > 1 and _counts_rows(name, values):
        return notice("looks_like_id", name)
    return doubt


def _category_doubt(column: Column, counts: pl.DataFrame) -> Notice | None:
    name = column.name
    levels = counts["value"]
    if levels.str.contains(DATE).all():
        return notice("looks_like_date", name)
    words = counts.filter(~VALUE.str.contains(f"^(?-u:{NUMBER.pattern})$"))
    if len(words) and 2 * words["count"].sum() < counts["count"].sum():
        return notice("looks_like_numbers.mostly", name, value=words["value"].min())
    is_number = VALUE.str.contains(DECORATED_NUMBER)
    numbers = counts.filter(is_number)
    if len(numbers) > 0.9 * len(levels):
        if 2 * numbers["count"].sum() > counts["count"].sum():
            return notice("looks_like_numbers", name)
        row, stray = column.frame.filter(is_number).select("row", "text").row(0)
        return notice("stray_numbers", name, value=stray, row=row)
    spellings = words.select(VALUE, loose=VALUE.str.to_lowercase().str.replace_all(r"\s+", " "))
    if len(alike := spellings.filter(pl.col("loose").is_duplicated()).sort("loose", "value")):
        return notice("two_spellings", name, value=alike["value"].head(2).to_list())
    return None


def _number_doubt(column: Column, counts: pl.DataFrame) -> Notice | None:
    # 007 may be a branch, and 1- among a few numbers a grade.
    code = r"^0\d+$|^\d-$" if len(counts) <= FEW_LEVELS else r"^0\d+$"
    if odd := column.first(VALUE.is_not_null() & TEXT.str.contains(code)):
        return notice("looks_like_category", column.name, value=odd["text"])
    if codes := _special_codes(counts):
        return notice("looks_like_codes", column.name, codes=codes)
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
