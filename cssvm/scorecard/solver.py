"""Projected Newton steps for the 2-norm SVM with signs on its weights:

    minimise |w|^2 / 2 + C sum_i c_i max(0, 1 - y_i (w . z_i + b + o_i))^2,  with held w_j >= 0

Each step solves the problem exactly for the rows that are inside the margin. The Gram matrix is
updated only by the rows that enter or leave it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from cssvm.scorecard.design import Design
from cssvm.scorecard.features import TermBasis

MAX_STEPS = 100
MAX_HALVINGS = 30
MAX_PIVOTS = 2000
# How often block pivoting may fail to lower the number of wrong guesses.
PATIENCE = 10
# Keeps the intercept defined when no row is inside the margin.
INTERCEPT_PENALTY = 1e-9


@dataclass(frozen=True)
class LossRows:
    # y, c and o of the formula. A row whose c is 0 is only scored.
    labels: NDArray
    weights: NDArray
    offsets: NDArray

    def take(self, rows: NDArray) -> Self:
        return type(self)(self.labels[rows], self.weights[rows], self.offsets[rows])

    def slacks(self, scores: NDArray) -> NDArray:
        return np.maximum(1 - self.labels * (scores + self.offsets), 0)


@dataclass(frozen=True)
class NewtonSolution:
    # The intercept, and then each term's weights at its place in `places`.
    weights: NDArray
    places: dict[int, slice]
    # Each term's value in each of its cells.
    tables: dict[int, NDArray]
    scores: NDArray
    hessian: NDArray
    # Which weights are not stopped at zero.
    free: NDArray
    # The objective's rise for a change in the weights that is as large as chance makes it.
    noise: float
    steps: int
    gap: float


class _Parametrisation:
    """The linear map from the weights to the design's cells. The first weight is the intercept."""

    def __init__(self, design: Design, bases: dict[int, TermBasis]) -> None:
        self._design = design
        self._bases = bases
        ends = np.cumsum([1, *(len(basis.held) for basis in bases.values())])
        self.places = {term: slice(*ends[i : i + 2]) for i, term in enumerate(bases)}
        self.held = np.concatenate([[False], *(basis.held for basis in bases.values())])

    def to_cells(self, weights: NDArray) -> NDArray:
        values = np.zeros(self._design.width)
        values[0] = weights[0]
        for term, basis in self._bases.items():
            values[self._design.cells[term]] = basis.columns @ weights[self.places[term]]
        return values

    def from_cells(self, by_cell: NDArray) -> NDArray:
        """The transpose of `to_cells`."""
        cells = self._design.cells
        parts = (basis.columns.T @ by_cell[cells[term]] for term, basis in self._bases.items())
        return np.concatenate([by_cell[:1], *parts])

    def tables(self, weights: NDArray) -> dict[int, NDArray]:
        """Each term's value in each of its cells."""
        values = self.to_cells(weights)
        cells = self._design.cells
        shapes = self._design.shapes
        return {term: values[cells[term]].reshape(shapes[term]) for term in self._bases}


class _Iterate(NamedTuple):
    weights: NDArray
    scores: NDArray

    def towards(self, target: "_Iterate", share: float) -> "_Iterate":
        return _Iterate(
            self.weights + share * (target.weights - self.weights),
            self.scores + share * (target.scores - self.scores),
        )


