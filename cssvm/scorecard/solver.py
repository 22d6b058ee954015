"""Projected Newton steps for the 2-norm SVM with signs on its weights:

    minimise |w|^2 / 2 + C sum_i c_i max(0, 1 - y_i (w . z_i + b + o_i))^2,  with held w_j >= 0

Each step solves the problem exactly for the rows that are inside the margin. The Gram matrix is
updated only by the rows that enter or leave it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from cssvm.scorecard.design import Design
from cssvm.scorecard.features import Basis

MAX_STEPS = 100
MAX_PIVOTS = 2000
# Keeps the intercept defined when no row is inside the margin.
INTERCEPT_PENALTY = 1e-9


@dataclass(frozen=True)
class Examples:
    # y, c and o of the formula. A row whose c is 0 is only scored.
    labels: NDArray
    weights: NDArray
    offsets: NDArray

    def slacks(self, scores: NDArray) -> NDArray:
        return np.maximum(1 - self.labels * (scores + self.offsets), 0)


@dataclass(frozen=True)
class Solution:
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


class Newton:
    """It keeps its Gram matrix, so a second problem on the same rows starts nearly solved."""

    def __init__(self, design: Design, examples: Examples, scores: NDArray) -> None:
        self._design, self._examples = design, examples
        self._inside = np.zeros(len(scores))
        self._gram, self._sums = np.zeros((design.width, design.width)), np.zeros(design.width)
        self._move_margin(scores)

    def solve(
        self, bases: dict[int, Basis], C: float, tol: float, most_steps: int = MAX_STEPS
    ) -> Solution:
        """Fit the design's terms that have a basis, until the KKT gap per row is within `tol`."""
        design, examples = self._design, self._examples
        ends = np.cumsum([1, *(len(each.held) for each in bases.values())])
        places = {term: slice(*ends[i : i + 2]) for i, term in enumerate(bases)}
        held = np.concatenate([[False], *(each.held for each in bases.values())])

        def on_columns(by_cell: NDArray) -> NDArray:
            parts = (each.columns.T @ by_cell[design.cells[term]] for term, each in bases.items())
            return np.concatenate([by_cell[:1], *parts])

        def on_cells(weights: NDArray) -> NDArray:
            values = np.zeros(design.width)
            values[0] = weights[0]
            for term, each in bases.items():
                values[design.cells[term]] = each.columns @ weights[places[term]]
            return values

        def objective(weights: NDArray, scores: NDArray) -> float:
            return (
                weights[1:] @ weights[1:] / 2 + C * examples.weights @ examples.slacks(scores) ** 2
            )

        weights, scores, free = (
            np.zeros(len(held)),
            np.zeros(len(self._inside)),
            np.ones(len(held), bool),
        )
        for steps in range(most_steps + 1):
            hessian = 2 * C * on_columns(on_columns(self._gram).T)
            hessian[np.diag_indices(len(held))] += np.where(
                np.arange(len(held)), 1, INTERCEPT_PENALTY
            )
            linear = 2 * C * on_columns(self._sums)
            gradient = hessian @ weights - linear
            violations = np.where(held & (weights <= 0), -gradient, np.abs(gradient))
            gap = violations.max() / (2 * C * examples.weights.sum())
            if steps and (gap <= tol or steps == most_steps):
                break
            target, free = solve_bounded(hessian, linear, held, free)
            target_scores, before = design.times(on_cells(target)), objective(weights, scores)
            # The first step starts from the last problem's margin, and not from these weights.
            for share in 0.5 ** np.arange(30 if steps else 1):
                moved = (
                    weights + share * (target - weights),
                    scores + share * (target_scores - scores),
                )
                if objective(*moved) <= before:
                    break
            weights, scores = moved
            self._move_margin(scores)

        values, residuals = on_cells(weights), examples.weights * examples.slacks(scores)
        tables = {term: values[design.cells[term]].reshape(design.shapes[term]) for term in bases}
        noise = C * (residuals @ residuals) / (self._inside.sum() or 1)
        return Solution(
            weights, places, tables, scores, hessian, ~held | (weights > 0), noise, steps, gap
        )

    def _move_margin(self, scores: NDArray) -> None:
        examples = self._examples
        inside = examples.weights * (examples.slacks(scores) > 0)
        change, self._inside = inside - self._inside, inside
        self._gram += self._design.gram(change)
        self._sums += self._design.sums(change * (examples.labels - examples.offsets))


def solve_bounded(
    hessian: NDArray, linear: NDArray, held: NDArray, free: NDArray
) -> tuple[NDArray, NDArray]:
    """Minimise w'Hw / 2 - linear . w with w[held] >= 0, from a guess at which weights are `free`.

    This is block principal pivoting (Judice and Pires): all wrong guesses change at once. If their
    number stops falling, only the last one changes, which cannot cycle.
    """
    fewest, patience, rounding = len(held) + 1, 0, 1e-12 * np.abs(linear).max()
    for _ in range(MAX_PIVOTS):
        weights = np.zeros(len(held))
        factor = cho_factor(hessian[free][:, free], overwrite_a=True, check_finite=False)
        weights[free] = cho_solve(factor, linear[free], check_finite=False)
        wrong = held & np.where(free, weights < 0, hessian @ weights - linear < -rounding)
        if not wrong.any():
            break
        fewest, patience = (wrong.sum(), 10) if wrong.sum() < fewest else (fewest, patience - 1)
        if patience < 0:
            wrong[: np.flatnonzero(wrong)[-1]] = False
        free = free ^ wrong
    return np.where(held, np.maximum(weights, 0), weights), free


def needed_terms(solution: Solution, least: dict[int, float]) -> set[int]:
    """Drop the weakest term, again and again, while it is worth less than its `least`.

    A term's worth is what the objective would rise by without it, in units of the noise.
    """
    inverse = np.linalg.inv(solution.hessian[solution.free][:, solution.free])
    weights, numbers = solution.weights[solution.free], np.cumsum(solution.free) - 1
    places = {term: numbers[place][solution.free[place]] for term, place in solution.places.items()}

    def surplus(term: int) -> float:
        own = places[term]
        rise = weights[own] @ np.linalg.solve(inverse[np.ix_(own, own)], weights[own]) / 2
        return rise - least[term] * solution.noise

    while doubtful := [(surplus(term), term) for term in places if term in least]:
        weakest, term = min(doubtful)
        if weakest > 0:
            break
        own = places.pop(term)
        shift = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own]).T
        weights -= shift @ weights[own]
        inverse -= shift @ inverse[own]
    return set(places)
