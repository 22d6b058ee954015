"""From named features to the numbers that the SVM sees.

Each value is first written as one number. That number then sets one of its feature's encoded
columns: the first to a scaled rank, or else a flag to 1.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.lines import Polyline, Polylines
from cssvm.scoring.rounding import MIN_ROWS_TO_NAME, round_end, round_number, round_outwards

FeatureType = Literal["number", "category"]
Value = bool | int | float | str | None
Column = Sequence[Value] | NDArray
Columns = Mapping[str, Column]

QUANTILES = 101
MAX_LEVELS = 50
MAX_KNOWN_LEVELS = 1000
RAREST_SHARE = 0.002
VALUES_AT_ONCE = 20_000
# This rank is encoded as 0.
MIDDLE = 0.5
# The number of a level that training lacked. Those of known levels start at 0.
UNKNOWN_LEVEL = -1
# Ranks are uniform, and this gives them a variance of 1.
RANK_SCALE = np.sqrt(12)
BOOLEANS = {"false": False, "no": False, "0": False, "true": True, "yes": True, "1": True}
# Alone, such a letter may be any code. These pairs are false and true.
BOOLEAN_LETTERS = (("n", "y"), ("f", "t"))


def boolean_levels(levels: Iterable[str | None]) -> tuple[str, str] | None:
    """How a category writes false and true, or None if it is no boolean."""
    given = {level for level in levels if level is not None}
    if given and given <= {"false", "true"}:
        return "false", "true"
    in_order = sorted(given, key=str.lower)
    if tuple(map(str.lower, in_order)) in BOOLEAN_LETTERS:
        return in_order[0], in_order[1]
    by_truth = {BOOLEANS.get(level.lower()): level for level in given}
    is_boolean = len(given) == 2 and by_truth.keys() == {False, True}
    return (by_truth[False], by_truth[True]) if is_boolean else None


def places_in_order(order: Sequence[str], column: Iterable[Value]) -> NDArray:
    """Each value's place among the ordered levels, from 0. It is NaN outside the order."""
    places: dict[Value, int] = {level: place for place, level in enumerate(order)}
    return np.array([places.get(value, np.nan) for value in column], float)


@dataclass(frozen=True)
class Number:
    """A number becomes its rank in training. A missing one takes the middle and sets a flag.

    So does each special value, with a flag of its own. One that training lacked counts as missing.
    """

    type: ClassVar[FeatureType] = "number"
    name: str
    knots: list[float]
    ranks: list[float]
    flags_missing: bool
    special: list[float] = field(default_factory=list)
    unseen_special: list[float] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        name: str,
        column: Column,
        codes: Sequence[float] = (),
        anonymous: bool = False,
    ) -> Self:
        values = np.asarray(column, dtype=np.float64)
        present = np.sort(values[~np.isnan(values) & ~np.isin(values, codes)])
        seen = [code for code in codes if (values == code).any()]
        unseen = [code for code in codes if code not in seen]
        has_missing = bool(np.isnan(values).any())
        if not len(present):
            return cls(name, [0.0], [0.5], has_missing and bool(seen), seen, unseen)
        knots = np.unique(np.quantile(present, np.linspace(0, 1, QUANTILES), method="nearest"))
        if anonymous:
            knots = _anonymous_knots(knots, present)
        below = np.searchsorted(present, knots, "left")
        through = np.searchsorted(present, knots, "right")
        ranks = (below + through) / (2 * len(present))
        return cls(name, knots.tolist(), ranks.tolist(), has_missing, seen, unseen)

    @cached_property
    def codes(self) -> list[float]:
        return sorted(self.special + self.unseen_special)

    @cached_property
    def rounded_range(self) -> tuple[float, float]:
        """The training range as it may be shown. Its exact ends may be one example's own."""
        low = self.knots[0]
        high = self.knots[-1]
        return round_end(low, -1, high - low, digits=2), round_end(high, 1, high - low, digits=2)

    @property
    def width(self) -> int:
        return 1 + self.flags_missing + len(self.special)

    @property
    def rank_line(self) -> Polyline:
        return Polyline(self.knots, self.ranks, dict.fromkeys(self.codes, MIDDLE), MIDDLE)

    @property
    def flags(self) -> dict[float, int]:
        """The column of each number that sets a flag."""
        as_missing = [np.nan, *self.unseen_special] if self.flags_missing else []
        own = {code: place for place, code in enumerate(self.special, 1 + self.flags_missing)}
        return dict.fromkeys(as_missing, 1) | own


