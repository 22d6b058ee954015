"""A fitted SVM as plain numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from numpy.typing import NDArray

from cssvm.scoring.attribution import KernelModel
from cssvm.scoring.expansions import Expansion
from cssvm.scoring.kernels import expansion_of, kernel_spec
from cssvm.scoring.lines import Line, Lines
from cssvm.scoring.model import ONE_SVM, ModelKind


@dataclass(frozen=True)
class Svm(KernelModel):
    """With z = x * scales:

    score = sum_j weights[j] * K(z, vectors[j]) + z . slopes + sum of the lines at z + intercept
    """

    kind: ClassVar[ModelKind] = ONE_SVM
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
        expansion_type = expansion_of(self.kernel)
        return expansion_type(self.gamma, self.degree, self.coef0, self.vectors, self.weights)

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.lines)

    def scaled(self, X: NDArray) -> NDArray:
        return X if self.scales is None else X * self.scales

    def score(self, X: NDArray, rough: bool = False) -> NDArray:
        X = self.scaled(X)
        total = self.expansion.rough_total if rough else self.expansion.total
        scores = total(X) + self.intercept
        if self.lines:
            scores += self._lines.heights(X).sum(axis=1)
        return scores if self.slopes is None else scores + X.dot(self.slopes)

    @property
    def rough_error(self) -> float:
        return self.expansion.rough_error

    def effects_from(self, reference: NDArray) -> Callable[[NDArray], NDArray]:
        start = self.scaled(reference)
        mean_gradient = self.expansion.mean_gradient_from(start)
        at_start = self._lines.heights(start[None])

        def effects(X: NDArray) -> NDArray:
            X = self.scaled(X)
            steps = X - start
            found = steps * mean_gradient(steps)
            if self.slopes is not None:
                found += steps * self.slopes
            if self.lines:
                found[:, self._lines.columns] += self._lines.heights(X) - at_start
            return found

        return effects
