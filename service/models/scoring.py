"""A trained model as plain numbers, and the arithmetic that scores with it.

This repeats a few of the library's formulas on purpose. It needs no compiler, and stored versions
must score the same whatever the library goes on to do.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cssvm.limits import Cases
from cssvm.tuned import CostModel, Encoder

KERNEL_VALUES_AT_ONCE = 1_000_000
LARGEST_RATIO = 1e4


class Line(NamedTuple):
    """What one column adds to the score: straight between the knots, and level beyond them."""

    column: int
    knots: list[float]
    values: list[float]


@dataclass(frozen=True)
class Svm:
    kernel: str
    gamma: float
    degree: int
    coef0: float
    vectors: NDArray
    weights: NDArray
    intercept: float
    # Format 2 scales the columns first, and may have an additive part.
    scales: NDArray | None = None
    slopes: NDArray | None = None
    lines: list[Line] = field(default_factory=list)

    @cached_property
    def _exponent_factors(self) -> NDArray:
        """One product with (x, x.x, 1) gives the RBF's exponents, in base 2, which is quicker."""
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        rows = np.vstack([2 * self.vectors.T, -np.ones(len(squares)), -squares])
        return np.ascontiguousarray(self.gamma / np.log(2) * rows)

    @cached_property
    def line_arrays(self) -> list[tuple[int, NDArray, NDArray]]:
        return [(column, np.array(knots), np.array(ys)) for column, knots, ys in self.lines]

    def scaled(self, X: NDArray) -> NDArray:
        return X if self.scales is None else X * self.scales

    def score(self, X: NDArray) -> NDArray:
        X = self.scaled(X)
        step = max(1, KERNEL_VALUES_AT_ONCE // max(1, len(self.vectors)))
        parts = [self._kernel(X[low : low + step]) @ self.weights for low in range(0, len(X), step)]
        scores = np.concatenate(parts) + self.intercept
        for column, knots, values in self.line_arrays:
            scores += np.interp(X[:, column], knots, values)
        return scores if self.slopes is None else scores + X @ self.slopes

    def _kernel(self, X: NDArray) -> NDArray:
        if self.kernel == "linear":
            return X @ self.vectors.T
        if self.kernel == "poly":
            return (self.gamma * (X @ self.vectors.T) + self.coef0) ** self.degree
        widened = np.column_stack([X, np.einsum("ij,ij->i", X, X), np.ones(len(X))])
        values = widened @ self._exponent_factors
        return np.exp2(np.minimum(values, 0, out=values), out=values)


@dataclass(frozen=True)
class Calibration:
    """The log odds of good, from the score and the ratio of costs that training saw."""

    score: float
    log_ratio: float
    intercept: float
    # From format 2: above each of these scores, the slope changes by its bend.
    knots: list[float] = field(default_factory=list)
    bends: list[float] = field(default_factory=list)

    def probability_bad(self, scores: NDArray, stakes: NDArray) -> NDArray:
        ratio = np.clip(stakes[:, 0] / stakes[:, 1], 1 / LARGEST_RATIO, LARGEST_RATIO)
        log_odds = self.score * scores + self.log_ratio * np.log(ratio) + self.intercept
        return expit(-log_odds - np.maximum(scores[:, None] - self.knots, 0) @ self.bends)

    def mean_slope(self, start: float, ends: NDArray) -> NDArray:
        """Of the log odds against the score, between one score and each of some others."""
        low, high = np.minimum(start, ends)[:, None], np.maximum(start, ends)[:, None]
        share_above = np.clip((high - self.knots) / np.maximum(high - low, 1e-12), 0, 1)
        return self.score + share_above @ self.bends


class Assessment(NamedTuple):
    score: NDArray
    probability_bad: NDArray
    estimated_costs: NDArray

    def cases(self, costs: NDArray) -> Cases:
        return Cases(1 - self.probability_bad, costs, self.score)


@dataclass(frozen=True)
class Scorer:
    encoder: Encoder
    svm: Svm
    cost_model: CostModel
    calibration: Calibration

    def assess(self, X: NDArray) -> Assessment:
        scores, stakes = self.svm.score(X), self.cost_model.stakes(X)
        probability_bad = self.calibration.probability_bad(scores, stakes)
        return Assessment(scores, probability_bad, self.cost_model.four_costs(stakes))
