"""Measuring a fit on the test rows, in the background of the other fits."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

from cssvm.tuned import FittedRule
from service.core.training_data import TrainingData
from service.training.evaluation.baselines import Estimator, cost_blind, other_kinds
from service.training.evaluation.deciding import assess_rows, version_of
from service.training.evaluation.evaluate import evaluate
from service.training.evaluation.held_out import HeldOutScores
from service.training.schemas import TrainingOptions

# With more rows, several fits at once would need much memory.
MAX_ROWS_TO_OVERLAP = 100_000


class Measured(NamedTuple):
    scores: HeldOutScores
    metrics: dict[str, Any]
    evidence: dict[str, Any]
    protected_groups: dict[str, Any]


class Measuring:
    """The baselines that need nothing of the model's fit start at once."""

    def __init__(
        self,
        model: Estimator,
        development: TrainingData,
        test: TrainingData,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._model, self._development, self._test, self._pool = model, development, test, pool
        self._overlaps = len(development) <= MAX_ROWS_TO_OVERLAP
        self._others = (
            pool.submit(other_kinds, model, development, test) if self._overlaps else None
        )

    def finish(self, rule: FittedRule, options: TrainingOptions) -> Future[Measured]:
        """Call it once the model is fitted."""
        future = self._pool.submit(self._measure, rule, options)
        if not self._overlaps:
            wait([future])
        return future

    def _measure(self, rule: FittedRule, options: TrainingOptions) -> Measured:
        model, development, test = self._model, self._development, self._test
        others = self._others.result() if self._others else other_kinds(model, development, test)
        version = version_of(model.scorer_, rule.rule, development, model.dropped_)
        assessment = assess_rows(version, test)
        scores = HeldOutScores(
            test.places, assessment, cost_blind(model, development, test) | others
        )
        return Measured(
            scores, *evaluate(version, scores, rule, test, options.policy, options.seed)
        )


@contextmanager
def measuring(
    model: Estimator, development: TrainingData, test: TrainingData
) -> Iterator[Measuring]:
    pool = ThreadPoolExecutor(1)
    try:
        yield Measuring(model, development, test, pool)
    finally:
        pool.shutdown(wait=False)  # a fit that fails need not wait for its baselines
