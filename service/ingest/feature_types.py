"""Telling numbers from categories, and noticing columns that should not be features."""

import re
from collections.abc import Sequence

from service.domain.formatting import quote
from service.domain.values import FeatureType, Value, is_missing, is_number
from service.ingest.names import plain_name

# Up to this many different numbers, recurring text among them may be a level such as "4+".
FEW_LEVELS = 20
ID_NAME = re.compile(r"(?i:^|.*[\s_-])(?i:id|uuid|ref|key)|.*[a-z](Id|ID)")
DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|[A-Za-z]{3}-\d+")
DECORATED_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?-?\d[\d.,' \u00a0\u202f]*\s?([%$€£)]|[A-Za-z]+)?")
OUTCOME_NAME = re.compile(r"outcome|gain|loss|reali[sz]ed_profit|misclassification(_cost)?")


def infer_type(values: Sequence[Value]) -> FeatureType | None:
    """None if there is nothing to go by."""
    present = [value for value in values if not is_missing(value)]
    numbers = [value for value in present if is_number(value)]
    if not present:
        return None
    return type_by_counts(len(numbers), len(present) - len(numbers), len(set(numbers)))


def type_by_counts(numbers: int, words: int, different_numbers: int) -> FeatureType:
    """A few words among many numbers are taken for mistakes, to be refused cell by cell."""
    if words >= numbers:
        return "category"
    is_level = words > max(1, (numbers + words) // 100) and different_numbers <= FEW_LEVELS
    return "category" if is_level else "number"


def advice_on_words(is_known: bool) -> str:
    """For a word among a feature's numbers."""
    if is_known:
        return "the data set holds numbers here"
    return "correct it, or name the column with the option category"


def feature_warning(name: str, kind: FeatureType | None, values: Sequence[Value]) -> str | None:
    """A warning about a new feature, given its typed values."""
    present = [value for value in values if value is not None]
    if not present:
        return f"{name!r} has no values."
    if OUTCOME_NAME.fullmatch(plain_name(name)):
        return f"{name!r} looks like an outcome or a cost, but was stored as a feature."
    distinct = set(present)
    texts = [value for value in distinct if isinstance(value, str)]
    if texts and all(DATE.fullmatch(text) for text in texts):
        return f"{name!r} looks like a date; name it with date_column, or ignore it."
    words = sorted(text for text in texts if not is_number(text))
    if words and 2 * sum(map(is_number, present)) > len(present):
        return f"{name!r} holds mostly numbers, but {quote(words[0])} made it a category."
    if sum(bool(DECORATED_NUMBER.fullmatch(text)) for text in texts) > 0.9 * len(distinct):
        return (
            f"{name!r} was read as a category, although it looks like numbers. If it is one, "
            "write it as plain numbers such as 1234.5 and import it into a new data set."
        )
    spellings: dict[str, str] = {}
    for word in words:
        if (first := spellings.setdefault(" ".join(word.casefold().split()), word)) != word:
            return f"{name!r} has both {quote(first)} and {quote(word)}, as two categories."
    if len(distinct) == len(present) > 1 and _counts_rows(name, kind, present):
        return f"{name!r} looks like an id; name it with id_column, or ignore it."
    return None


def _counts_rows(name: str, kind: FeatureType | None, unique_values: list) -> bool:
    if ID_NAME.fullmatch(name):
        return True
    if len(unique_values) <= FEW_LEVELS:
        return False
    if kind == "category":
        return True
    whole = all(isinstance(value, int) for value in unique_values)
    return whole and max(unique_values) - min(unique_values) < 2 * len(unique_values)
