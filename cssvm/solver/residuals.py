"""Keeping every row's residual in step with beta, at the least cost in kernel values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cssvm.solver.jit import compiled
from cssvm.solver.kernels import KernelMatrix
from cssvm.solver.problem import DualProblem, Start

CHECKED_ROWS = 128


class Shrunk(NamedTuple):
    """Rows that left the active set together, and the beta for which their residuals hold."""

    rows: NDArray
    beta: NDArray


class Residuals:
    """beta and its residuals, which are current for the `active` rows only."""

    def __init__(self, problem: DualProblem, K: KernelMatrix, dtype: DTypeLike) -> None:
        self._problem = problem
        self._K = K
        self.dtype = dtype
        self.beta = np.zeros(len(problem.y))
        self.values = problem.y.astype(np.float64)
        self.shrunk: list[Shrunk] = []
        self._activate(np.arange(len(problem.y)))

    def movable(self) -> tuple[NDArray, NDArray]:
        """The active residuals with -inf where beta cannot rise, and +inf where it cannot fall."""
        return _movable(
            self.active, self.beta, self.values, self._problem.lower, self._problem.upper
        )

    def move(self, rows: NDArray, beta: NDArray) -> None:
        """Give some active rows a new beta."""
        change = beta - self.beta[rows]
        self.beta[rows] = beta
        self.values[rows] -= self._problem.ridge[rows] * change
        moved = change != 0
        effect = self._K.times(self._prepared, rows[moved], change[moved])
        _subtract(self.values, self.active, effect)

    def begin_at(self, start: Start) -> None:
        if start.residuals is None:
            self.move(self.active, start.beta)
            return
        self.beta = start.beta.copy()
        self.values = start.residuals.copy()
        beta = np.clip(self.beta, self._problem.lower, self._problem.upper)
        # The largest of its sign makes up for what was cut off, so that few columns are needed.
        excess = beta.sum()
        beta[np.argmax(beta * excess)] -= excess
        self.move(self.active, beta)

    def shrink(self, settled: NDArray) -> None:
        """Stop updating the active rows that the mask `settled` marks."""
        self.shrunk.append(Shrunk(self.active[settled], self.beta.copy()))
        self._activate(self.active[~settled])

    def unshrink(self) -> None:
        """Make all rows active again. Only the changes in beta since each left are applied."""
        for rows, beta_then in self.shrunk:
            self.values[rows] -= self._product(rows, self.beta - beta_then, self.dtype)
        self.shrunk = []
        self._activate(np.arange(len(self.beta)))

    def rounding_error(self) -> float:
        """The largest error among a sample of the active residuals."""
        sample = self.active[:: max(1, len(self.active) // CHECKED_ROWS)]
        return float(np.abs(self.values[sample] - self._exact(sample)).max())

    def use_float64(self) -> None:
        """Compute all residuals afresh, and keep to float64 from here on."""
        self.dtype = np.float64
        self.shrunk = []
        self._activate(np.arange(len(self.beta)))
        self.values = self._exact(self.active)

    def _activate(self, rows: NDArray) -> None:
        self.active = rows
        self._prepared = self._K.prepare(rows, self.dtype)

    def _exact(self, rows: NDArray) -> NDArray:
        own = self._problem.y[rows] - self._problem.ridge[rows] * self.beta[rows]
        return own - self._product(rows, self.beta, np.float64)

    def _product(self, rows: NDArray, weights: NDArray, dtype: DTypeLike) -> NDArray:
        columns = np.flatnonzero(weights)
        return self._K.times(self._K.prepare(rows, dtype), columns, weights[columns])[: len(rows)]


@compiled
def _movable(
    active: NDArray, beta: NDArray, values: NDArray, lower: NDArray, upper: NDArray
) -> tuple[NDArray, NDArray]:
    rising = np.empty(len(active))
    falling = np.empty(len(active))
    # A look-up avoids a branch that would be mispredicted half the time.
    infinite_unless = np.array([np.inf, 0.0])
    for t in range(len(active)):
        row = np.uint64(active[t])
        rising[t] = values[row] - infinite_unless[np.uint8(beta[row] < upper[row])]
        falling[t] = values[row] + infinite_unless[np.uint8(beta[row] > lower[row])]
    return rising, falling


@compiled
def _subtract(values: NDArray, rows: NDArray, amounts: NDArray) -> None:
    for t in range(len(rows)):
        values[np.uint64(rows[t])] -= amounts[t]
