"""Estimating both costs of being wrong from the features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray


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
        logs = self._basis(X).dot(self.coefficients) + self.intercepts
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
        at_reference = self._basis(reference[None])
        width = len(reference)
        bent, knots = self._hinges

        def effects(X: NDArray) -> NDArray:
            by_term = (self._basis(X) - at_reference) * slopes
            on_hinges = by_term[:, width:].reshape(len(X), len(knots), len(bent))
            by_column = by_term[:, :width]
            by_column[:, bent] += on_hinges.sum(axis=1)
            return by_column

        return effects

    def _basis(self, X: NDArray) -> NDArray:
        return with_hinges(X, *self._hinges)

    @cached_property
    def _hinges(self) -> tuple[NDArray, NDArray]:
        return np.array(self.bent_columns, int), np.array(self.knots)

    @cached_property
    def _log_range(self) -> tuple[NDArray, NDArray]:
        return np.log([self.lowest]), np.log([self.highest])


def with_hinges(X: NDArray, columns: list[int] | NDArray, knots: ArrayLike) -> NDArray:
    """X, followed by max(x - knot, 0) for each of the `knots` and `columns`."""
    hinges = X.take(columns, axis=1)[:, None] - np.asarray(knots, X.dtype)[:, None]
    np.maximum(hinges, 0.0, out=hinges)
    _, knot_count, column_count = hinges.shape
    return np.concatenate([X, hinges.reshape(len(X), knot_count * column_count)], axis=1)