def _anonymous_knots(knots: NDArray, ordered: NDArray) -> NDArray:
    """Rounded knots, of which none marks the few most extreme values."""
    few = min(MIN_ROWS_TO_NAME, len(ordered))
    spread = ordered[-1] - ordered[0]
    inner = knots[(ordered[few - 1] <= knots) & (knots <= ordered[-few])]
    rounded = [round_number(knot, spread) for knot in inner]
    # An end that many rows share, such as a term of 60 months, stays as it is.
    ends = [
        end if end in rounded else round_outwards(end, way, spread)
        for end, way in ((ordered[0], -1), (ordered[-1], 1))
    ]
    return np.unique([*ends, *rounded])


@dataclass(frozen=True)
class Category:
    """Each common level has a column, rare ones share the last, and an unseen one sets none.

    None, for missing, is a level like any other. The levels of an `order` instead share a first
    column, which holds their rank as a number's does. Any other level takes the middle there.
    """

    type: ClassVar[FeatureType] = "category"
    name: str
    levels: list[str | None]
    rare: list[str | None]
    # From low to high. Each is among `levels` or `rare`, even if no row has it.
    order: list[str] = field(default_factory=list)
    ranks: list[float] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        name: str,
        column: Column,
        anonymous: bool = False,
        order: Sequence[str] = (),
        named: Iterable[str | None] = (),
    ) -> Self:
        """The levels that were `named`, and those of the order, are known however rare they are."""
        counts = Counter(None if value is None else str(value) for value in column)
        ranked = sorted(counts, key=lambda level: (-counts[level], level or ""))
        enough = max(MIN_ROWS_TO_NAME if anonymous else 2, RAREST_SHARE * len(column))
        if anonymous and not boolean_levels(ranked):
            ranked = [level for level in ranked if counts[level] >= MIN_ROWS_TO_NAME or not level]
        levels = [level for level in ranked[:MAX_LEVELS] if counts[level] >= enough]
        known = dict.fromkeys([*ranked[:MAX_KNOWN_LEVELS], *order, *filter(None, named)])
        rows = np.array([counts[level] for level in order])
        if anonymous:
            rows[rows < MIN_ROWS_TO_NAME] = 0
        ranks = (rows.cumsum() - rows / 2) / rows.sum() if rows.any() else np.full(len(rows), 0.5)
        return cls(name, levels, list(known)[len(levels) :], list(order), ranks.tolist())

    @cached_property
    def width(self) -> int:
        return max(self.places.values(), default=0) + 1

    @cached_property
    def flagged(self) -> list[str | None]:
        """The levels that have a column of their own."""
        return [level for level in self.levels if level not in self.order]

    @cached_property
    def places(self) -> dict[Value, int]:
        """The column of each level that is known."""
        first = 1 if self.order else 0
        places: dict[Value, int] = dict.fromkeys(self.rare, first + len(self.flagged))
        places |= {level: place for place, level in enumerate(self.flagged, first)}
        return places | dict.fromkeys(self.order, 0)

    def as_numbers(self, column: Column) -> Column:
        return list(map(self._numbers.get, column, repeat(UNKNOWN_LEVEL)))

    @property
    def rank_line(self) -> Polyline:
        ranks = self.ranks or [MIDDLE]
        unranked = [UNKNOWN_LEVEL, *(number for number in self.flags if not np.isnan(number))]
        return Polyline(range(len(ranks)), ranks, dict.fromkeys(unranked, MIDDLE), MIDDLE)

    @property
    def flags(self) -> dict[float, int]:
        """The column of each number that sets a flag."""
        unordered = self.places.keys() - self.order
        return {self._numbers[level]: self.places[level] for level in unordered}

    @cached_property
    def _numbers(self) -> dict[Value, float]:
        """The levels of the order come first, and then those with a flag. Missing is NaN."""
        numbers: dict[Value, float] = {
            level: len(self.order) + place for level, place in self.places.items()
        }
        numbers |= {level: place for place, level in enumerate(self.order)}
        return numbers | {None: np.nan}


