"""A feature's cells, and the columns that the SVM weighs as functions on those cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Axis, Category, Number, Value, boolean_levels
from cssvm.scoring.rounding import MIN_ROWS_TO_NAME, round_number

# Closer in the tails, where risk often changes fastest.
KNOT_SHARES = np.array([0.2, 1, 3, 7, 13, 21, 30, 40, 50, 60, 70, 79, 87, 93, 97, 99, 99.8]) / 100
# Beside a straight line of variance 1. The penalty then pulls each effect towards that line.
RAMP_SCALE = 0.5
# Beyond so many, neighbours in an order share a cell.
MAX_ORDERED_CELLS = 100


@dataclass(frozen=True)
class TermBasis:
    """A term's columns, with a row for each cell. The `held` weights may not be negative."""

    columns: NDArray
    held: NDArray


@dataclass(frozen=True)
class Feature:
    axis: Axis
    # How many of the first cells lie in an order: a number's knots, or groups of ordered levels.
    ordered: int
    # The share of the rows in each cell.
    shares: NDArray
    # Whether the modeller gave its knots or groups, so that its table may not be shortened.
    has_given_bins: bool = False

    @classmethod
    def fit(
        cls,
        known: Number | Category,
        column: NDArray,
        counts: NDArray,
        distinct: NDArray,
        bins: Sequence[Any] = (),
    ) -> tuple[Self, NDArray]:
        """The feature, and the positions of its rows. `distinct` has each example's value once.

        `bins` are the knots, or the groups of levels, that were given.
        """
        if isinstance(known, Number):
            ordinary = distinct[~np.isnan(distinct) & ~np.isin(distinct, known.codes)]
            knots = list(bins) or _knots(ordinary)
            axis = Axis(known.name, "number", knots, [[code] for code in known.codes])
            ordered = len(knots)
        else:
            in_order, others = _groups(known, bins)
            if known.order:
                in_order = _with_enough_rows(in_order, bins, distinct)
            axis = Axis(known.name, "category", [], [*in_order, *others])
            ordered = len(in_order)
        positions = axis.locate(column)
        shares = axis.masses(positions, counts) / counts.sum()
        return cls(axis, ordered, shares, has_given_bins=bool(bins)), positions

    @cached_property
    def ranks(self) -> NDArray:
        """Of the ordered cells, from 0 to 1."""
        shares = self.shares[: self.ordered]
        return (shares.cumsum() - shares / 2) / (shares.sum() or 1)

    def basis(self, signs: NDArray | int = 0) -> TermBasis:
        """The term's columns. A ramp of sign 1 may only rise, of -1 only fall; 0 is free."""
        ordered = self.ordered
        size = self.axis.size
        levels = np.eye(size)[:, ordered:][:, self.shares[ordered:] > 0]
        are_free = np.zeros(levels.shape[1], bool)
        if not ordered:
            return TermBasis(self._centred(levels, size - 1), are_free)
        # The first column is the sum of the ramps that is straight in rank, or else a V.
        signs = np.broadcast_to(signs, ordered - 1)
        shares = self.shares[:ordered]
        ramps = np.tri(ordered, ordered - 1, -1) * np.where(signs, signs, 1)
        line = ramps @ np.diff(self.ranks)
        columns = self._centred(np.column_stack([line, RAMP_SCALE * ramps]), ordered)
        columns[:, 0] /= np.sqrt(shares @ columns[:, 0] ** 2 / (shares.sum() or 1)) or 1
        held = np.concatenate([np.full(ordered, signs.any()), are_free])
        return TermBasis(np.hstack([np.pad(columns, ((0, size - ordered), (0, 0))), levels]), held)

    def _centred(self, columns: NDArray, cells: int) -> NDArray:
        """Centred over the first `cells`, so that a later cell without rows counts as average."""
        shares = self.shares[:cells]
        centred = columns.astype(float)
        centred[:cells] -= shares @ columns[:cells] / (shares.sum() or 1)
        return centred

    def positions_on(self, coarser: Axis) -> NDArray:
        """Where each cell lies on an axis with fewer knots or larger groups."""
        return np.append(coarser.locate(self.axis.examples), coarser.size - 1)


def _groups(
    known: Category, given: Sequence[list[Value]]
) -> tuple[list[list[Value]], list[list[Value]]]:
    """The groups of levels that lie in an order, from low to high, and the other groups."""
    booleans = None if known.order else boolean_levels([*known.levels, *known.rare])
    order = known.order or booleans or ()
    places: dict[Value, int] = {level: place for place, level in enumerate(order)}
    grouped = {level for group in given for level in group}
    common = () if booleans else known.levels
    alone = [level for level in dict.fromkeys([*order, *common]) if level not in grouped]

    def place(level: Value) -> int:
        return places.get(level, len(places))

    groups: list[list[Value]] = [sorted(group, key=place) for group in given]
    groups += [[level] for level in alone]
    groups.sort(key=lambda group: place(group[0]))
    in_order = [group for group in groups if group[0] in places]
    return in_order, groups[len(in_order) :]


def _with_enough_rows(
    in_order: list[list[Value]], given: Sequence[list[Value]], distinct: NDArray
) -> list[list[Value]]:
    """A rare level joins the one below it, or the lowest the one above. A given group stays."""
    counts = Counter(distinct)
    rows = np.array([sum(counts[level] for level in group) for group in in_order])
    grouped = {level for group in given for level in group}
    is_given = np.array([group[0] in grouped for group in in_order])
    cells = np.maximum(np.cumsum(is_given | (rows >= MIN_ROWS_TO_NAME)), 1)
    if cells[-1] > MAX_ORDERED_CELLS:
        cells = np.ceil(cells * MAX_ORDERED_CELLS / cells[-1])
    return joined(in_order, cells)


def joined(groups: Sequence[list[Value]], parts: NDArray) -> list[list[Value]]:
    """The groups that have the same number in `parts` become one."""
    return [
        [level for group in compress(groups, parts == part) for level in group]
        for part in np.unique(parts)
    ]


def _knots(values: NDArray) -> list[float]:
    if not len(values):
        return [0.0]
    tail = min(0.5, (MIN_ROWS_TO_NAME - 1) / len(values))
    quantiles = np.quantile(values, np.clip(KNOT_SHARES, tail, 1 - tail), method="nearest")
    return sorted({round_number(knot, np.ptp(quantiles)) for knot in quantiles.tolist()})
