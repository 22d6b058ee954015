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

    None, for missing, is a level like any other.
    """

    type: ClassVar[FeatureType] = "category"
    name: str
    levels: list[str | None]
    rare: list[str | None]

    @classmethod
    def fit(cls, name: str, column: Sequence[Value] | NDArray, anonymous: bool = False) -> Self:
        counts = Counter(None if value is None else str(value) for value in column)
        ranked = sorted(counts, key=lambda level: (-counts[level], level or ""))
        enough = max(MIN_ROWS_TO_NAME if anonymous else 2, RAREST_SHARE * len(column))
        if anonymous and not boolean_levels(ranked):
            ranked = [level for level in ranked if counts[level] >= MIN_ROWS_TO_NAME or not level]
        levels = [level for level in ranked[:MAX_LEVELS] if counts[level] >= enough]
        return cls(name, levels, ranked[len(levels) : MAX_KNOWN_LEVELS])

    @property
    def width(self) -> int:
        return max(1, len(self.levels) + bool(self.rare))

    @cached_property
    def places(self) -> dict[Value, int]:
        places: dict[Value, int] = dict.fromkeys(self.rare, len(self.levels))
        return places | {level: place for place, level in enumerate(self.levels)}

    def encode(self, column: Sequence[Value] | NDArray, out: NDArray) -> None:
        places = np.array([self.places.get(value, -1) for value in column])
        out[:] = places[:, None] == np.arange(self.width)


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
    ) -> Self:
        """Features are sorted by name, so the order in which they arrive changes nothing.

        An `anonymous` encoder holds only round numbers, and names no level that few rows have.
        """
        special = special or {}
        features: list[Number | Category] = []
        for name in sorted(types):
            if types[name] == "number":
                features.append(Number.fit(name, columns[name], special.get(name, ()), anonymous))
            else:
                features.append(Category.fit(name, columns[name], anonymous))
        return cls(features)

    @cached_property
    def types(self) -> dict[str, FeatureType]:
        return {feature.name: feature.type for feature in self.features}

    @cached_property
    def starts(self) -> list[int]:
        """The first column of each feature, and then the total width."""
        return np.cumsum([0, *(feature.width for feature in self.features)]).tolist()

    @property
    def rank_columns(self) -> list[int]:
        return [
            start
            for feature, start in zip(self.features, self.starts, strict=False)
            if isinstance(feature, Number)
        ]

    def encode(self, columns: Columns) -> NDArray:
        X = np.empty((len(columns[self.features[0].name]), self.starts[-1]))
        numbers = [feature for feature in self.features if isinstance(feature, Number)]
        starts = self.rank_columns
        step = max(1, VALUES_AT_ONCE // max(1, len(X)))
        for low in range(0, len(numbers), step):
            part = numbers[low : low + step]
            values = np.array([columns[number.name] for number in part], dtype=np.float64)
            _encode_numbers(part, starts[low : low + step], values, X)
        for feature, start in zip(self.features, self.starts, strict=False):
            if isinstance(feature, Category):
                feature.encode(columns[feature.name], X[:, start : start + feature.width])
        return X
