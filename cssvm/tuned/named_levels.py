"""Reading the levels and knots that a caller names in `order` and `bins`.

A ValueError says what is wrong with one feature's. The caller adds the feature's name.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from cssvm.scoring.encoder import MAX_KNOWN_LEVELS
from cssvm.tuned.orders import Group, first_gap

MAX_KNOTS = 50
MAX_GROUPS = 100


@contextmanager
def about(option: str, feature: str) -> Iterator[None]:
    """Say in a ValueError which option and feature it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{option}[{feature!r}]: {error}.") from None


def read_order(given: Any, seen: Collection[str | None]) -> list[str]:
    """The levels from low to high, spelled as those that were `seen`."""
    if not _is_list(given) or any(map(_is_list, given)):
        raise ValueError("must be a list of levels, from low to high")
    [levels] = _spelled_as_seen([given], seen)
    if None in levels:
        raise ValueError("a missing value has no place in an order; leave it out")
    if len(levels) == 1:
        raise ValueError("an order needs at least two levels")
    _check_listed_once(levels, "is listed twice")
    return [level for level in levels if level is not None]


def read_groups(given: Any, seen: Collection[str | None]) -> list[Group]:
    """The groups of levels that share their points, spelled as those that were `seen`."""
    if not (_is_list(given) and len(given) and all(map(_is_list, given))):
        raise ValueError("it is a category, so give groups of levels, such as [['car', 'boat']]")
    if not all(map(len, given)):
        raise ValueError("a group is empty")
    if len(given) > MAX_GROUPS:
        raise ValueError(f"has {len(given):,} groups, and at most {MAX_GROUPS} are allowed")
    groups = [list(dict.fromkeys(group)) for group in _spelled_as_seen(given, seen)]
    _check_listed_once([level for group in groups for level in group], "is in two groups")
    return groups


def check_neighbours(groups: Iterable[Group], order: Sequence[str]) -> None:
    if gap := first_gap(groups, order):
        low, between, high = gap
        raise ValueError(
            f"{low!r} and {high!r} share a group, but {between!r} lies between them in the order; "
            "add it to that group, or split the group"
        )


def read_knots(given: Any, codes: Collection[float]) -> list[float]:
    """In rising order. `codes` are the number's special values."""
    if not (_is_list(given) and len(given) and all(map(is_number, given))):
        raise ValueError("it is a number, so give its knots, such as [20000, 40000]")
    if len(given) > MAX_KNOTS:
        raise ValueError(f"has {len(given):,} knots, and at most {MAX_KNOTS} are allowed")
    knots = sorted(float(knot) + 0.0 for knot in given)
    for knot in knots:
        if not math.isfinite(knot):
            raise ValueError(f"the knot {knot} is not finite; beyond the ends, points stay level")
        if knots.count(knot) > 1:
            raise ValueError(f"the knot {knot:.12g} is listed twice")
        if knot in codes:
            raise ValueError(f"{knot:.12g} is a special value, which has its own cell and no knot")
    return knots


def _spelled_as_seen(groups: Iterable[Iterable[Any]], seen: Collection[str | None]) -> list[Group]:
    """A level in none of the spellings seen stands for all that differ only in case or padding."""
    seen = set(seen)
    spellings = defaultdict(list)
    for level in sorted(filter(None, seen)):
        spellings[_key(level)].append(level)

    def meant_by(level: str | None) -> Sequence[str | None]:
        if level is None or level in seen:
            return [level]
        return spellings.get(_key(level)) or [level]

    return [[level for value in group for level in meant_by(as_level(value))] for group in groups]


def _key(level: str) -> str:
    return level.strip().casefold()


def _check_listed_once(levels: Group, problem: str) -> None:
    if len(levels) > MAX_KNOWN_LEVELS:
        raise ValueError(f"names {len(levels):,} levels; at most {MAX_KNOWN_LEVELS:,} are allowed")
    for level, count in Counter(levels).items():
        if count > 1:
            raise ValueError(f"{'a missing value' if level is None else repr(level)} {problem}")


def _is_list(value: Any) -> bool:
    """A set has no order, and a text is no list of its letters."""
    is_sequence = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    return is_sequence and not isinstance(value, str)


def as_level(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if is_missing(value):
        return None
    if is_number(value):
        # One missing value turns a column of whole numbers into floats.
        return str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def is_missing(value: Any) -> bool:
    """None, or anything that is not plainly equal to itself: NaN, NaT and pandas's NA."""
    same = value == value
    return value is None or not (same is True or same is np.True_)
