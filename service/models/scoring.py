"""A trained model as plain numbers, and the arithmetic that scores with it.

This repeats a few of the library's formulas on purpose. It needs no compiler, and stored versions
must score the same whatever the library goes on to do.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cssvm import bayes_decision
from service.models.encoder import Encoder

Rule = Literal["expected_cost", "svm_sign"]

KERNEL_VALUES_AT_ONCE = 1_000_000
LARGEST_RATIO = 1e4


@dataclass(frozen=True)
class Svm:
    kernel: str
    gamma: float
    degree: int
    coef0: float
    vectors: NDArray
    weights: NDArray
    intercept: float

    @cached_property
    def _squared_norms(self) -> NDArray:
        return np.einsum("ij,ij->i", self.vectors, self.vectors)

    def score(self, X: NDArray) -> NDArray:
        step = max(1, KERNEL_VALUES_AT_ONCE // max(1, len(self.vectors)))
        parts = [self._kernel(X[low : low + step]) @ self.weights for low in range(0, len(X), step)]
        return np.concatenate(parts) + self.intercept

    def _kernel(self, X: NDArray) -> NDArray:
        values = X @ self.vectors.T
        if self.kernel == "linear":
            return values
        if self.kernel == "poly":
            return (self.gamma * values + self.coef0) ** self.degree
        values *= 2
        values -= self._squared_norms
        values -= np.einsum("ij,ij->i", X, X)[:, None]
        values *= self.gamma
        return np.exp(np.minimum(values, 0, out=values), out=values)


@dataclass(frozen=True)
class CostModel:
    """What the training costs were for applicants like these.

    The two costs of being wrong are log-linear in the encoded features, with bends at `knots` in
    some columns, and stay within the range seen. The costs of declining are linear in those two.
    """

    bent_columns: list[int]
    knots: list[float]
    coefficients: NDArray  # (basis, 2)
    intercepts: NDArray  # (2,)
    lowest: NDArray  # (2,)
    highest: NDArray  # (2,)
    declining: NDArray  # (3, 2), from (gain, loss, 1) to (decline_good, decline_bad)

    def stakes(self, X: NDArray) -> NDArray:
        """The cost of declining if good, and of approving if bad."""
        logs = bent(X, self.bent_columns, self.knots) @ self.coefficients + self.intercepts
        return np.exp(np.clip(logs, np.log(self.lowest), np.log(self.highest)))

    def four_costs(self, stakes: NDArray) -> NDArray:
        good, bad = (stakes @ self.declining[:2] + self.declining[2]).T
        return np.column_stack([good - stakes[:, 0], bad + stakes[:, 1], good, bad])


def bent(X: NDArray, columns: list[int], knots: list[float]) -> NDArray:
    """X, and a hinge at each knot for each of `columns`."""
    return np.hstack([X, *(np.maximum(X[:, columns] - knot, 0) for knot in knots)])


@dataclass(frozen=True)
class Calibration:
    """The log odds of good, from the score and the ratio of costs that training saw."""

    score: float
    log_ratio: float
    intercept: float

    def probability_bad(self, scores: NDArray, stakes: NDArray) -> NDArray:
        ratio = np.clip(stakes[:, 0] / stakes[:, 1], 1 / LARGEST_RATIO, LARGEST_RATIO)
        return expit(-(self.score * scores + self.log_ratio * np.log(ratio) + self.intercept))


class Assessment(NamedTuple):
    score: NDArray
    probability_bad: NDArray
    estimated_costs: NDArray

    def approves(self, rule: Rule, costs: NDArray) -> NDArray:
        if rule == "svm_sign":
            return self.score >= 0
        return bayes_decision(1 - self.probability_bad, costs)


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
