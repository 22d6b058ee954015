"""From a history to a measured model. No database is involved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from service.models.scoring import Scorer
from service.training.checks import copied_share, leak_warnings
from service.training.fitting import Report, fit_scorer, part_of
from service.training.history import History
from service.training.measuring import measure
from service.training.schemas import TrainingOptions
from service.training.search import search
from service.training.solvers import Solver
from service.training.splits import Split, hold_out

MOST_EXACT_ROWS = 60_000
FEWEST_TO_TRUST = 30
MOST_COPIES = 0.02


@dataclass(frozen=True)
class Trained:
    scorer: Scorer
    parameters: dict[str, Any]
    convergence: dict[str, Any]
    metrics: dict[str, Any]
    warnings: list[str]


def train(
    history: History, options: TrainingOptions, report: Report, scheduler: str | None = None
) -> Trained:
    """`scheduler` is the address of a Dask cluster for the search."""
    solver = _solver(options, len(history))
    split = hold_out(history, options.seed)
    development, test = history.take(~split.test), history.take(split.test)
    parameters, tried = search(development, options, solver, part_of(report, 0, 0.5), scheduler)

    measured_at = 0.7 if options.refit else 1.0
    scorer, convergence = fit_scorer(
        development, parameters, options.seed, part_of(report, 0.5, measured_at), solver
    )
    metrics = measure(scorer, test, options.policy.rule) | {
        "measured_on": "fit_before_refit" if options.refit else "served_fit",
        "split": split.method,
        "since": split.since,
    }
    if options.refit:
        measured_converged = convergence["converged"]
        scorer, convergence = fit_scorer(
            history, parameters, options.seed, part_of(report, measured_at, 1), solver
        )
        convergence["converged"] &= measured_converged
    return Trained(
        scorer, tried, convergence, metrics, _warnings(history, split, metrics, convergence)
    )


def _solver(options: TrainingOptions, rows: int) -> Solver:
    """One for the whole training, so that what is measured is what is served."""
    name = options.svm.solver
    if name == "auto":
        name = "smo" if rows <= MOST_EXACT_ROWS else "low_rank"
    return Solver(name, options.svm.landmarks, options.seed)


def _warnings(
    history: History, split: Split, metrics: dict[str, Any], convergence: dict[str, Any]
) -> list[str]:
    warnings = leak_warnings(history)
    if not convergence["converged"]:
        warnings.append("The solver did not converge. Lower svm.C, or raise svm.max_iter.")
    if (copies := copied_share(history, split.test)) > MOST_COPIES:
        warnings.append(
            f"{copies:.0%} of the test rows equal a training row in features, outcome and cost. "
            "If they are duplicates, the metrics are too good."
        )
    undated = int((history.dates == "").sum())
    if split.method == "random" and undated < len(history):
        warnings.append("The dates set no latest part apart, so the test rows are a random fifth.")
    if split.method == "latest" and undated:
        warnings.append(f"{undated:,} applications have no date, and were taken for the oldest.")
    bad, good = np.bincount(history.good[split.test], minlength=2)
    if min(good, bad) < FEWEST_TO_TRUST:
        warnings.append(f"The metrics rest on only {good:,} good and {bad:,} bad applications.")
    if metrics["savings"] is not None and metrics["savings"] <= 0:
        warnings.append("On the test rows, one decision for everybody did as well or better.")
    return warnings
