"""One whole fit on some rows: directions, which features stay, and which pairs join them.

All of it is repeated in every fold, so that out-of-fold scores are honest.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard.design import Design
from cssvm.scorecard.directions import Evidence, choose_direction
from cssvm.scorecard.features import Basis, Feature
from cssvm.scorecard.options import SIGNS, Direction, Monotony
from cssvm.scorecard.pairs import Side, pair_basis, strongest_pairs
from cssvm.scorecard.solver import MAX_STEPS, Examples, Newton, Solution, needed_terms
from cssvm.scoring import Term
from cssvm.tuned.evidence import rank_evidence, turns_alone

MAX_CELLS = 800
MAX_PAIRED_FEATURES = 14
MAX_ROWS_TO_RANK_PAIRS = 100_000
# What a pair must be worth, in units of noise, to stay.
MIN_PAIR_WORTH = 4.0
# The KKT gap for a fit that only guides a choice.
ROUGH_TOL = 3e-4


@dataclass(frozen=True)
class Problem:
    features: list[Feature]
    # A column for each feature.
    positions: NDArray
    examples: Examples
    counts: NDArray
    directions: Mapping[str, Direction]
    most_steps: int = MAX_STEPS
    # The features whose direction the fit alone chooses.
    allowed: Collection[str] = ()

    def take(self, rows: NDArray) -> "Problem":
        examples = Examples(*(each[rows] for each in vars(self.examples).values()))
        return replace(
            self, positions=self.positions[rows], examples=examples, counts=self.counts[rows]
        )


@dataclass(frozen=True)
class Fit:
    # In the unit of the score.
    terms: list[Term]
    monotony: dict[str, Monotony]
    # The bases of the features that stayed, by their place in the design.
    bases: dict[int, Basis]
    solution: Solution


class Fitter:
    """It fits the rows that the mask marks, and scores all."""

    def __init__(self, problem: Problem, rows: NDArray) -> None:
        self._problem, self._rows = problem, rows
        # Under a small C, scores grow with the total weight. So a fold gets that of all the rows,
        # or the calibration would be fitted to flatter scores than it is applied to.
        weights = problem.examples.weights * rows
        weights *= problem.examples.weights.sum() / weights.sum()
        self._examples = replace(problem.examples, weights=weights)
        self._sizes = [each.axis.size for each in problem.features]
        self._chosen = self._most_telling()
        self._features = [problem.features[place] for place in self._chosen]
        design = Design(problem.positions, self._sizes, [(place,) for place in self._chosen])
        self._newton = Newton(design, self._examples, np.zeros(len(rows)))

    def additive(self, C: float, least_worth: float, tol: float = ROUGH_TOL) -> Fit:
        """A feature stays if it is worth `least_worth`, in units of noise."""
        features = dict(enumerate(self._features))
        unsigned = self._solve(self._newton, {t: each.basis() for t, each in features.items()}, C)
        monotony, signs = self._directions(unsigned, C)
        dropped = {name for name, each in monotony.items() if each.is_reversed}
        bases = {
            term: feature.basis(signs.get(feature.axis.feature, 0))
            for term, feature in features.items()
            if feature.axis.feature not in dropped
        }
        kept = needed_terms(self._solve(self._newton, bases, C), dict.fromkeys(bases, least_worth))
        bases = {term: bases[term] for term in sorted(kept)}
        solution = self._solve(self._newton, bases, C, tol)
        terms = [Term([features[term].axis], solution.tables[term]) for term in bases]
        return Fit(terms, monotony, bases, solution)

    def with_pairs(
        self, additive: Fit, C: float, counts: list[int], tol: float = ROUGH_TOL
    ) -> list[Fit]:
        """A fit with up to each count of pairs."""
        sides = self._sides(additive)
        pairs = self._strongest_pairs(additive, sides)[: max(counts)] if len(sides) > 1 else []
        if not pairs:
            return [additive] * len(counts)
        newton, first = self._newton_with_pairs(additive, sides, pairs), len(additive.bases)
        axes = [term.axes for term in additive.terms] + [
            [sides[a].axis, sides[b].axis] for a, b in pairs
        ]
        all_bases = [*additive.bases.values(), *(pair_basis(sides[a], sides[b]) for a, b in pairs)]

        def fit(count: int) -> Fit:
            bases = dict(enumerate(all_bases[: first + count]))
            least = {term: MIN_PAIR_WORTH for term in bases if term >= first}
            kept = sorted(needed_terms(self._solve(newton, bases, C), least))
            solution = self._solve(newton, {term: bases[term] for term in kept}, C, tol)
            terms = [Term(axes[term], solution.tables[term]) for term in kept]
            return replace(additive, terms=terms, solution=solution)

        fits = {count: fit(count) for count in sorted({min(each, len(pairs)) for each in counts})}
        return [fits[min(count, len(pairs))] for count in counts]

    def _solve(
        self, newton: Newton, bases: dict[int, Basis], C: float, tol: float = ROUGH_TOL
    ) -> Solution:
        return newton.solve(bases, C, tol, self._problem.most_steps)

    def _directions(
        self, unsigned: Solution, C: float
    ) -> tuple[dict[str, Monotony], dict[str, NDArray]]:
        """For every feature with an order, even one that is not fitted, and its ramps' signs."""
        inside = self._examples.weights @ (self._examples.slacks(unsigned.scores) > 0)
        unit = np.sqrt(C * inside / (unsigned.noise or 1))
        effects = {self._chosen[term]: unit * table for term, table in unsigned.tables.items()}
        monotony, signs = {}, {}
        for place, feature in enumerate(self._problem.features):
            name, effect = feature.axis.feature, effects.get(place, np.zeros(feature.axis.size))
            if feature.ordered:
                given = self._problem.directions.get(name)
                evidence = Evidence() if name in self._problem.allowed else self._evidence[place]
                monotony[name], signs[name] = choose_direction(feature, effect, evidence, given)
        return monotony, signs

    @cached_property
    def _evidence(self) -> list[Evidence]:
        counts = self._problem.counts * self._rows
        positive = self._examples.labels > 0

        def shown_by(feature: Feature, positions: NDArray) -> Evidence:
            values = np.where(self._rows & (positions <= feature.ordered - 1), positions, np.nan)
            strength = rank_evidence(values, positive, counts)
            return Evidence(strength, turns_alone(values, positive, counts))

        return list(map(shown_by, self._problem.features, self._problem.positions.T))

    def _most_telling(self) -> list[int]:
        """The work grows with the cube of the cells, so only so many are fitted."""
        places, examples = range(len(self._sizes)), self._examples
        if sum(self._sizes) <= MAX_CELLS:
            return list(places)
        design = Design(self._problem.positions, self._sizes, [(place,) for place in places])
        residuals = examples.weights * (
            examples.labels - np.average(examples.labels, weights=examples.weights)
        )
        sums, variances = design.sums(residuals), design.sums(residuals**2)

        def strength(place: int) -> float:
            """By its cells or by its order, as a chi-square in its own standard deviations."""
            used = variances[design.cells[place]] > 0
            squares = sums[design.cells[place]][used] ** 2 / variances[design.cells[place]][used]
            by_cells = (squares - 1).sum() / np.sqrt(len(squares) or 1)
            return max(by_cells, self._evidence[place].strength ** 2 - 1)

        ranked = np.array(sorted(places, key=strength, reverse=True))
        return sorted(ranked[np.cumsum(np.take(self._sizes, ranked)) <= MAX_CELLS].tolist())

    def _sides(self, additive: Fit) -> dict[int, Side]:
        """Those of the features with the largest effects."""
        tables, features = additive.solution.tables, self._features
        largest = sorted(tables, key=lambda term: -features[term].shares @ tables[term] ** 2)
        return {
            term: Side.of(features[term], _sign(features[term], additive.monotony), tables[term])
            for term in sorted(largest[:MAX_PAIRED_FEATURES])
        }

    def _strongest_pairs(self, additive: Fit, sides: dict[int, Side]) -> list[tuple[int, int]]:
        examples, rows = self._examples, np.flatnonzero(self._rows)
        rows = rows[:: 1 + len(rows) // MAX_ROWS_TO_RANK_PAIRS]
        residuals = examples.weights * examples.labels * examples.slacks(additive.solution.scores)
        positions = self._problem.positions[rows]
        factors = {
            term: side.factors_at(positions[:, self._chosen[term]]) for term, side in sides.items()
        }
        return strongest_pairs(factors, residuals[rows])

    def _newton_with_pairs(
        self, additive: Fit, sides: dict[int, Side], pairs: list[tuple[int, int]]
    ) -> Newton:
        own = {term: self._problem.positions[:, self._chosen[term]] for term in additive.bases}
        paired = sorted({term for pair in pairs for term in pair})
        coarse = [sides[term].locate(own[term]).astype(np.float32) for term in paired]
        sizes = [self._features[term].axis.size for term in own] + [
            sides[term].axis.size for term in paired
        ]
        terms: list[tuple[int, ...]] = [(axis,) for axis in range(len(own))]
        terms += [tuple(len(own) + paired.index(term) for term in pair) for pair in pairs]
        design = Design(np.column_stack([*own.values(), *coarse]), sizes, terms)
        return Newton(design, self._examples, additive.solution.scores)


def _sign(feature: Feature, monotony: Mapping[str, Monotony]) -> int:
    return SIGNS[monotony[feature.axis.feature].direction] if feature.ordered else 0
