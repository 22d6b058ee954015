"""Noticing a new feature that should be none, or that was most likely read wrongly."""

import re

import polars as pl

from service.core.notices import Notice, notice
from service.core.values import NUMBER
from service.data.reading.columns.column import TEXT, VALUE, Column
from service.data.reading.columns.numbers import FEW_LEVELS
from service.data.reading.table import plain_name

# The last two are what a data frame's index comes to be called in a CSV file.
ID_NAME = re.compile(r"(?i:^|.*[\s_-])(?i:id|uuid|ref|key)|.*[a-z](Id|ID)|column_1|Unnamed: 0")
OUTCOME_NAME = re.compile(r"outcome|gain|loss|reali[sz]ed_profit|misclassification(_cost)?")
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|[A-Za-z]{3}-\d+)$"
DECORATED_NUMBER = r"^[-+(]?[$€£¥]?\s?-?\d[\d.,' \u00a0\u202f]*\s?([%$€£)]|[A-Za-z]+)?$"
# A special code, such as -999, is in at least so many rows. Only a few codes share a column.
MIN_CODED_ROWS = 3
MAX_CODES = 5
COUNT = pl.col("count")


def feature_warning(column: Column) -> Notice | None:
    name = column.name
    values = column.frame["value"].drop_nulls()
    if values.is_empty():
        return notice("no_values", name)
    if OUTCOME_NAME.fullmatch(plain_name(name)):
        return notice("looks_like_outcome", name)
    counts = values.to_frame().group_by("value", maintain_order=True).len("count")
    if values.dtype == pl.String:
        warning = _category_warning(column, counts)
    else:
        warning = _number_warning(column, counts)
    are_unique = len(counts) == len(values) > 1
    if not warning and are_unique and _looks_like_id(name, values):
        return notice("looks_like_id", name)
    return warning


def _category_warning(column: Column, counts: pl.DataFrame) -> Notice | None:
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
    alike = spellings.filter(pl.col("loose").is_duplicated()).sort("loose", "value")
    if len(alike):
        return notice("two_spellings", name, value=alike["value"].head(2).to_list())
    return None


def _number_warning(column: Column, counts: pl.DataFrame) -> Notice | None:
    # 007 may be a branch, and 1- among a few numbers a grade.
    code = r"^0\d+$|^\d-$" if len(counts) <= FEW_LEVELS else r"^0\d+$"
    if odd := column.first(VALUE.is_not_null() & TEXT.str.contains(code)):
        return notice("looks_like_category", column.name, value=odd["text"])
    if codes := _special_codes(counts):
        return notice("looks_like_codes", column.name, codes=codes)
    return None


def _special_codes(counts: pl.DataFrame) -> list[float]:
    """Whole numbers that recur and lie apart: a few below 0, or one far beyond all others."""
    lowest = counts.bottom_k(MAX_CODES + 1, by="value").sort("value")
    return _negative_codes(lowest, len(counts)) or _outlying_code(counts, lowest)


def _negative_codes(lowest: pl.DataFrame, distinct_values: int) -> list[float]:
    negative = lowest.filter(VALUE < 0)
    others = lowest.filter(VALUE >= 0)
    are_coded = (VALUE % 1 == 0).all() & (COUNT.max() >= MIN_CODED_ROWS)
    if negative.is_empty() or others.is_empty() or not negative.select(are_coded).item():
        return []
    # A scale such as -2, -1, 0, 1, 2 has no gap.
    has_gap = others["value"][0] - negative["value"][-1] > 1
    is_one_among_many = len(negative) == 1 and distinct_values > 5 * FEW_LEVELS
    return negative["value"].to_list() if has_gap or is_one_among_many else []


def _outlying_code(counts: pl.DataFrame, lowest: pl.DataFrame) -> list[float]:
    """The highest or the lowest value, if it recurs and lies far from the rest."""
    if len(counts) <= MAX_CODES:
        return []
    highest = counts.top_k(2, by="value").sort("value", descending=True)
    min_rows = max(MIN_CODED_ROWS, int(counts["count"].sum()) / 100)
    for end, other_end in ((highest, lowest), (lowest, highest)):
        value, count = end.row(0)
        nearest = end["value"][1]
        gap = abs(value - nearest)
        spread = abs(nearest - other_end["value"][0])
        is_nines = re.fullmatch(r"-?9{2,}\.0", str(value))
        is_apart = gap > (0.1 if is_nines else 3) * spread
        if value and value.is_integer() and count >= min_rows and is_apart:
            return [value]
    return []


def _looks_like_id(name: str, unique: pl.Series) -> bool:
    """For a column in which no value recurs."""
    if ID_NAME.fullmatch(name):
        return True
    if len(unique) <= FEW_LEVELS:
        return False
    if unique.dtype == pl.String:
        return True
    is_serial_number = (VALUE % 1 == 0).all() & (VALUE.max() - VALUE.min() < 2 * len(unique))
    return unique.to_frame().select(is_serial_number).item()
