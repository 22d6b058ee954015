"""From named features to the numbers that the SVM sees."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.rounding import MIN_ROWS_TO_NAME, round_end, round_number, round_outwards

FeatureType = Literal["number", "category"]
Value = bool | int | float | str | None
Columns = Mapping[str, Sequence[Value] | NDArray]

QUANTILES = 101
MAX_LEVELS = 50
MAX_KNOWN_LEVELS = 1000
RAREST_SHARE = 0.002
VALUES_AT_ONCE = 100_000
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
        column: Sequence[Value] | NDArray,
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

    def encode(self, column: Sequence[Value] | NDArray, out: NDArray) -> None:
        _encode_numbers([self], [0], np.asarray(column, dtype=np.float64)[None], out)

    @cached_property
    def _curve(self) -> tuple[NDArray, NDArray]:
        return np.array(self.knots), np.array(self.ranks)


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


def _encode_numbers(
    numbers: Sequence[Number], starts: list[int], values: NDArray, out: NDArray
) -> None:
    """Write these numbers' columns into `out`. `values` has a row for each of them.

    They are encoded together, since a few examples then take far fewer NumPy calls.
    """
    missing = np.isnan(values)
    ranks = np.array(
        [np.interp(own, *number._curve) for number, own in zip(numbers, values, strict=True)]
    )
    out[:, starts] = np.where(missing, 0, RANK_SCALE * (ranks - 0.5)).T
    for number, start, is_missing, own in zip(numbers, starts, missing, values, strict=True):
        if number.codes:
            out[np.isin(own, number.codes), start] = 0
            special_flags = slice(start + 1 + number.flags_missing, start + number.width)
            out[:, special_flags] = own[:, None] == number.special
            is_missing = is_missing | np.isin(own, number.unseen_special)
        if number.flags_missing:
            out[:, start + 1] = is_missing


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
        column: Sequence[Value] | NDArray,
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

    def encode(self, column: Sequence[Value] | NDArray, out: NDArray) -> None:
        places = np.array([self.places.get(value, -1) for value in column])
        out[:] = places[:, None] == np.arange(self.width)
        if self.order:
            out[:, 0] = [self._centred_ranks.get(value, 0) for value in column]

    @cached_property
    def _centred_ranks(self) -> dict[Value, float]:
        ranks = zip(self.order, self.ranks, strict=True)
        return {level: RANK_SCALE * (rank - 0.5) for level, rank in ranks}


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
        categories = (feature for feature in self.features if isinstance(feature, Category))
        return {category.name: category.order for category in categories if category.order}

    @property
    def rank_columns(self) -> list[int]:
        """The first column of each number and of each ordered category."""
        placed = zip(self.features, self.starts, strict=False)
        return [start for feature, start in placed if feature.ranks]

    @cached_property
    def _number_columns(self) -> list[int]:
        placed = zip(self.features, self.starts, strict=False)
        return [start for feature, start in placed if isinstance(feature, Number)]

    def encode(self, columns: Columns) -> NDArray:
        X = np.empty((len(columns[self.features[0].name]), self.starts[-1]))
        numbers = [feature for feature in self.features if isinstance(feature, Number)]
        starts = self._number_columns
        step = max(1, VALUES_AT_ONCE // max(1, len(X)))
        for low in range(0, len(numbers), step):
            part = numbers[low : low + step]
            values = np.array([columns[number.name] for number in part], dtype=np.float64)
            _encode_numbers(part, starts[low : low + step], values, X)
        for feature, start in zip(self.features, self.starts, strict=False):
            if isinstance(feature, Category):
                feature.encode(columns[feature.name], X[:, start : start + feature.width])
        return X
