"""Fitting the baselines and measuring a fit, in the background of the model's own fits.

The library's `parallel_runner` runs a batch of fits while its caller waits, here or on Dask. These
tasks must run while the caller goes on fitting, so they have a thread pool of their own. That is
worth it: on 4,000 rows, the baselines take about half of the default training's CPU time.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from service.core.training_data import TrainingData
from service.training.evaluation.actions import assess_rows
from service.training.evaluation.baselines import Baseline, Estimator, cost_blind, other_kinds
from service.training.evaluation.evaluate import Evaluation, evaluate
from service.training.evaluation.held_out import HeldOutScores, OutOfFoldScores
from service.training.fitting import ModelFit, out_of_fold_scores
from service.training.schemas import TrainingOptions

# With more rows, fitting the model and the baselines at once would need much memory.
MAX_ROWS_TO_OVERLAP = 100_000
# Gradient boosting takes one, and the other baselines share the second.
THREADS = 2


class Measurement(NamedTuple):
    evaluation: Evaluation
    test_scores: HeldOutScores
    out_of_fold: OutOfFoldScores


class Measuring:
    """The baselines that need nothing of the model's fit start at once."""

    def __init__(
        self,
        model: Estimator,
        development: TrainingData,
        test: TrainingData,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._model = model
        self._development = development
        self._test = test
        self._pool = pool
        self._overlaps = len(development) <= MAX_ROWS_TO_OVERLAP
        self._other_kinds: dict[str, Future[Baseline]] = {}
        if self._overlaps:
            self._start_other_kinds()

    def measure(self, fit: ModelFit, options: TrainingOptions) -> Future[Measurement]:
        """Call it once the model is fitted."""
        if not self._overlaps:
            self._start_other_kinds()
        measurement = self._pool.submit(self._measure, fit, options)
        if not self._overlaps:
            wait([measurement])
        return measurement

    def _start_other_kinds(self) -> None:
        tasks = other_kinds(self._model, self._development, self._test)
        # The slowest is listed last, and should start first.
        started = {name: self._pool.submit(tasks[name]) for name in reversed(tasks)}
        self._other_kinds = {name: started[name] for name in tasks}

    def _measure(self, fit: ModelFit, options: TrainingOptions) -> Measurement:
        test = self._test
        others = {name: future.result() for name, future in self._other_kinds.items()}
        baselines = cost_blind(self._model, self._development, test) | others
        test_scores = HeldOutScores(test.places, assess_rows(fit.version, test), baselines)
        evaluation = evaluate(
            fit.version, test_scores, fit.rule, test, options.policy, options.seed
        )
        out_of_fold = out_of_fold_scores(fit.model, fit.rows)
        if options.refit:  # this fit is not stored, so no revision could ask it
            out_of_fold = replace(out_of_fold, in_sample=assess_rows(fit.version, fit.rows))
        return Measurement(evaluation, test_scores, out_of_fold)


@contextmanager
def measuring(
    model: Estimator, development: TrainingData, test: TrainingData
) -> Iterator[Measuring]:
    pool = ThreadPoolExecutor(THREADS)
    try:
        yield Measuring(model, development, test, pool)
    finally:
        # A fit that fails need not wait for its baselines.
        pool.shutdown(wait=False, cancel_futures=True)
