"""A training's held-out scores and rows, at the level of risk that a revision serves.

After a recalibration, the rows' outcomes are those of an earlier time. Limits and metrics must be
of the world in which the new probabilities are true, so the rows are reweighted to match them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import scipy  # its submodules load on first use
from numpy.typing import NDArray

from cssvm.scoring import Scorer
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.book import Book
from service.training.evaluation.actions import assess_rows
from service.training.evaluation.baselines import Baseline
from service.training.evaluation.held_out import HeldOutScores, OutOfFoldScores
from service.training.revisions.recalibration.levels import risk_of, shift_to_rate
from service.training.revisions.recalibration.shifting import (
    reweighted,
    shifted_assessment,
    shifted_scorer,
)
from service.training.revisions.scores import TrainingScores


@dataclass
class ShiftedScores:
    """It answers as `TrainingScores` does, and alike if there is no shift."""

    trained: TrainingScores
    served: Artefact
    # Of the served model against the trained one. None if it was never recalibrated.
    shift: float | None

    @property
    def was_refitted(self) -> bool:
        return self.trained.was_refitted

    @property
    def is_test(self) -> NDArray:
        return self.trained.is_test

    def at_level(self, rows: TrainingData, log_odds_of_good: NDArray) -> TrainingData:
        """`log_odds_of_good` are these rows' own, from one of the methods below."""
        return rows if self.shift is None else reweighted(rows, risk_of(-log_odds_of_good))

    def rows_of(self, out_of_fold: OutOfFoldScores, book: Book) -> TrainingData:
        """The rows that these scores are of, on which to place limits."""
        rows = book.rows_as_fitted(out_of_fold.places, out_of_fold.chance_bad)
        return self.at_level(rows, out_of_fold.log_odds)

    def of_test_rows(self) -> HeldOutScores:
        """The baselines are shifted too, and one without probabilities is left out."""
        scores = self._trained_test_scores
        if self.shift is None:
            return scores
        assessment = shifted_assessment(scores.assessment, self._measured_shift)
        baselines = {
            name: Baseline(self._moved_to_served_level(baseline.probability_bad))
            for name, baseline in scores.baselines.items()
            if baseline.probability_bad is not None
        }
        return HeldOutScores(scores.places, assessment, baselines)

    def of_measured_fit(self) -> OutOfFoldScores:
        return _shifted(self.trained.of_measured_fit(), self._measured_shift)

    def of_refit(self) -> OutOfFoldScores:
        return _shifted(self.trained.of_refit(), self.shift or 0)

    def stored_refit(self) -> OutOfFoldScores | None:
        """None unless the refit ran folds of its own."""
        stored = self.trained.stored
        return self.of_refit() if stored and stored.refit else None

    def measured_scorer(self) -> Scorer:
        return shifted_scorer(self.trained.measured_scorer(), self._measured_shift)

    @cached_property
    def _measured_shift(self) -> float:
        """Under drift, a fit that left out the latest rows has another level than its refit."""
        if self.shift is None or not self.was_refitted:
            return self.shift or 0
        log_odds = -self._trained_test_scores.assessment.log_odds
        return shift_to_rate(log_odds, self._test.counts, self._served_level)

    def _moved_to_served_level(self, risks: NDArray) -> NDArray:
        log_odds = scipy.special.logit(risks)
        return risk_of(log_odds + shift_to_rate(log_odds, self._test.counts, self._served_level))

    @cached_property
    def _served_level(self) -> float:
        return self._test.mean(assess_rows(self.served, self._test).probability_negative)

    @cached_property
    def _test(self) -> TrainingData:
        return self.trained.book.take(self.is_test).endings

    @cached_property
    def _trained_test_scores(self) -> HeldOutScores:
        return self.trained.of_test_rows()


def _shifted(scores: OutOfFoldScores, shift: float) -> OutOfFoldScores:
    in_sample = scores.in_sample and shifted_assessment(scores.in_sample, shift)
    return replace(scores, log_odds=scores.log_odds - shift, in_sample=in_sample)
