"""Choosing C, and how many features and pairs to keep, by cross-validated log loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.parallel import parallel_map
from cssvm.scorecard.fitting import ROUGH_TOL, Fit, Fitter, ScorecardProblem
from cssvm.svm.calibration import CostCalibrator

C_VALUES = (3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
FIRST_C = 0.01
# What a feature must be worth to stay, in units of noise. Few rows often need the weak ones too.
WORTHS = (6.0, 1.0)
# What a term must add to the out-of-fold log likelihood, since it makes the table longer.
PRICE_OF_A_TERM = 0.3
PAIR_COUNTS = (1, 2, 3, 5, 8, 12, 20, 30)
# In standard errors: the lead that pairs need over a table without any, and over one with fewer.
LEAD_OVER_NO_PAIRS = 2
LEAD_OVER_FEWER_PAIRS = 1


class ScorecardCandidate(NamedTuple):
    C: float
    least_worth: float
    pairs: int = 0

    def fit(self, fitter: Fitter, tol: float = ROUGH_TOL) -> Fit:
        additive = fitter.additive(self.C, self.least_worth, tol)
        return fitter.with_pairs(additive, self.C, [self.pairs], tol)[0] if self.pairs else additive


@dataclass(frozen=True)
class ScorecardTrial:
    """How a candidate did on rows that its fits did not see."""

    candidate: ScorecardCandidate
    scores: NDArray
    calibrator: CostCalibrator
    # Each row's probability of the positive class.
    probability: NDArray
    # Each row's Brier score.
    squared_errors: NDArray
    log_loss: float
    mean_terms: float
    converged: bool

    @property
    def penalised_log_likelihood(self) -> float:
        return -len(self.scores) * self.log_loss - PRICE_OF_A_TERM * self.mean_terms


class ScorecardSearch:
    def __init__(self, problem: ScorecardProblem, folds: list[NDArray], n_jobs: int | None) -> None:
        self._problem = problem
        self._folds = folds
        self._n_jobs = n_jobs
        self._fitters = parallel_map(lambda held_out: Fitter(problem, ~held_out), folds, n_jobs)
        self.tried: dict[ScorecardCandidate, ScorecardTrial] = {}

    @property
    def best(self) -> ScorecardTrial:
        return max(self.tried.values(), key=lambda trial: trial.penalised_log_likelihood)

    def run(self, C: float | None, max_pairs: int) -> ScorecardTrial:
        self._try_worths(C or FIRST_C)
        if not C:
            self._climb_C()
            self._try_worths(self.best.candidate.C)
        return self._with_pairs_that_pay(self.best, max_pairs) if max_pairs else self.best

    def cross_validate(self, candidate: ScorecardCandidate) -> ScorecardTrial:
        if candidate not in self.tried:
            self._record_trial(candidate, self._in_each_fold(candidate.fit))
        return self.tried[candidate]

    def _in_each_fold(self, task: Callable[[Fitter], Any]) -> list[Any]:
        return parallel_map(task, self._fitters, self._n_jobs)

    def _try_worths(self, C: float) -> None:
        for worth in WORTHS:
            self.cross_validate(ScorecardCandidate(C, worth))

    def _climb_C(self) -> None:
        """Raise C while that helps. If the first step does not, lower it instead."""
        start = C_VALUES.index(FIRST_C)
        first = self.best
        for onward in (C_VALUES[start + 1 :], C_VALUES[:start][::-1]):
            for C in onward:
                if self.cross_validate(first.candidate._replace(C=C)) is not self.best:
                    break
            if self.best is not first:
                return

    def _with_pairs_that_pay(self, additive: ScorecardTrial, max_pairs: int) -> ScorecardTrial:
        """Of the trials that clearly beat `additive`, the shortest that is as good as any."""
        counts = [count for count in PAIR_COUNTS if count < max_pairs] + [max_pairs]
        trials = self._try_pairs(additive.candidate, counts)
        paying = [trial for trial in trials if self._beats(trial, additive, LEAD_OVER_NO_PAIRS)]
        if not paying:
            return additive
        best = min(paying, key=lambda trial: trial.log_loss)
        return next(
            trial for trial in paying if not self._beats(best, trial, LEAD_OVER_FEWER_PAIRS)
        )

    def _beats(self, trial: ScorecardTrial, other: ScorecardTrial, standard_errors: float) -> bool:
        """A paired test of Brier scores. In log loss, a few surprises would drown a real lead."""
        counts = self._problem.counts
        leads = other.squared_errors - trial.squared_errors
        deviations = counts * (leads - np.average(leads, weights=counts))
        return bool(counts @ leads > standard_errors * np.linalg.norm(deviations))

    def _try_pairs(self, additive: ScorecardCandidate, counts: list[int]) -> list[ScorecardTrial]:
        """All the counts at once, since they share a Gram matrix."""

        def fits(fitter: Fitter) -> list[Fit]:
            return fitter.with_pairs(additive.fit(fitter), additive.C, counts)

        for count, *by_fold in zip(counts, *self._in_each_fold(fits), strict=True):
            self._record_trial(additive._replace(pairs=count), by_fold)
        return [self.tried[additive._replace(pairs=count)] for count in counts]

    def _record_trial(self, candidate: ScorecardCandidate, fits: Sequence[Fit]) -> None:
        counts = self._problem.counts
        positive = self._problem.examples.labels > 0
        scores = np.select(self._folds, [fit.solution.scores for fit in fits])
        calibrator = CostCalibrator(monotone=True).fit(scores, positive, sample_weight=counts)
        bad, good = calibrator.predict_proba(scores).T
        loss = float(-np.average(np.log(np.where(positive, good, bad)), weights=counts))
        terms = float(np.mean([len(fit.terms) for fit in fits]))
        converged = all(fit.solution.gap <= ROUGH_TOL for fit in fits)
        self.tried[candidate] = ScorecardTrial(
            candidate, scores, calibrator, good, (good - positive) ** 2, loss, terms, converged
        )
