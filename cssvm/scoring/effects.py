"""An additive model: a sum of one piecewise-linear function for each column."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Effects(NamedTuple):
    """The additive part of a decision value.

    Attributes
    ----------
    slopes : ndarray of shape (n_features,)
    lines : dict
        For each column that bends, an array of its knots and of the values added at them. The
        line is straight between knots and level beyond them.
    constant : float
    """

    slopes: NDArray
    lines: dict[int, NDArray]
    constant: float

    def by_column(self, X: ArrayLike) -> NDArray:
        """What each column adds, apart from the constant, in the shape of X."""
        X = np.asarray(X, dtype=np.float64)
        parts = X * self.slopes
        for column, (knots, values) in self.lines.items():
            parts[:, column] += np.interp(X[:, column], knots, values)
        return parts

    def total(self, X: NDArray) -> NDArray:
        return self.by_column(X).sum(axis=1) + self.constant
