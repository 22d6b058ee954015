"""From a score to a probability."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# Costs of zero give ratios of 0 or infinity, which count as this far from 1.
MAX_RATIO = 1e4
# exp overflows a little above this.
MAX_EXPONENT = 700.0


@dataclass(frozen=True)
class Calibration:
    """For an SVM score s and a ratio of costs r, the log odds of the positive class are

    score * s + log_ratio * log(r) + intercept + sum_k bends[k] * max(s - knots[k], 0)
    """

    score: float
    log_ratio: float
    intercept: float
    knots: list[float] = field(default_factory=list)
    bends: list[float] = field(default_factory=list)

    def log_odds(self, scores: NDArray, cost_ratios: NDArray | None = None) -> NDArray:
        """Ratios that are left out count as 1."""
        log_odds = self.score * scores
        if cost_ratios is not None:
            log_odds = log_odds + self.log_ratio * clipped_log(cost_ratios)
        log_odds = log_odds + self.intercept
        if not self.knots:
            return log_odds
        return log_odds + np.maximum(scores[:, None] - self._knots, 0.0).dot(self._bends)

    def mean_slope(self, start: float, ends: NDArray) -> NDArray:
        """The mean slope of the log odds against the score, from `start` to each of `ends`."""
        high = np.maximum(start, ends)[:, None]
        length = np.maximum(abs(ends - start), 1e-12)[:, None]
        share_above = ((high - self._knots) / length).clip(0.0, 1.0)
        return self.score + share_above.dot(self._bends)

    @cached_property
    def _knots(self) -> NDArray:
        return np.array(self.knots, float)

    @cached_property
    def _bends(self) -> NDArray:
        return np.array(self.bends, float)


def clipped_log(cost_ratios: NDArray) -> NDArray:
    return np.log(np.minimum(np.maximum(cost_ratios, 1 / MAX_RATIO), MAX_RATIO))


def sigmoid(log_odds: NDArray) -> NDArray:
    return 1.0 / (1.0 + np.exp(np.minimum(-log_odds, MAX_EXPONENT)))


def class_probabilities(log_odds: NDArray) -> NDArray:
    """The probabilities of the negative and the positive class, as two columns."""
    return np.column_stack([sigmoid(-log_odds), sigmoid(log_odds)])
