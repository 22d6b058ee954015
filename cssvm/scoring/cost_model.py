"""Estimating both costs of being wrong from the features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class CostModel:
    """What the training costs were for examples like these.

    The stakes are the extra costs of a false negative and of a false positive:

        stakes = clip(exp(with_hinges(X) @ coefficients + intercepts), lowest, highest)

    The costs of answering negative, for a positive and a negative example, follow from them:

        (stakes, 1) @ declining
    """

    bent_columns: list[int]
    knots: list[float]
    coefficients: NDArray  # (basis, 2)
    intercepts: NDArray  # (2,)
    lowest: NDArray  # (2,)
    highest: NDArray  # (2,)
    declining: NDArray  # (3, 2)

    def stakes(self, X: NDArray) -> NDArray:
        """The extra cost of a false negative, and of a false positive."""
        logs = self._basis.of(X).dot(self.coefficients) + self.intercepts
        lowest, highest = self._log_range
        return np.exp(np.minimum(np.maximum(logs, lowest), highest))

    def four_costs(self, stakes: NDArray) -> NDArray:
        """In the order of `cssvm.costs`."""
        good, bad = (stakes @ self.declining[:2] + self.declining[2]).T
        return np.column_stack([good - stakes[:, 0], bad + stakes[:, 1], good, bad])

    def effects_from(self, reference: NDArray, slopes: NDArray) -> Callable[[NDArray], NDArray]:
        """A function that splits the change in a logarithm of the estimates among the columns.

        `slopes` are that logarithm's coefficients. Clipping is left out of account.
        """
        at_reference = self._basis.of(reference[None])
        width = len(reference)
        bent = np.array(self.bent_columns, int)

        def effects(X: NDArray) -> NDArray:
            by_term = (self._basis.of(X) - at_reference) * slopes
            on_hinges = by_term[:, width:].reshape(len(X), len(self.knots), len(bent))
            by_column = by_term[:, :width]
            by_column[:, bent] += on_hinges.sum(axis=1)
            return by_column

        return effects

    @cached_property
    def _basis(self) -> "_HingeBasis":
        width = len(self.coefficients) - len(self.bent_columns) * len(self.knots)
        return _HingeBasis(width, self.bent_columns, self.knots, np.dtype(float))

    @cached_property
    def _log_range(self) -> tuple[NDArray, NDArray]:
        return np.log([self.lowest]), np.log([self.highest])


def with_hinges(X: NDArray, columns: list[int], knots: list[float]) -> NDArray:
    """X, followed by max(x - knot, 0) for each of the `knots` and `columns`."""
    return _HingeBasis(X.shape[1], columns, knots, X.dtype).of(X)


class _HingeBasis:
    """`with_hinges` for an X of one width. X's own columns are hinges that have no floor."""

    def __init__(self, width: int, columns: list[int], knots: list[float], dtype: np.dtype) -> None:
        self._sources = np.array([*range(width), *list(columns) * len(knots)])
        self._shifts = np.append(np.zeros(width), np.repeat(knots, len(columns))).astype(dtype)
        self._floors = np.zeros(len(self._sources), dtype)
        self._floors[:width] = -np.inf

    def of(self, X: NDArray) -> NDArray:
        hinges = X.take(self._sources, axis=1).astype(self._shifts.dtype, copy=False)
        hinges -= self._shifts
        return np.maximum(hinges, self._floors, out=hinges)
