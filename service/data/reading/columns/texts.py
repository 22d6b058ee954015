"""Columns of text: categories, ids and outcomes."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from cssvm.scoring import boolean_levels
from service.core.application import NOT_TAKEN_UP
from service.core.input_rules import NO_VALUE, InputRule, cell_text
from service.core.notices import notice
from service.core.size_limits import MAX_NAME_LENGTH
from service.core.values import as_category
from service.data.reading.columns.column import LOWER, NATIVE, TEXT, VALUE, Column, map_distinct
from service.data.reading.table_detection import TOTAL

# By the key of its warning, the pattern of an id that is most likely none.
ODD_IDS = {
    "odd_id.number": r"\d+\.0|\d([.,]\d+)?[eE]\+\d\d",
    "odd_id.missing": r"(?i)null|#?n/a|nan|\\N",
    "odd_id.total": TOTAL.pattern,
}
UNMAPPED = "unmapped"
# The spellings that need no option.
OWN_OUTCOMES = {
    "good": "good",
    "bad": "bad",
    "not_taken_up": NOT_TAKEN_UP,
    "not taken up": NOT_TAKEN_UP,
}


def read_categories(column: Column, rule: InputRule) -> None:
    """`InputRule.read` for a whole column. It works on the distinct texts, which are few."""
    spaced = TEXT.str.replace_all("\u00a0", " ") if rule.plain_spaces else TEXT
    level = spaced.str.normalize("NFC").str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    levels = column.frame.select(TEXT.unique()).with_columns(value=level)
    synonyms = {"true": "true", "false": "false", "": None} | rule.synonyms
    meaning = VALUE.str.to_lowercase().replace_strict(
        synonyms, default=VALUE, return_dtype=pl.String
    )
    column.set(value=TEXT.replace_strict(levels["text"], levels.select(meaning).to_series()))


def read_new_categories(column: Column, missing: Collection[str]) -> InputRule:
    """Read a feature that has no rule yet, and return its rule."""
    blanks = {*missing, *NO_VALUE}
    if not _holds_codes(column):
        blanks.add("na")
    rule = InputRule("category", tuple(sorted(blanks)), plain_spaces=True)
    read_categories(column, rule)
    # Three levels are enough to tell that it is no boolean.
    levels = column.frame["value"].drop_nulls().unique().head(3)
    return replace(rule, booleans=boolean_levels(levels))


def _holds_codes(column: Column) -> bool:
    """NA is Namibia or North America where it stands among such codes."""
    others = column.frame.select(TEXT.unique()).filter(~LOWER.is_in([*NO_VALUE, "na"]))["text"]
    are_codes = others.str.contains("^[A-Z]{2,4}$")
    return are_codes.all() or 2 * others.str.contains("^[A-Z]{2}$").sum() >= len(others)


def read_ids(column: Column) -> None:
    # Up to 15 digits, a format's own number is exact.
    whole = pl.when(NATIVE).then(TEXT.str.replace(r"^(\d{1,15})\.0$", "${1}")).otherwise(TEXT)
    column.set(value=whole.replace("", None))
    for key, pattern in ODD_IDS.items():
        if odd := column.first(VALUE.str.contains(f"^(?:{pattern})$")):
            column.warn(notice(key, application_id=odd["value"]))
    too_long = f"must have at most {MAX_NAME_LENGTH} characters"
    column.refuse(VALUE.str.len_chars() > MAX_NAME_LENGTH, lambda _: too_long)


def read_outcomes(
    column: Column, mapped: Mapping[str, str | None], missing: Collection[str]
) -> None:
    blanks = dict.fromkeys([*NO_VALUE, "na", *map(outcome_key, missing)])
    outcomes = blanks | OWN_OUTCOMES | dict(mapped)

    def outcome_of(text: str) -> str | None:
        return outcomes.get(outcome_key(text), UNMAPPED)

    column.set(value=map_distinct(column.frame["text"], outcome_of, pl.String))
    # Each value is named once: one mapping mends all its rows, and rare ones must show.
    column.refuse(
        (VALUE == UNMAPPED) & TEXT.is_first_distinct(),
        lambda cell: notice("unknown_outcome", value=cell),
    )


def outcome_key(cell: str) -> str:
    """One spelling of an outcome's value, whatever its case, spacing or decimal zeros."""
    text = unicodedata.normalize("NFKC", cell_text(cell))
    text = " ".join(text.split())
    # 1,0 is how a file with decimal commas writes 1.
    text = re.sub(r"^(\d+),(0+)$", r"\1", text)
    return (as_category(text) or "").casefold()
