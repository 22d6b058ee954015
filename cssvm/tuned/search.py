"""Choosing the SVM's parameters by cross-validation.

A large table is searched on a sample, and the winner is then tried on all rows.
The cost in money makes a shortlist, and the penalised log likelihood chooses from it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from cssvm.parallel import Cluster, Run, parallel_runner
from cssvm.tuned.candidates import Grid, Parameters, Path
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
# A lead in money counts only beyond this much noise, which allows for selection bias.
STANDARD_ERRORS = 3
STANDARD_ERRORS_TO_TILT = 2


class SearchResult(NamedTuple):
    best: Trial
    screened: list[Trial]
    tried: list[Trial]


def select_model(
    prepared: PreparedTable,
    grid: Grid,
    solver: Solver,
    report: Report,
    cluster: Cluster | None,
    n_jobs: int | None,
) -> tuple[Trial, dict[str, Any]]:
    """The best candidate's trial, and the record of the search."""
    searched = prepared
    if only := grid.only():
        best = _cross_validate(prepared, only, solver, report, n_jobs)
        found = SearchResult(best, [], [best])
    elif len(prepared.table) <= (MAX_ENSEMBLE_ROWS if grid.needs_shares else MAX_ROWS):
        found = _search(prepared, grid, solver, report, cluster, n_jobs)
        best = found.best
    else:
        searched = prepared.sample(MAX_ROWS)
        found = _search(searched, grid, solver, part_of(report, 0, 0.6), cluster, n_jobs)
        chosen = found.best.parameters
        best = _cross_validate(prepared, chosen, solver, part_of(report, 0.6, 1), n_jobs)
    return best, {
        "chosen": best.parameters.given(),
        "search_rows": len(searched.table),
        "folds": len(searched.folds),
        "ran_on": "cluster" if cluster and not only else "local",
        "screened": [trial.record() for trial in found.screened],
        "tried": [trial.record() for trial in found.tried],
    }


def _cross_validate(
    prepared: PreparedTable,
    parameters: Parameters,
    solver: Solver,
    report: Report,
    n_jobs: int | None,
) -> Trial:
    """One candidate's trial. The folds run in turn, since several may not fit in memory."""
    data = prepared.fold_data([parameters])
    count = len(prepared.folds)
    by_fold = []
    for fold in range(count):
        report_fold = part_of(report, fold / count, (fold + 1) / count)
        by_fold.append(score_fold(data, fold, parameters, solver, n_jobs, report_fold))
    return prepared.trial(parameters, by_fold)


def _search(
    prepared: PreparedTable,
    grid: Grid,
    solver: Solver,
    report: Report,
    cluster: Cluster | None,
    n_jobs: int | None,
) -> SearchResult:
    """Choose the ensemble's shares or one SVM's parameters, and then the tilt."""
    paths = grid.paths(prepared.variance)
    rule = prepared.policy.rule
    untilted_at = 0.8 if grid.tilted(paths[0][0]) else 1.0
    tilting = part_of(report, untilted_at, 1)
    report = part_of(report, 0, untilted_at)
    with parallel_runner(prepared.fold_data(list(chain(*paths))), cluster, n_jobs) as run:
        if grid.needs_shares:
            # The folds are too few to keep all cores busy with one thread each.
            threads = 1 if cluster else n_jobs
            ensemble = replace(paths[0][0], shares=dict.fromkeys(grid.parts, 1.0))
            tried = try_parts(ensemble, prepared, solver, run, report, threads)
            best = tried[-1]
            screened: list[Trial] = []
        else:
            best, screened, tried = _search_grid(grid, prepared, solver, run, report)
        # Limits that change no decision leave nothing to tune for.
        paths = grid.tilted(best.parameters) if best.limit_effects.get("overridden") else []
        tilted = _cross_validate_paths(paths, prepared, solver, run, tilting)
    return SearchResult(_best_tilt(best, tilted, rule), screened, tried + tilted)


def _search_grid(
    grid: Grid, prepared: PreparedTable, solver: Solver, run: Run, report: Report
) -> SearchResult:
    """On a large table, a quick low-rank screen picks the finalists for the real solver."""
    rule = prepared.policy.rule
    is_large = solver.name == "low_rank" or len(prepared.table) > MAX_UNSCREENED_ROWS
    if not is_large or grid.shares:
        tried = _try_both_norms(grid, prepared, solver, run, report)
        return SearchResult(_best(tried, rule), [], tried)
    screen = replace(solver, name="low_rank", landmarks=min(SCREEN_LANDMARKS, solver.landmarks))
    screened = _try_both_norms(grid, prepared, screen, run, part_of(report, 0, 0.6))
    finalists = _finalists(screened, rule)
    tried = _cross_validate_paths(finalists, prepared, solver, run, part_of(report, 0.6, 1))
    return SearchResult(_best(tried, rule), screened, tried)


def _try_both_norms(
    grid: Grid, prepared: PreparedTable, solver: Solver, run: Run, report: Report
) -> list[Trial]:
    """The grid's paths, and then the 1-norm for the best of them."""
    paths = grid.paths(prepared.variance)
    tried = _cross_validate_paths(paths, prepared, solver, run, part_of(report, 0, 0.85))
    paths = grid.other_norm(_best(tried, prepared.policy.rule).parameters)
    return tried + _cross_validate_paths(paths, prepared, solver, run, part_of(report, 0.85, 1))


def _cross_validate_paths(
    paths: list[Path], prepared: PreparedTable, solver: Solver, run: Run, report: Report
) -> list[Trial]:
    """Cross-validate each path a step at a time, leaving it once its probabilities get worse.

    No fit starts from the last one's solution, so that any core or machine can take any fit.
    """
    done: list[list[Trial]] = [[] for _ in paths]
    folds = range(len(prepared.folds))
    total = sum(map(len, paths))

    def steps_left(path: Path, trials: list[Trial]) -> Path:
        ended = prepared.policy.rule == "expected_cost" and _worsened(trials)
        return [] if ended else path[len(trials) :]

    def next_steps() -> Iterator[tuple[Parameters, list[Trial]]]:
        """The next candidate of each unfinished path, and that path's trials so far."""
        for path, trials in zip(paths, done, strict=True):
            if left := steps_left(path, trials):
                yield left[0], trials

    while live := list(next_steps()):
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
    paths = []
    for by_gamma in contenders.values():
        paths.append([_best(trials, rule).parameters for trials in by_gamma.values()])
    return paths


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
