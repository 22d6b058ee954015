"""Choosing the parameters: a search on a sample, then the winner's trial on all rows."""

from typing import Any

from cssvm.parallel import Cluster
from cssvm.tuned.candidates import Grid, Parameters
from cssvm.tuned.prepared_table import PreparedTable, Trial
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.search import MAX_ENSEMBLE_ROWS, MAX_ROWS, SearchResult, search
from cssvm.tuned.solvers import Solver, score_fold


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
        found = search(prepared, grid, solver, report, cluster, n_jobs)
        best = found.best
    else:
        searched = prepared.sample(MAX_ROWS)
        found = search(searched, grid, solver, part_of(report, 0, 0.6), cluster, n_jobs)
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
    """The folds run one at a time on all cores, since several may not fit in memory."""
    data, count = prepared.fold_data([parameters]), len(prepared.folds)
    reports = [part_of(report, fold / count, (fold + 1) / count) for fold in range(count)]
    by_fold = [score_fold(data, i, parameters, solver, n_jobs, reports[i]) for i in range(count)]
    return prepared.trial(parameters, by_fold)
