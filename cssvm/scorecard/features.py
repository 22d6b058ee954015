"""A feature's cells, and the columns that the SVM weighs as functions on those cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Axis, Category, Number, boolean_levels
from cssvm.scoring.rounding import MIN_ROWS_TO_NAME, round_number

# Closer in the tails, where risk often changes fastest.
KNOT_SHARES = np.array([0.2, 1, 3, 7, 13, 21, 30, 40, 50, 60, 70, 79, 87, 93, 97, 99, 99.8]) / 100
# Beside a straight line of variance 1. The penalty then pulls each effect towards that line.
RAMP_SCALE = 0.5


@dataclass(frozen=True)
class TermBasis:
    """A term's columns, with a row for each cell. The `held` weights may not be negative."""

    columns: NDArray
    held: NDArray


@dataclass(frozen=True)
class Feature:
    axis: Axis
    # How many of the first cells lie in an order: a number's knots, or false and true.
    ordered: int
    # The share of the rows in each cell.
    shares: NDArray

    @classmethod
    def fit(
        cls, known: Number | Category, column: NDArray, counts: NDArray, distinct: NDArray
    ) -> tuple[Self, NDArray]:
        """The feature, and the positions of its rows. `distinct` has each example's value once."""
        if isinstance(known, Number):
            knots = _knots(distinct[~np.isnan(distinct) & ~np.isin(distinct, known.codes)])
            axis = Axis(known.name, "number", knots, [[code] for code in known.codes])
            ordered = len(knots)
        else:
            booleans = boolean_levels([*known.levels, *known.rare])
            axis = Axis(known.name, "category", [], [[level] for level in booleans or known.levels])
            ordered = 2 if booleans else 0
        positions = axis.locate(column)
        return cls(axis, ordered, axis.masses(positions, counts) / counts.sum()), positions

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


def _knots(values: NDArray) -> list[float]:
    if not len(values):
        return [0.0]
    tail = min(0.5, (MIN_ROWS_TO_NAME - 1) / len(values))
    quantiles = np.quantile(values, np.clip(KNOT_SHARES, tail, 1 - tail), method="nearest")
    return sorted({round_number(knot, np.ptp(quantiles)) for knot in quantiles.tolist()})
