"""The options `order` and `bins` as lines of text, for the command line and the console.

    grade=A, B, C
    income=20000, 40000
    purpose=[car, boat] [house, "land, with a house", (missing)]

A name in double quotes is read as in JSON.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from service.core.errors import InvalidInput
from service.core.expressions import DOTTED_THOUSANDS
from service.core.formatting import quote
from service.core.values import is_number

MISSING = "(missing)"
QUOTED = r'"(?:[^"\\]|\\.)*"'
LINE = re.compile(rf'\s*({QUOTED}|[^="]+)\s*=(.*)', re.DOTALL)
ITEM = re.compile(rf'\s*({QUOTED}\s*|[^,"\s][^,"]*)(?:,|$)')
GROUP = re.compile(rf'\s*\[((?:{QUOTED}|[^"\[\]])*)\]\s*(?:,|$|(?=\[))')
ORDER_FORM = "FEATURE=LOW, MIDDLE, HIGH"
BINS_FORM = "FEATURE=20000, 40000 or FEATURE=[car, boat] [house]"


def orders_from(lines: Iterable[str]) -> dict[str, list[Any]]:
    orders: dict[str, list[Any]] = {}
    for line in lines:
        try:
            feature, levels = _split(line)
            orders.setdefault(feature, []).extend(_levels(levels))
        except ValueError:
            raise InvalidInput(_advice("order", line, ORDER_FORM)) from None
    return orders


def bins_from(lines: Iterable[str]) -> dict[str, list[Any]]:
    """A feature may have several lines."""
    bins: dict[str, list[Any]] = {}
    for line in lines:
        try:
            feature, text = _split(line)
            bins.setdefault(feature, []).extend(_groups(text) if "[" in text else _knots(text))
        except ValueError:
            raise InvalidInput(_advice("bins", line, BINS_FORM)) from None
    return bins


def as_lines(by_feature: Mapping[str, list[Any]] | None) -> str:
    """The reverse of `orders_from` and of `bins_from`."""
    features = (by_feature or {}).items()
    return "\n".join(f"{_written(name)}={as_text(values)}" for name, values in features)


def _advice(option: str, line: str, form: str) -> str:
    return (
        f"Write the {option} {quote(line)} as {form}. Put a name with a comma or a bracket in "
        "double quotes, and write a number without a mark for thousands."
    )


def _split(line: str) -> tuple[str, str]:
    parts = LINE.fullmatch(line)
    if not parts:
        raise ValueError(line)
    return _name(parts[1]), parts[2].strip()


def _pieces(pattern: re.Pattern[str], text: str) -> list[str]:
    """The pattern's group in each of the matches that make up the whole text."""
    pieces = []
    position = 0
    while position < len(text):
        found = pattern.match(text, position)
        if not found:
            raise ValueError(text)
        pieces.append(found[1].strip())
        position = found.end()
    return pieces


def _levels(text: str) -> list[str | None]:
    return [None if item == MISSING else _name(item) for item in _pieces(ITEM, text)]


def _groups(text: str) -> list[list[str | None]]:
    return [_levels(group) for group in _pieces(GROUP, text)]


def _knots(text: str) -> list[float]:
    items = _pieces(ITEM, text)
    # 20,000 would be the two knots 20 and 0.
    if not all(is_number(item) and not re.match(r"0\d", item) for item in items):
        raise ValueError(text)
    for item in items:
        check_is_one_number(item)
    return [float(item) for item in items]


def check_is_one_number(knot: str) -> None:
    """Raises ValueError for a knot such as 40.000."""
    if DOTTED_THOUSANDS.fullmatch(knot):
        raise ValueError(
            f"{knot} is read as {float(knot):g}; write that, or {knot.replace('.', '')}"
        )


def _name(text: str) -> str:
    return json.loads(text) if text.startswith('"') else text.strip()


def as_text(values: list[Any]) -> str:
    """One feature's levels, knots or groups."""
    if values and isinstance(values[0], list):
        return " ".join(f"[{as_text(group)}]" for group in values)
    return ", ".join(map(_written, values))


def _written(value: str | float | None) -> str:
    if value is None:
        return MISSING
    if not isinstance(value, str):
        return repr(value).removesuffix(".0")
    if not value.isprintable():
        return json.dumps(value)
    is_plain = value == value.strip() and value != MISSING and not re.search(r'[,"=\[\]]', value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)
