"""Choosing the SVM's parameters by cross-validated money cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from cssvm.tuned.candidates import Grid, Path
from cssvm.tuned.design import Design, Trial
from cssvm.tuned.parallel import Cluster, Run, sharing
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.solvers import Solver, score_fold

MOST_ROWS = 20_000
# Up to here, exact fits of the whole grid are about as quick as a screen.
MOST_UNSCREENED_ROWS = 6000
SCREEN_LANDMARKS = 256
# The cheapest of many candidates is partly the luckiest.
STANDARD_ERRORS = 3


class Found(NamedTuple):
    best: Trial
    screened: list[Trial]
    tried: list[Trial]


def search(
    design: Design,
    grid: Grid,
    solver: Solver,
    report: Report,
    cluster: Cluster | None,
    n_jobs: int | None,
) -> Found:
    paths = grid.paths(design.variance)
    slow = solver.name == "low_rank" or len(design.table) > MOST_UNSCREENED_ROWS
    screen = replace(solver, name="low_rank", landmarks=min(SCREEN_LANDMARKS, solver.landmarks))
    first, end = (screen, 0.6) if slow else (solver, 1.0)
    data = design.folded(list(chain(*paths)))
    with sharing(data, cluster, n_jobs) as run:
        trials = _follow(paths, design, first, run, part_of(report, 0, 0.85 * end))
        paths = grid.other_norm(_best(trials, design.rule).parameters)
        trials += _follow(paths, design, first, run, part_of(report, 0.85 * end, end))
        if not slow:
            return Found(_best(trials, design.rule), [], trials)
        paths = _finalists(trials, design.rule)
        finals = _follow(paths, design, solver, run, part_of(report, end, 1))
    return Found(_best(finals, design.rule), trials, finals)


def _follow(
    paths: list[Path], design: Design, solver: Solver, run: Run, report: Report
) -> list[Trial]:
    """Cross-validate each path a step at a time, leaving it once its probabilities get worse."""
    done: list[list[Trial]] = [[] for _ in paths]
    folds, total = range(len(design.folds)), sum(map(len, paths))

    def steps_left(path: Path, trials: list[Trial]) -> Path:
        return [] if design.rule == "expected_cost" and _worsened(trials) else path[len(trials) :]

    while live := [
        (left[0], trials)
        for path, trials in zip(paths, done, strict=True)
        if (left := steps_left(path, trials))
    ]:
        results = run(score_fold, [(fold, step, solver) for step, _ in live for fold in folds])
        # zip's strictness also runs joblib's generator to its end, which frees it for the next.
        for (step, trials), by_fold in zip(live, _batched(results, len(folds)), strict=True):
            trials.append(design.trial(step, by_fold))
            report(1 - sum(map(len, map(steps_left, paths, done))) / total)
    return list(chain(*done))


def _batched(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, size)), [])


def _worsened(trials: list[Trial]) -> bool:
    return len(trials) > 1 and trials[-1].merit < trials[-2].merit


def _finalists(screened: list[Trial], rule: str) -> list[Path]:
    """For each kernel, a path through the best candidate of each gamma, from wide to narrow.

    Few landmarks wrong a narrow kernel more than a wide one, so the screen does not compare them.
    """
    rivals: dict[str, dict[float | None, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in screened:
        rivals[trial.parameters.kernel][trial.parameters.gamma].append(trial)
    return [[_best(each, rule).parameters for each in kind.values()] for kind in rivals.values()]


def _best(trials: list[Trial], rule: str) -> Trial:
    """The cheapest trial or, where chance could explain its lead, the one with best probabilities.

    A few large stakes make money a noisy judge, and expected costs rest on the probabilities.
    """
    trials = [trial for trial in trials if trial.converged] or trials
    cheapest = min(trials, key=lambda trial: trial.costs.sum())
    if rule == "svm_sign":
        return cheapest

    def could_be_as_cheap(trial: Trial) -> bool:
        extra = trial.costs - cheapest.costs
        return bool(extra.mean() <= STANDARD_ERRORS * extra.std() / np.sqrt(len(extra)))

    return max(filter(could_be_as_cheap, trials), key=lambda trial: trial.merit)
