"""The plain reading of one value as a number or a category, on which `input_rules` builds.

Stored decisions are replayed through these functions: a value that they accept today must keep
its meaning.
"""

import re
import unicodedata
from typing import Literal

from service.core.formatting import quote

Value = bool | int | float | str | None
FeatureType = Literal["number", "category"]

NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
WHOLE_DECIMAL = re.compile(r"(-?\d+)\.0+", re.ASCII)
# These mean "missing" only among numbers: among categories, NA may be Namibia.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
MAX_NUMBER = 1e100


def is_missing(value: Value) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in MISSING)


def is_number(value: object) -> bool:
    if isinstance(value, str):
        return NUMBER.fullmatch(value.strip()) is not None
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_number(value: Value) -> int | float | None:
    """None if it is missing, and an int if it is whole. Raises ValueError if it is no number."""
    if type(value) is float or type(value) is int:  # by far the commonest, and not a boolean
        number = value
    elif value is not None and is_number(value):
        number = float(value) if isinstance(value, str) else value
    elif is_missing(value):
        return None
    else:
        raise ValueError(f"{quote(value)} is not a number")
    if not abs(number) <= MAX_NUMBER:
        raise ValueError(f"must be a finite number, at most {MAX_NUMBER:g} in size")
    return int(number) if abs(number) < 2**53 and number == int(number) else float(number)


def as_category(value: Value) -> str | None:
    """One spelling for 1, 1.0 and "1", and one for true and "TRUE"."""
    if value is None:
        return None
    text = unicodedata.normalize("NFC", str(value).strip())
    if text.lower() in ("true", "false"):
        return text.lower()
    if whole := WHOLE_DECIMAL.fullmatch(text):
        return whole[1]
    return text or None


def as_type(value: Value, kind: FeatureType) -> Value:
    return as_number(value) if kind == "number" else as_category(value)
