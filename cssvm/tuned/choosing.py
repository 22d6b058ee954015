"""From a search on as many rows as is quick, to the winner's trial on all of them."""

from typing import Any

from cssvm.parallel import Cluster
from cssvm.tuned.candidates import Grid, Parameters
from cssvm.tuned.design import Design, Trial
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.search import MOST_ROWS, Found, search
from cssvm.tuned.solvers import Solver, score_fold


def choose(
    design: Design,
    grid: Grid,
    solver: Solver,
    report: Report,
    cluster: Cluster | None,
    n_jobs: int | None,
) -> tuple[Trial, dict[str, Any]]:
    """The best candidate's trial, and the record of the search."""
    searched = design
    if only := grid.only():
        best = _cross_validate(design, only, solver, report, n_jobs)
        found = Found(best, [], [best])
    elif len(design.table) <= MOST_ROWS:
        found = search(design, grid, solver, report, cluster, n_jobs)
        best = found.best
    else:
        searched = design.sample(MOST_ROWS)
        found = search(searched, grid, solver, part_of(report, 0, 0.6), cluster, n_jobs)
        chosen = found.best.parameters
        best = _cross_validate(design, chosen, solver, part_of(report, 0.6, 1), n_jobs)
    return best, {
        "chosen": best.parameters.given(),
        "search_rows": len(searched.table),
        "folds": len(searched.folds),
        "ran_on": "cluster" if cluster and not only else "local",
        "screened": [trial.record() for trial in found.screened],
        "tried": [trial.record() for trial in found.tried],
    }


def _cross_validate(
    design: Design, parameters: Parameters, solver: Solver, report: Report, n_jobs: int | None
) -> Trial:
    """Each fit in turn uses all cores, since the table may be too large for several."""
    data, count = design.folded([parameters]), len(design.folds)
    reports = [part_of(report, fold / count, (fold + 1) / count) for fold in range(count)]
    by_fold = [score_fold(data, i, parameters, solver, n_jobs, reports[i]) for i in range(count)]
    return design.trial(parameters, by_fold)
