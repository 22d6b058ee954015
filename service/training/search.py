"""Choosing the SVM's parameters by cross-validated money cost."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss

from service.models.scoring import Assessment, Rule
from service.training.candidates import paths
from service.training.fitting import Design, Report, part_of
from service.training.history import History
from service.training.measuring import wrong_decisions
from service.training.parallel import Run, sharing
from service.training.schemas import TrainingOptions
from service.training.solvers import Parameters, Solver, score_fold
from service.training.splits import sample

MOST_ROWS = 20_000
# Up to here, exact fits of the whole grid are about as quick as a screen.
MOST_UNSCREENED_ROWS = 6000
SCREEN_LANDMARKS = 256
SCREEN_TOL = 0.02


@dataclass(frozen=True)
class Trial:
    parameters: Parameters
    converged: bool
    # What each row's out-of-fold decision cost over the right one.
    costs: NDArray
    log_loss: float

    def record(self) -> dict[str, Any]:
        return {
            **self.parameters.given(),
            "mean_cost": float(self.costs.mean()),
            "log_loss": self.log_loss,
            "converged": self.converged,
        }


def search(
    history: History,
    options: TrainingOptions,
    solver: Solver,
    report: Report,
    scheduler: str | None,
) -> tuple[Parameters, dict[str, Any]]:
    """The best parameters for `solver`, and the record of all that were tried."""
    design = Design(history.take(sample(history, MOST_ROWS, options.seed)), options.seed)
    grid = paths(options.svm, float(design.X.var(axis=0).sum()) or 1.0)
    rule, screened = options.policy.rule, []
    slow = solver.name == "low_rank" or len(design.history) > MOST_UNSCREENED_ROWS
    has_rivals = sum(map(len, grid)) > len({_shape(path[0]) for path in grid})
    with sharing(design.data, scheduler) as run:
        if slow and has_rivals:
            landmarks = min(SCREEN_LANDMARKS, solver.landmarks)
            screen = replace(solver, name="low_rank", landmarks=landmarks, tol=SCREEN_TOL)
            screened = _cross_validate(design, grid, screen, rule, run, part_of(report, 0, 0.6))
            grid, report = _finalists(screened, rule), part_of(report, 0.6, 1)
        trials = _cross_validate(design, grid, solver, rule, run, report)
    chosen = _best(trials, rule).parameters
    return chosen, {
        "chosen": chosen.given(),
        "search_rows": len(design.history),
        "folds": len(design.data.folds),
        "ran_on": "dask" if scheduler else "local",
        "screened": [trial.record() for trial in screened],
        "tried": [trial.record() for trial in trials],
    }


def _cross_validate(
    design: Design,
    grid: list[list[Parameters]],
    solver: Solver,
    rule: Rule,
    run: Run,
    report: Report,
) -> list[Trial]:
    report(0)
    tasks = [(fold, path, solver) for path, fold in product(grid, range(len(design.data.folds)))]
    scores, converged = defaultdict(list), defaultdict(list)
    for done, results in enumerate(run(score_fold, tasks)):
        for parameters, (held_out, ended) in zip(tasks[done][1], results, strict=True):
            scores[parameters].append(held_out)
            converged[parameters].append(ended)
        report((done + 1) / len(tasks))
    return [
        _trial(
            design, parameters, design.data.in_row_order(parts), all(converged[parameters]), rule
        )
        for parameters, parts in scores.items()
    ]


def _trial(
    design: Design, parameters: Parameters, scores: NDArray, converged: bool, rule: Rule
) -> Trial:
    probability_bad = design.calibrate(scores).probability_bad(scores, design.stakes)
    assessment = Assessment(scores, probability_bad, design.cost_model.four_costs(design.stakes))
    history = design.history
    costs = history.own_costs * wrong_decisions(assessment, history, rule)
    return Trial(parameters, converged, costs, float(log_loss(~history.good, probability_bad)))


def _shape(parameters: Parameters) -> tuple[str, float | None]:
    return parameters.kernel, parameters.gamma


def _finalists(screened: list[Trial], rule: Rule) -> list[list[Parameters]]:
    """The best norm and C for each kernel.

    Few landmarks wrong a narrow kernel more than a wide one, so the screen does not compare them.
    """
    rivals = defaultdict(list)
    for trial in screened:
        rivals[_shape(trial.parameters)].append(trial)
    return [[_best(trials, rule).parameters] for trials in rivals.values()]


def _best(trials: list[Trial], rule: Rule) -> Trial:
    """The cheapest trial or, where chance could explain its lead, the one with best probabilities.

    A few large loans make money a noisy judge, and expected costs rest on the probabilities.
    """
    trials = [trial for trial in trials if trial.converged] or trials
    cheapest = min(trials, key=lambda trial: trial.costs.sum())
    if rule == "svm_sign":
        return cheapest

    def within_one_standard_error(trial: Trial) -> bool:
        extra = trial.costs - cheapest.costs
        return bool(extra.mean() <= extra.std() / np.sqrt(len(extra)))

    return min(filter(within_one_standard_error, trials), key=lambda trial: trial.log_loss)
