"""A fitted SVM as plain numbers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.expansions import Expansion
from cssvm.scoring.kernels import expansion_of, kernel_spec


class Line(NamedTuple):
    """What one column adds to the score. It is straight between knots, and level beyond them."""

    column: int
    knots: list[float]
    values: list[float]


@dataclass(frozen=True)
class Svm:
    """With z = x * scales:

    score = sum_j weights[j] * K(z, vectors[j]) + z . slopes + sum of the lines at z + intercept
    """

    kernel: str
    gamma: float
    degree: int
    coef0: float
    vectors: NDArray
    weights: NDArray
    intercept: float
    scales: NDArray | None = None
    slopes: NDArray | None = None
    lines: list[Line] = field(default_factory=list)

    def __post_init__(self) -> None:
        kernel_spec(self.kernel)  # an unknown name fails now, and not at the first score

    @cached_property
    def expansion(self) -> Expansion:
        kind = expansion_of(self.kernel)
        return kind(self.gamma, self.degree, self.coef0, self.vectors, self.weights)

    @cached_property
    def line_arrays(self) -> list[tuple[int, NDArray, NDArray]]:
        return [(column, np.array(knots), np.array(ys)) for column, knots, ys in self.lines]

    def scaled(self, X: NDArray) -> NDArray:
        return X if self.scales is None else X * self.scales

    def score(self, X: NDArray) -> NDArray:
        """The score of each encoded row. It is high for the positive class."""
        X = self.scaled(X)
        scores = self.expansion.total(X) + self.intercept
        for column, knots, values in self.line_arrays:
            scores += np.interp(X[:, column], knots, values)
        return scores if self.slopes is None else scores + X @ self.slopes
