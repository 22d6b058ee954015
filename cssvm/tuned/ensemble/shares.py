"""Choosing the shares of an ensemble's parts, from their scores on rows that they did not see."""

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


class _Mix(NamedTuple):
    weights: NDArray
    # The negative log likelihood.
    loss: float


def try_parts(
    ensemble: Parameters,
    prepared: PreparedTable,
    solver: Solver,
    run: Run,
    report: Report,
    n_jobs: int | None,
) -> list[Trial]:
    """A trial of each part alone, and last of their best mix. Every part is fitted once a fold."""
    # The narrow kernel is not low-rank, so it needs the exact solver.
    names = [name for name in PARTS if name != "narrow" or solver.name == "smo"]
    every_part = replace(ensemble, shares=dict.fromkeys(names, 1.0))
    by_fold = []
    folds = range(len(prepared.folds))
    for found in run(score_fold, [(fold, every_part, solver, n_jobs) for fold in folds]):
        by_fold.append(found)
        report(len(by_fold) / len(folds))

    def trial(shares: dict[str, float]) -> Trial:
        columns = [names.index(name) for name in shares]
        own = [FoldResult(scores[:, columns], converged) for scores, converged in by_fold]
        return prepared.trial(replace(ensemble, shares=shares), own)

    scores = dict(zip(names, prepared.out_of_fold(by_fold).T, strict=True))
    table = prepared.table
    best = choose_shares(scores, table.positive, prepared.cost_ratios, table.counts)
    alone = [{name: 1.0} for name in names]
    return [trial(shares) for shares in alone if shares != best] + [trial(best)]


def choose_shares(
    scores: dict[str, NDArray], positive: NDArray, cost_ratios: NDArray, counts: NDArray
) -> dict[str, float]:
    """Weights that sum to 1, for the parts that are worth their price."""
    rows = len(positive)

    def mix(names: list[str]) -> _Mix:
        inputs = np.column_stack([*(scores[name] for name in names), clipped_log(cost_ratios)])
        return _regress(inputs - inputs.mean(axis=0), positive, counts / counts.mean())

    names = list(scores)
    dearest_first = sorted(names, key=lambda name: -PARTS[name].price)
    for name in dearest_first[:-1]:
        others = [other for other in names if other != name]
        saved = mix(others).loss - mix(names).loss
        if saved < PARTS[name].price * rows * min(1, rows / LARGE_TABLE):
            names = others
    weights = mix(names).weights
    shares = np.round(weights / (weights.sum() or 1), DECIMALS).tolist()
    chosen = {name: share for name, share in zip(names, shares, strict=True) if share}
    return chosen or {"additive": 1.0}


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
