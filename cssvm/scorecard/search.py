"""Choosing C, and how many features and pairs to keep, by cross-validated log loss."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard.fitting import ROUGH_TOL, Fit, Fitter, Problem
from cssvm.svm.calibration import CostCalibrator

PENALTIES = (3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
FIRST_PENALTY = 0.01
# What a feature must be worth to stay, in units of noise. Few rows often need the weak ones too.
WORTHS = (6.0, 1.0)
# What a term must add to the out-of-fold log likelihood, since it makes the table longer.
PRICE_OF_A_TERM = 0.3


class Candidate(NamedTuple):
    C: float
    least_worth: float
    pairs: int = 0

    def fit(self, fitter: Fitter, tol: float = ROUGH_TOL) -> Fit:
        additive = fitter.additive(self.C, self.least_worth, tol)
        return fitter.with_pairs(additive, self.C, [self.pairs], tol)[0] if self.pairs else additive


@dataclass(frozen=True)
class Trial:
    """How a candidate did on rows that its fits did not see."""

    candidate: Candidate
    scores: NDArray
    calibrator: CostCalibrator
    # Each row's probability of the positive class.
    probability: NDArray
    log_loss: float
    mean_terms: float
    converged: bool

    @property
    def merit(self) -> float:
        return -len(self.scores) * self.log_loss - PRICE_OF_A_TERM * self.mean_terms


class Search:
    def __init__(self, problem: Problem, folds: list[NDArray], pool: ThreadPoolExecutor) -> None:
        self._problem, self._folds, self._pool = problem, folds, pool
        self._fitters = list(pool.map(lambda held_out: Fitter(problem, ~held_out), folds))
        self.tried: dict[Candidate, Trial] = {}

    @property
    def best(self) -> Trial:
        return max(self.tried.values(), key=lambda trial: trial.merit)

    def run(self, C: float | None, most_pairs: int) -> Trial:
        self._try_worths(C or FIRST_PENALTY)
        if not C:
            self._walk_penalties()
            self._try_worths(self.best.candidate.C)
        if counts := sorted({most_pairs // 4, most_pairs} - {0}):
            self._try_pairs(self.best.candidate, counts)
        return self.best

    def cross_validate(self, candidate: Candidate) -> Trial:
        if candidate not in self.tried:
            self._judge(candidate, list(self._pool.map(candidate.fit, self._fitters)))
        return self.tried[candidate]

    def _try_worths(self, C: float) -> None:
        for worth in WORTHS:
            self.cross_validate(Candidate(C, worth))

    def _walk_penalties(self) -> None:
        """Up while that helps, or else down."""
        start, first = PENALTIES.index(FIRST_PENALTY), self.best
        for onward in (PENALTIES[start + 1 :], PENALTIES[:start][::-1]):
            for C in onward:
                if self.cross_validate(first.candidate._replace(C=C)) is not self.best:
                    break
            if self.best is not first:
                return

    def _try_pairs(self, additive: Candidate, counts: list[int]) -> None:
        """All the counts at once, since they share a Gram matrix."""

        def fits(fitter: Fitter) -> list[Fit]:
            return fitter.with_pairs(additive.fit(fitter), additive.C, counts)

        for count, *by_fold in zip(counts, *self._pool.map(fits, self._fitters), strict=True):
            self._judge(additive._replace(pairs=count), by_fold)

    def _judge(self, candidate: Candidate, fits: Sequence[Fit]) -> None:
        counts, positive = self._problem.counts, self._problem.examples.labels > 0
        scores = np.select(self._folds, [fit.solution.scores for fit in fits])
        calibrator = CostCalibrator(monotone=True).fit(scores, positive, sample_weight=counts)
        bad, good = calibrator.predict_proba(scores).T
        loss = float(-np.average(np.log(np.where(positive, good, bad)), weights=counts))
        terms = float(np.mean([len(fit.terms) for fit in fits]))
        converged = all(fit.solution.gap <= ROUGH_TOL for fit in fits)
        self.tried[candidate] = Trial(candidate, scores, calibrator, good, loss, terms, converged)
