"""Choosing the SVM's parameters by cross-validation.

The cost in money makes a shortlist, and the penalised log likelihood chooses from it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from cssvm.parallel import Cluster, Run, parallel_runner
from cssvm.tuned.candidates import Grid, Path
from cssvm.tuned.ensemble.shares import try_parts
from cssvm.tuned.prepared_table import PreparedTable, Trial
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.solvers import Solver, score_fold

MAX_ROWS = 20_000
# An ensemble needs so few fits that a sample would save time only above this.
MAX_ENSEMBLE_ROWS = 40_000
# Up to here, exact fits of the whole grid are about as quick as a screen.
MAX_UNSCREENED_ROWS = 6000
SCREEN_LANDMARKS = 256
# A lead in money counts only beyond this much noise: the best of many is partly the luckiest.
STANDARD_ERRORS, STANDARD_ERRORS_TO_TILT = 3, 2


class SearchResult(NamedTuple):
    best: Trial
    screened: list[Trial]
    tried: list[Trial]


def search(
    prepared: PreparedTable,
    grid: Grid,
    solver: Solver,
    report: Report,
    cluster: Cluster | None,
    n_jobs: int | None,
) -> SearchResult:
    paths, rule = grid.paths(prepared.variance), prepared.policy.rule
    untilted_at = 0.8 if grid.tilted(paths[0][0]) else 1.0
    report, tilting = part_of(report, 0, untilted_at), part_of(report, untilted_at, 1)
    with parallel_runner(prepared.fold_data(list(chain(*paths))), cluster, n_jobs) as run:
        if grid.needs_shares:
            # The folds are too few to keep all cores busy with one thread each.
            tried = try_parts(paths[0][0], prepared, solver, run, report, 1 if cluster else n_jobs)
            best, screened = tried[-1], list[Trial]()
        else:
            best, screened, tried = _search_grid(grid, prepared, solver, run, report)
        # Limits that change no decision leave nothing to tune for.
        paths = grid.tilted(best.parameters) if best.limit_effects.get("overridden") else []
        tilted = _cross_validate_paths(paths, prepared, solver, run, tilting)
    return SearchResult(_best_tilt(best, tilted, rule), screened, tried + tilted)


def _search_grid(
    grid: Grid, prepared: PreparedTable, solver: Solver, run: Run, report: Report
) -> SearchResult:
    paths, rule = grid.paths(prepared.variance), prepared.policy.rule
    is_large = solver.name == "low_rank" or len(prepared.table) > MAX_UNSCREENED_ROWS
    slow = is_large and not grid.shares
    screen = replace(solver, name="low_rank", landmarks=min(SCREEN_LANDMARKS, solver.landmarks))
    first, end = (screen, 0.6) if slow else (solver, 1.0)
    tried = _cross_validate_paths(paths, prepared, first, run, part_of(report, 0, 0.85 * end))
    paths = grid.other_norm(_best(tried, rule).parameters)
    tried += _cross_validate_paths(paths, prepared, first, run, part_of(report, 0.85 * end, end))
    screened = tried if slow else []
    if slow:
        paths = _finalists(screened, rule)
        tried = _cross_validate_paths(paths, prepared, solver, run, part_of(report, end, 1))
    return SearchResult(_best(tried, rule), screened, tried)


def _cross_validate_paths(
    paths: list[Path], prepared: PreparedTable, solver: Solver, run: Run, report: Report
) -> list[Trial]:
    """Cross-validate each path a step at a time, leaving it once its probabilities get worse.

    No fit starts from the last one's solution, so that any core or machine can take any fit.
    """
    done: list[list[Trial]] = [[] for _ in paths]
    folds, total = range(len(prepared.folds)), sum(map(len, paths))

    def steps_left(path: Path, trials: list[Trial]) -> Path:
        ended = prepared.policy.rule == "expected_cost" and _worsened(trials)
        return [] if ended else path[len(trials) :]

    while live := [
        (left[0], trials)
        for path, trials in zip(paths, done, strict=True)
        if (left := steps_left(path, trials))
    ]:
        results = run(score_fold, [(fold, step, solver) for step, _ in live for fold in folds])
        # zip's strictness also runs joblib's generator to its end, which frees it for the next.
        for (step, trials), by_fold in zip(live, _batched(results, len(folds)), strict=True):
            trials.append(prepared.trial(step, by_fold))
            report(1 - sum(map(len, map(steps_left, paths, done))) / total)
    return list(chain(*done))


def _batched(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, size)), [])


def _worsened(trials: list[Trial]) -> bool:
    return (
        len(trials) > 1
        and trials[-1].penalised_log_likelihood < trials[-2].penalised_log_likelihood
    )


def _finalists(screened: list[Trial], rule: str) -> list[Path]:
    """For each kernel, a path through the best candidate of each gamma, from wide to narrow.

    Few landmarks harm a narrow kernel more than a wide one, so the screen cannot compare gammas.
    """
    contenders: dict[str, dict[float | None, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in screened:
        contenders[trial.parameters.kernel][trial.parameters.gamma].append(trial)
    return [
        [_best(each, rule).parameters for each in kind.values()] for kind in contenders.values()
    ]


def _best(trials: list[Trial], rule: str) -> Trial:
    """Of the trials that are not clearly dearer than the cheapest, the one with best likelihood.

    A few large stakes make the total cost noisy, and expected costs rest on the probabilities.
    """
    trials = [trial for trial in trials if trial.converged] or trials
    cheapest = min(trials, key=_total_lagrangian_cost)
    if rule == "svm_sign":
        return cheapest
    contenders = [trial for trial in trials if not _beats(cheapest, trial, STANDARD_ERRORS)]
    return max(contenders, key=lambda trial: trial.penalised_log_likelihood)


def _best_tilt(untilted: Trial, tilted: list[Trial], rule: str) -> Trial:
    """Judged by cost alone. A tilt improves probabilities at the limit and harms the others."""
    margin = 0 if rule == "svm_sign" else STANDARD_ERRORS_TO_TILT
    better = [trial for trial in tilted if trial.converged and _beats(trial, untilted, margin)]
    return min(better, key=_total_lagrangian_cost, default=untilted)


def _total_lagrangian_cost(trial: Trial) -> float:
    return float(trial.lagrangian_costs.sum())


def _beats(trial: Trial, other: Trial, standard_errors: float) -> bool:
    lead = other.lagrangian_costs - trial.lagrangian_costs
    return bool(lead.mean() > standard_errors * lead.std() / np.sqrt(len(lead)))
