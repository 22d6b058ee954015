"""The additive kernel, under which a decision value is a sum of one bent line for each column.

It is the dot product of explicit features: each column as it is, and a ramp between each two
neighbouring knots of it. Every ramp has the same penalty, so a line bends most readily where the
knots are dense. That is in the tails, where a few rows often behave unlike the rest.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.effects import Effects
from cssvm.solver.kernels import Kernel, centre_of

MAX_RAMPS_PER_COLUMN = 14
MAX_RAMPS = 600
# Of the column's range, so that scaling a column scales all of its features.
RAMP_HEIGHT = 0.15
KNOT_ROWS = 50_000
ROWS_AT_ONCE = 1024


class Ramps(NamedTuple):
    """Each ramp rises from 0 at `starts` to `heights` at `ends`, in one of the `columns`."""

    columns: NDArray
    starts: NDArray
    ends: NDArray
    heights: NDArray
    # Subtracted from the features, which spares digits and moves only the intercept.
    origin: NDArray
    scale: float

    @classmethod
    def fit(cls, X: NDArray, weight: float = 1.0) -> Self:
        """The features whose dot product is `weight` times the kernel."""
        extremes = np.array([X.min(axis=0), X.max(axis=0)])
        Kernel("linear").checked_factors(extremes, centre_of(X))  # raises if they overflow
        sample = X[:: 1 + len(X) // KNOT_ROWS]
        low = sample.min(axis=0)
        high = sample.max(axis=0)
        has_inner_values = ((low < sample) & (sample < high)).any(axis=0)
        columns, starts, ends = _place_ramps(sample, np.flatnonzero(has_inner_values))
        heights = RAMP_HEIGHT * (high - low)[columns]
        raw = cls(columns, starts, ends, heights, np.zeros(X.shape[1] + len(columns)), 1.0)
        origin = centre_of(raw.features(sample[:: 1 + len(sample) // ROWS_AT_ONCE]))
        return raw._replace(origin=origin, scale=weight**0.5)

    def features(self, X: NDArray) -> NDArray:
        """The columns, and then the ramps."""
        Z = np.empty((len(X), len(self.origin)))
        for start in range(0, len(X), ROWS_AT_ONCE):
            rows = X[start : start + ROWS_AT_ONCE]
            out = Z[start : start + ROWS_AT_ONCE]
            risen = np.clip(rows.take(self.columns, axis=1), self.starts, self.ends) - self.starts
            out[:, : X.shape[1]] = rows
            out[:, X.shape[1] :] = risen * (self.heights / (self.ends - self.starts))
            out -= self.origin
            out *= self.scale
        return Z

    def effects(self, weights: NDArray) -> Effects:
        """`features(X) @ weights`, column by column."""
        width = len(self.origin) - len(self.columns)
        weights = self.scale * weights
        rises = weights[width:] * self.heights
        lines = {}
        for column in np.unique(self.columns).tolist():
            own = self.columns == column
            knots = np.append(self.starts[own], self.ends[own][-1])
            lines[column] = np.array([knots, np.append(0, rises[own].cumsum())])
        return Effects(weights[:width], lines, float(-self.origin @ weights))


def _place_ramps(X: NDArray, bendable: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each ramp's column, start and end. The knots are quantiles at Chebyshev spacing."""
    count = min(MAX_RAMPS_PER_COLUMN, MAX_RAMPS // max(1, len(bendable)))
    shares = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
    ramps = [np.empty((0, 3))]
    if count > 1:
        for column in bendable:
            knots = np.unique(np.quantile(X[:, column], shares, method="nearest"))
            ramps.append(np.column_stack([np.full(len(knots) - 1, column), knots[:-1], knots[1:]]))
    columns, starts, ends = np.vstack(ramps).T.copy()
    return columns.astype(np.intp), starts, ends