class Newton:
    """It keeps its Gram matrix, so a second problem on the same rows starts nearly solved."""

    def __init__(self, design: Design, examples: LossRows, scores: NDArray) -> None:
        self._design = design
        self._examples = examples
        # Each row's weight if it is inside the margin, and else 0.
        self._inside = np.zeros(len(scores))
        self._gram = np.zeros((design.width, design.width))
        self._sums = np.zeros(design.width)
        self._move_margin(scores)

    def solve(
        self, bases: dict[int, TermBasis], C: float, tol: float, max_steps: int = MAX_STEPS
    ) -> NewtonSolution:
        """Fit the design's terms that have a basis, until the KKT gap per row is within `tol`."""
        mapping = _Parametrisation(self._design, bases)
        held = mapping.held
        current = _Iterate(np.zeros(len(held)), np.zeros(len(self._inside)))
        free = np.ones(len(held), bool)
        for steps in range(max_steps + 1):
            hessian, linear = self._quadratic(mapping, C)
            gradient = hessian @ current.weights - linear
            violations = np.where(held & (current.weights <= 0), -gradient, np.abs(gradient))
            gap = violations.max() / (2 * C * self._examples.weights.sum())
            if steps and (gap <= tol or steps == max_steps):
                break
            weights, free = solve_bounded(hessian, linear, held, free)
            target = _Iterate(weights, self._design.times(mapping.to_cells(weights)))
            # The first step starts from the last problem's margin, so it is taken in full.
            current = self._backtrack(current, target, C) if steps else current.towards(target, 1.0)
            self._move_margin(current.scores)

        residuals = self._examples.weights * self._examples.slacks(current.scores)
        return NewtonSolution(
            weights=current.weights,
            places=mapping.places,
            tables=mapping.tables(current.weights),
            scores=current.scores,
            hessian=hessian,
            free=~held | (current.weights > 0),
            noise=C * (residuals @ residuals) / (self._inside.sum() or 1),
            steps=steps,
            gap=gap,
        )

    def _quadratic(self, mapping: _Parametrisation, C: float) -> tuple[NDArray, NDArray]:
        """The objective's Hessian and linear term, while the same rows stay inside the margin."""
        hessian = 2 * C * mapping.from_cells(mapping.from_cells(self._gram).T)
        penalties = np.ones(len(hessian))
        penalties[0] = INTERCEPT_PENALTY
        hessian[np.diag_indices(len(hessian))] += penalties
        return hessian, 2 * C * mapping.from_cells(self._sums)

    def _backtrack(self, current: _Iterate, target: _Iterate, C: float) -> _Iterate:
        """Halve the step towards `target` until the objective does not rise."""
        before = self._objective(current, C)
        for share in 0.5 ** np.arange(MAX_HALVINGS):
            moved = current.towards(target, share)
            if self._objective(moved, C) <= before:
                break
        return moved

    def _objective(self, at: _Iterate, C: float) -> float:
        loss = C * self._examples.weights @ self._examples.slacks(at.scores) ** 2
        return at.weights[1:] @ at.weights[1:] / 2 + loss

    def _move_margin(self, scores: NDArray) -> None:
        """Update the Gram matrix by the rows that enter or leave the margin at these scores."""
        examples = self._examples
        inside = examples.weights * (examples.slacks(scores) > 0)
        change = inside - self._inside
        self._inside = inside
        self._gram += self._design.gram(change)
        self._sums += self._design.sums(change * (examples.labels - examples.offsets))


def solve_bounded(
    hessian: NDArray, linear: NDArray, held: NDArray, free: NDArray
) -> tuple[NDArray, NDArray]:
    """Minimise w'Hw / 2 - linear . w with w[held] >= 0, from a guess at which weights are `free`.

    This is block principal pivoting (Judice and Pires): all wrong guesses change at once. If their
    number stops falling, only the last one changes, which cannot cycle.
    """
    fewest = len(held) + 1
    patience = 0
    rounding = 1e-12 * np.abs(linear).max()
    for _ in range(MAX_PIVOTS):
        weights = np.zeros(len(held))
        factor = cho_factor(hessian[free][:, free], overwrite_a=True, check_finite=False)
        weights[free] = cho_solve(factor, linear[free], check_finite=False)
        wrong = held & np.where(free, weights < 0, hessian @ weights - linear < -rounding)
        if not wrong.any():
            break
        if wrong.sum() < fewest:
            fewest = wrong.sum()
            patience = PATIENCE
        else:
            patience -= 1
        if patience < 0:
            wrong[: np.flatnonzero(wrong)[-1]] = False
        free = free ^ wrong
    return np.where(held, np.maximum(weights, 0), weights), free


def needed_terms(solution: NewtonSolution, least: dict[int, float]) -> list[int]:
    """Backward elimination: drop the weakest term while it is worth less than its `least`.

    The terms that have no `least` come first. The others follow, the most needed first.
    """
    steps = dropwhile(lambda step: step.surplus <= 0, _eliminate(solution, least))
    weakest_first = [step.term for step in steps]
    return [term for term in solution.places if term not in least] + weakest_first[::-1]


class _Elimination(NamedTuple):
    term: int
    # The objective's rise without it, less the rise that its `least` asks for.
    surplus: float


def _eliminate(solution: NewtonSolution, least: dict[int, float]) -> Iterator[_Elimination]:
    """Drop all the terms of `least`, each time the weakest of those that are left.

    A term's worth is what the objective would rise by without it, in units of the noise.
    """
    inverse = np.linalg.inv(solution.hessian[solution.free][:, solution.free])
    weights = solution.weights[solution.free]
    numbers = np.cumsum(solution.free) - 1
    places = {term: numbers[place][solution.free[place]] for term, place in solution.places.items()}

    def surplus(term: int) -> float:
        own = places[term]
        rise = weights[own] @ np.linalg.solve(inverse[np.ix_(own, own)], weights[own]) / 2
        return rise - least[term] * solution.noise

    while doubtful := [(surplus(term), term) for term in places if term in least]:
        weakest, term = min(doubtful)
        yield _Elimination(term, weakest)
        own = places.pop(term)
        shift = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own]).T
        weights -= shift @ weights[own]
        inverse -= shift @ inverse[own]
