"""The error rates that a score really has, on a population of weighted points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LIMIT = 0.1


class Population(NamedTuple):
    points: NDArray
    # The share of each class that lies at each point.
    negative: NDArray
    positive: NDArray

    def curve(self, scores: NDArray) -> tuple[NDArray, NDArray]:
        """The false positive rate and the total error as the threshold falls.

        The total error is the mean of the two classes' error rates.
        """
        ranks = np.unique(-scores, return_inverse=True)[1]
        false, true = (
            np.append(0, np.bincount(ranks, shares).cumsum())
            for shares in (self.negative, self.positive)
        )
        return false, (false + 1 - true) / 2

    def error_at_limit(self, scores: NDArray) -> float:
        """The total error at the threshold whose false positive rate is exactly LIMIT."""
        return float(np.interp(LIMIT, *self.curve(scores)))

    def at_zero(self, scores: NDArray) -> tuple[float, float]:
        """The false positive rate and the total error of the score's own threshold."""
        false = float(self.negative[scores >= 0].sum())
        return false, (false + float(self.positive[scores < 0].sum())) / 2
