"""One whole fit on some rows: directions, which features stay, and which pairs join them.

All of it is repeated in every fold, so that out-of-fold scores are honest.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard.design import Design
from cssvm.scorecard.directions import UnivariateEvidence, choose_direction
from cssvm.scorecard.features import Feature, TermBasis
from cssvm.scorecard.options import SIGNS, Direction, Monotony
from cssvm.scorecard.pairs import PairMember, pair_basis, strongest_pairs
from cssvm.scorecard.solver import MAX_STEPS, LossRows, Newton, NewtonSolution, needed_terms
from cssvm.scoring import Term
from cssvm.tuned.evidence import rank_evidence, turns_alone

MAX_CELLS = 800
MAX_PAIRED_FEATURES = 14
MAX_ROWS_TO_RANK_PAIRS = 100_000
# The score test cannot see that two pairs tell the same, so this many are compared in one fit.
SHORTLISTED_PAIRS = 25
# What a pair must be worth, in units of noise, to stay.
MIN_PAIR_WORTH = 4.0
# The KKT gap for a fit that only guides a choice.
ROUGH_TOL = 3e-4


@dataclass(frozen=True)
class ScorecardProblem:
    features: list[Feature]
    # A column for each feature.
    positions: NDArray
    examples: LossRows
    counts: NDArray
    directions: Mapping[str, Direction]
    max_steps: int = MAX_STEPS
    # The features whose direction the fit alone chooses.
    allowed: Collection[str] = ()
    # The features that stay however little they are worth, since the modeller shaped them.
    wanted: Collection[str] = ()

    def take(self, rows: NDArray) -> "ScorecardProblem":
        examples = self.examples.take(rows)
        return replace(
            self, positions=self.positions[rows], examples=examples, counts=self.counts[rows]
        )


@dataclass(frozen=True)
class Fit:
    # In the unit of the score.
    terms: list[Term]
    monotony: dict[str, Monotony]
    # The bases of the features that stayed, by their place in the design.
    bases: dict[int, TermBasis]
    solution: NewtonSolution


class Fitter:
    """It fits the rows that the mask marks, and scores all."""

    def __init__(self, problem: ScorecardProblem, rows: NDArray) -> None:
        self._problem = problem
        self._rows = rows
        # Under a small C, scores grow with the total weight. So a fold gets that of all the rows,
        # or the calibration would be fitted to flatter scores than it is applied to.
        weights = problem.examples.weights * rows
        weights *= problem.examples.weights.sum() / weights.sum()
        self._examples = replace(problem.examples, weights=weights)
        self._sizes = [feature.axis.size for feature in problem.features]
        self._chosen = self._screen_features()
        self._features = [problem.features[place] for place in self._chosen]
        design = Design(problem.positions, self._sizes, [(place,) for place in self._chosen])
        self._newton = Newton(design, self._examples, np.zeros(len(rows)))

    def additive(self, C: float, least_worth: float, tol: float = ROUGH_TOL) -> Fit:
        """A fit without pairs. A feature stays if it is worth `least_worth`, in units of noise."""
        features = dict(enumerate(self._features))
        free_bases = {term: feature.basis() for term, feature in features.items()}
        unsigned = self._solve(self._newton, free_bases, C)
        monotony, signs = self._directions(unsigned, C)
        dropped = {name for name in monotony if monotony[name].is_reversed}
        bases = {
            term: feature.basis(signs.get(feature.axis.feature, 0))
            for term, feature in features.items()
            if feature.axis.feature not in dropped
        }
        wanted = self._problem.wanted
        least = {term: least_worth for term in bases if features[term].axis.feature not in wanted}
        kept = needed_terms(self._solve(self._newton, bases, C), least)
        bases = {term: bases[term] for term in sorted(kept)}
        solution = self._solve(self._newton, bases, C, tol)
        terms = [Term([features[term].axis], solution.tables[term]) for term in bases]
        return Fit(terms, monotony, bases, solution)

    def with_pairs(
        self, additive: Fit, C: float, counts: list[int], tol: float = ROUGH_TOL
    ) -> list[Fit]:
        """A fit with up to each count of pairs, the most needed first."""
        members = self._pair_members(additive)
        pairs = self._strongest_pairs(additive, members)[: max(SHORTLISTED_PAIRS, *counts)]
        if not pairs:
            return [additive] * len(counts)
        newton = self._newton_with_pairs(additive, members, pairs)
        first = len(additive.bases)
        axes = [term.axes for term in additive.terms]
        axes += [[members[a].axis, members[b].axis] for a, b in pairs]
        all_bases = list(additive.bases.values())
        all_bases += [pair_basis(members[a], members[b], C) for a, b in pairs]

        bases = dict(enumerate(all_bases))
        least = {term: MIN_PAIR_WORTH for term in bases if term >= first}
        needed = needed_terms(self._solve(newton, bases, C), least)

        def fit(count: int) -> Fit:
            kept = needed[: first + count]
            solution = self._solve(newton, {term: bases[term] for term in kept}, C, tol)
            terms = [Term(axes[term], solution.tables[term]) for term in kept]
            return replace(additive, terms=terms, solution=solution)

        possible = [min(count, len(needed) - first) for count in counts]
        fits = {count: fit(count) for count in sorted(set(possible))}
        return [fits[count] for count in possible]

    def _solve(
        self, newton: Newton, bases: dict[int, TermBasis], C: float, tol: float = ROUGH_TOL
    ) -> NewtonSolution:
        return newton.solve(bases, C, tol, self._problem.max_steps)

    def _directions(
        self, unsigned: NewtonSolution, C: float
    ) -> tuple[dict[str, Monotony], dict[str, NDArray]]:
        """The direction and the ramps' signs of every ordered feature, even an unfitted one."""
        inside = self._examples.weights @ (self._examples.slacks(unsigned.scores) > 0)
        unit = np.sqrt(C * inside / (unsigned.noise or 1))
        effects = {self._chosen[term]: unit * table for term, table in unsigned.tables.items()}
        monotony = {}
        signs = {}
        for place, feature in enumerate(self._problem.features):
            name = feature.axis.feature
            effect = effects.get(place, np.zeros(feature.axis.size))
            if feature.ordered:
                given = self._problem.directions.get(name)
                is_allowed = name in self._problem.allowed
                evidence = UnivariateEvidence() if is_allowed else self._evidence[place]
                monotony[name], signs[name] = choose_direction(feature, effect, evidence, given)
        return monotony, signs

    @cached_property
    def _evidence(self) -> list[UnivariateEvidence]:
        counts = self._problem.counts * self._rows
        positive = self._examples.labels > 0

        def shown_by(feature: Feature, positions: NDArray) -> UnivariateEvidence:
            values = np.where(self._rows & (positions <= feature.ordered - 1), positions, np.nan)
            strength = rank_evidence(values, positive, counts)
            return UnivariateEvidence(strength, turns_alone(values, positive, counts))

        return list(map(shown_by, self._problem.features, self._problem.positions.T))

    def _screen_features(self) -> list[int]:
        """The places of the strongest features, up to MAX_CELLS. Work grows with cells cubed."""
        places = range(len(self._sizes))
        examples = self._examples
        if sum(self._sizes) <= MAX_CELLS:
            return list(places)
        design = Design(self._problem.positions, self._sizes, [(place,) for place in places])
        mean_label = np.average(examples.labels, weights=examples.weights)
        residuals = examples.weights * (examples.labels - mean_label)
        sums = design.sums(residuals)
        variances = design.sums(residuals**2)

        def strength(place: int) -> float:
            """By its cells or by its order, as a chi-square in its own standard deviations."""
            if self._problem.features[place].axis.feature in self._problem.wanted:
                return np.inf
            cells = design.cells[place]
            used = variances[cells] > 0
            squares = sums[cells][used] ** 2 / variances[cells][used]
            by_cells = (squares - 1).sum() / np.sqrt(len(squares) or 1)
            return max(by_cells, self._evidence[place].strength ** 2 - 1)

        ranked = np.array(sorted(places, key=strength, reverse=True))
        return sorted(ranked[np.cumsum(np.take(self._sizes, ranked)) <= MAX_CELLS].tolist())

    def _pair_members(self, additive: Fit) -> dict[int, PairMember]:
        """The features with the largest effects, as pairs see them."""
        tables = additive.solution.tables
        features = self._features
        largest = sorted(tables, key=lambda term: -features[term].shares @ tables[term] ** 2)
        members = {}
        for term in sorted(largest[:MAX_PAIRED_FEATURES]):
            sign = _sign(features[term], additive.monotony)
            members[term] = PairMember.of(features[term], sign, tables[term])
        return members

    def _strongest_pairs(
        self, additive: Fit, members: dict[int, PairMember]
    ) -> list[tuple[int, int]]:
        if len(members) < 2:
            return []
        examples = self._examples
        rows = np.flatnonzero(self._rows)
        rows = rows[:: 1 + len(rows) // MAX_ROWS_TO_RANK_PAIRS]
        residuals = examples.weights * examples.labels * examples.slacks(additive.solution.scores)
        positions = self._problem.positions[rows]
        factors = {
            term: member.factors_at(positions[:, self._chosen[term]])
            for term, member in members.items()
        }
        return strongest_pairs(factors, residuals[rows])

    def _newton_with_pairs(
        self, additive: Fit, members: dict[int, PairMember], pairs: list[tuple[int, int]]
    ) -> Newton:
        """A solver whose terms are the additive fit's, and then the pairs on their coarser axes."""
        own = {term: self._problem.positions[:, self._chosen[term]] for term in additive.bases}
        paired = sorted({term for pair in pairs for term in pair})
        coarse = [members[term].locate(own[term]).astype(np.float32) for term in paired]
        sizes = [self._features[term].axis.size for term in own]
        sizes += [members[term].axis.size for term in paired]
        terms: list[tuple[int, ...]] = [(axis,) for axis in range(len(own))]
        terms += [tuple(len(own) + paired.index(term) for term in pair) for pair in pairs]
        design = Design(np.column_stack([*own.values(), *coarse]), sizes, terms)
        return Newton(design, self._examples, additive.solution.scores)


def _sign(feature: Feature, monotony: Mapping[str, Monotony]) -> int:
    return SIGNS[monotony[feature.axis.feature].direction] if feature.ordered else 0
