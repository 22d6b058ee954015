"""Choosing the shares of an ensemble's parts, from their scores on rows that they did not see."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from cssvm.parallel import Run
from cssvm.scoring.calibration import clipped_log
from cssvm.tuned.candidates import Parameters
from cssvm.tuned.ensemble.parts import PARTS
from cssvm.tuned.prepared_table import PreparedTable, Trial
from cssvm.tuned.progress import Report
from cssvm.tuned.solvers import FoldResult, Solver, score_fold

# A penalty on unequal weights, in log likelihood. It offsets the selection bias of the best part.
EVENNESS = 2.0
# From here on a part costs its full price. On few rows it takes next to no time.
LARGE_TABLE = 20_000
DECIMALS = 3
# From here on, one fold has enough rows to show that a slow part is of no use.
MIN_ROWS_TO_SCREEN = 12_000
SLOW_PARTS = ("narrow", "learned")


class _Mix(NamedTuple):
    weights: NDArray
    # The negative log likelihood.
    loss: float


class _Evidence(NamedTuple):
    """Rows that the parts were not fitted to, with each part's scores of them."""

    scores: dict[str, NDArray]
    positive: NDArray
    cost_ratios: NDArray
    counts: NDArray

    def mix(self, names: list[str]) -> _Mix:
        columns = [self.scores[name] for name in names]
        inputs = np.column_stack([*columns, clipped_log(self.cost_ratios)])
        counts = self.counts / self.counts.mean()
        return _regress(inputs - inputs.mean(axis=0), self.positive, counts)

    def paying_parts(self, tested: Sequence[str], price_factor: float) -> list[str]:
        """All parts, less those of `tested` that save less than their price. They go in turn."""
        names = list(self.scores)
        for name in tested:
            others = [other for other in names if other != name]
            saved = self.mix(others).loss - self.mix(names).loss
            if saved < PARTS[name].price * price_factor * len(self.positive):
                names = others
        return names


def try_parts(
    ensemble: Parameters,
    prepared: PreparedTable,
    solver: Solver,
    run: Run,
    report: Report,
    n_jobs: int | None,
) -> list[Trial]:
    """A trial of each part alone, and last of their best mix. Every part is fitted once a fold.

    The parts are those of the ensemble's shares. On a large table, a slow part that adds nothing
    in the first fold is left out of the others, and gets no trial.
    """
    # The narrow kernel is not low-rank, so it needs the exact solver.
    names = [name for name in ensemble.shares or () if name != "narrow" or solver.name == "smo"]
    folds = range(len(prepared.folds))

    def score_folds(some_folds: range, parts: list[str]) -> Iterator[FoldResult]:
        candidate = replace(ensemble, shares=dict.fromkeys(parts, 1.0))
        return run(score_fold, [(fold, candidate, solver, n_jobs) for fold in some_folds])

    by_fold = []
    has_both_speeds = set(names) & set(SLOW_PARTS) and set(names) - set(SLOW_PARTS)
    if len(prepared.table) >= MIN_ROWS_TO_SCREEN and has_both_speeds:
        [first] = score_folds(folds[:1], names)
        promising = _promising_parts(names, first, prepared)
        by_fold.append(_only(first, names, promising))
        names = promising
    for found in score_folds(folds[len(by_fold) :], names):
        by_fold.append(found)
        report(len(by_fold) / len(folds))

    def trial(shares: dict[str, float]) -> Trial:
        own = [_only(fold, names, shares) for fold in by_fold]
        return prepared.trial(replace(ensemble, shares=shares), own)

    scores = dict(zip(names, prepared.out_of_fold(by_fold).T, strict=True))
    table = prepared.table
    best = choose_shares(scores, table.positive, prepared.cost_ratios, table.counts)
    alone = [{name: 1.0} for name in names]
    return [trial(shares) for shares in alone if shares != best] + [trial(best)]


def _only(fold: FoldResult, names: list[str], kept: Iterable[str]) -> FoldResult:
    """The fold's scores have a column for each of the `names`. Keep some of them."""
    return fold._replace(scores=fold.scores[:, [names.index(name) for name in kept]])


def _promising_parts(names: list[str], first: FoldResult, prepared: PreparedTable) -> list[str]:
    table = prepared.table
    rows = prepared.folds[0]
    scores = dict(zip(names, first.scores.T, strict=True))
    held_out = _Evidence(
        scores, table.positive[rows], prepared.cost_ratios[rows], table.counts[rows]
    )
    slow = [name for name in SLOW_PARTS if name in names]
    return held_out.paying_parts(slow, _price_factor(len(table)))


def _price_factor(rows: int) -> float:
    return min(1, rows / LARGE_TABLE)


def choose_shares(
    scores: dict[str, NDArray], positive: NDArray, cost_ratios: NDArray, counts: NDArray
) -> dict[str, float]:
    """Weights that sum to 1, for the parts that are worth their price, or else the cheapest."""
    evidence = _Evidence(scores, positive, cost_ratios, counts)
    dearest_first = sorted(scores, key=lambda name: -PARTS[name].price)
    names = evidence.paying_parts(dearest_first[:-1], _price_factor(len(positive)))
    weights = evidence.mix(names).weights
    shares = np.round(weights / (weights.sum() or 1), DECIMALS).tolist()
    chosen = {name: share for name, share in zip(names, shares, strict=True) if share}
    return chosen or {dearest_first[-1]: 1.0}


def _regress(inputs: NDArray, positive: NDArray, counts: NDArray) -> _Mix:
    """A logistic regression in which no part's weight is below zero.

    The last input is no part, and may have any weight.
    """
    design = np.column_stack([inputs, np.ones(len(inputs))])
    parts = inputs.shape[1] - 1

    def loss(weights: NDArray) -> float:
        log_odds = design @ weights
        return counts @ (np.logaddexp(0, log_odds) - positive * log_odds)

    def penalised(weights: NDArray) -> tuple[float, NDArray]:
        uneven = np.append(weights[:parts] - weights[:parts].mean(), [0, 0])
        slope = (counts * (expit(design @ weights) - positive)) @ design + EVENNESS * uneven
        return loss(weights) + EVENNESS * uneven @ uneven / 2, slope

    start = np.append(np.ones(parts) / parts, [0, 0])
    bounds = [(0, None)] * parts + [(None, None)] * 2
    best = minimize(penalised, start, jac=True, bounds=bounds).x
    return _Mix(best[:parts], float(loss(best)))