@dataclass(frozen=True)
class Encoder:
    features: list[Number | Category]

    @classmethod
    def fit(
        cls,
        types: Mapping[str, FeatureType],
        columns: Mapping[str, NDArray],
        special: Mapping[str, Sequence[float]] | None = None,
        anonymous: bool = False,
        *,
        orders: Mapping[str, Sequence[str]] | None = None,
        named: Mapping[str, Iterable[str | None]] | None = None,
    ) -> Self:
        """Features are sorted by name, so the order in which they arrive changes nothing.

        An `anonymous` encoder holds only round numbers, and names no level that few rows have.
        """
        special = special or {}
        orders = orders or {}
        named = named or {}
        features: list[Number | Category] = []
        for name in sorted(types):
            if types[name] == "number":
                features.append(Number.fit(name, columns[name], special.get(name, ()), anonymous))
            else:
                order = orders.get(name, ())
                levels = named.get(name, ())
                features.append(Category.fit(name, columns[name], anonymous, order, levels))
        return cls(features)

    @cached_property
    def types(self) -> dict[str, FeatureType]:
        return {feature.name: feature.type for feature in self.features}

    @cached_property
    def starts(self) -> list[int]:
        """The first column of each feature, and then the total width."""
        return np.cumsum([0, *(feature.width for feature in self.features)]).tolist()

    @cached_property
    def orders(self) -> dict[str, list[str]]:
        """The levels of each category that has an order, from low to high."""
        categories = self._categories.values()
        return {category.name: category.order for category in categories if category.order}

    @property
    def rank_columns(self) -> list[int]:
        """The first column of each number and of each ordered category."""
        placed = zip(self.features, self.starts, strict=False)
        return [start for feature, start in placed if feature.ranks]

    def as_numbers(self, columns: Columns) -> NDArray:
        """A row for each feature, with one number for each value. A missing one is NaN."""
        by_feature = [columns[name] for name in self.types]
        for place, category in self._categories.items():
            by_feature[place] = category.as_numbers(by_feature[place])
        return np.array(by_feature, float)

    def encode(self, columns: Columns, numbers: NDArray | None = None) -> NDArray:
        """Pass `as_numbers(columns)` if it is already known."""
        X = np.zeros((len(columns[self.features[0].name]), self.starts[-1]))
        step = max(1, VALUES_AT_ONCE // len(self.features))
        for low in range(0, len(X), step):
            rows = slice(low, low + step)
            if numbers is None:
                part = self.as_numbers({name: columns[name][rows] for name in self.types})
            else:
                part = numbers[:, rows]
            self._table.write(part, X[rows])
        return X

    @cached_property
    def _categories(self) -> dict[int, Category]:
        """By their places among the features."""
        placed = enumerate(self.features)
        return {place: feature for place, feature in placed if isinstance(feature, Category)}

    @cached_property
    def _table(self) -> "_EncodingTable":
        return _EncodingTable(self.features, self.starts)


class _EncodingTable:
    """For each piece of the features' rank lines, the column that a number in it sets."""

    def __init__(self, features: Sequence[Number | Category], starts: list[int]) -> None:
        self._ranks = Polylines(feature.rank_line for feature in features)
        self._columns = np.array(starts)[self._ranks.line_of_piece]
        self._flags = np.zeros(len(self._columns))
        for place, feature in enumerate(features):
            flags = feature.flags
            pieces = self._ranks.pieces(np.array(list(flags), float), lines=place)
            self._columns[pieces] += np.array(list(flags.values()), int)
            self._flags[pieces] = 1

    def write(self, numbers: NDArray, out: NDArray) -> None:
        """Encode the numbers into `out`, which holds zeros."""
        pieces = self._ranks.pieces(numbers)
        scaled_ranks = RANK_SCALE * (self._ranks.heights(numbers, pieces) - MIDDLE)
        row_starts = np.arange(0, out.size, out.shape[1])
        out.put(row_starts + self._columns[pieces], scaled_ranks + self._flags[pieces])
