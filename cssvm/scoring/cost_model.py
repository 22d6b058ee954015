"""Estimating both costs of being wrong from the features."""

from dataclasses import dataclass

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
        logs = with_hinges(X, self.bent_columns, self.knots) @ self.coefficients + self.intercepts
        return np.exp(np.clip(logs, np.log(self.lowest), np.log(self.highest)))

    def four_costs(self, stakes: NDArray) -> NDArray:
        """In the order of `cssvm.costs`."""
        good, bad = (stakes @ self.declining[:2] + self.declining[2]).T
        return np.column_stack([good - stakes[:, 0], bad + stakes[:, 1], good, bad])


def with_hinges(X: NDArray, columns: list[int], knots: list[float]) -> NDArray:
    """X, followed by max(x - knot, 0) for each of the `knots` and `columns`."""
    return np.hstack([X, *(np.maximum(X[:, columns] - knot, 0) for knot in knots)])
