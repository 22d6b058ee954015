"""How do time and memory grow with the rows, and what does the low-rank path give up?

python -m benchmarks.scaling FOLDER [--exact-only]
"""

from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import typer
from sklearn.model_selection import cross_val_predict

from benchmarks.problems import BenchmarkProblem, real, synthetic
from benchmarks.timing import AGREEMENT, TimedFit, difference, fit, intelex, row, svc
from cssvm import CostSensitiveSVC, LowRankSVC, savings_score

COLUMNS = 20
PEER_ROWS = (10_000, 20_000, 40_000)
EXACT_ROWS = (*PEER_ROWS, 100_000)
LOW_RANK_ROWS = (125_000, 250_000, 500_000, 1_000_000)
SAVINGS_ROWS = 30_000
# The timed fits' kernel, and a wider one from the service's grid.
GAMMA_FACTORS = (1.0, 0.4)

# A name, an estimator, and the numbers of rows to fit.
TimedSolver = tuple[str, Any, tuple[int, ...]]


def timed_solvers(book: BenchmarkProblem) -> Iterator[TimedSolver]:
    settings = book.settings()
    yield "exact", CostSensitiveSVC(**settings), EXACT_ROWS
    yield "exact, 2-norm", CostSensitiveSVC(**settings, norm=2), EXACT_ROWS
    yield "intelex", intelex(settings), PEER_ROWS
    yield "SVC", svc(settings), PEER_ROWS
    yield "low rank", LowRankSVC(**settings), LOW_RANK_ROWS
    yield "low rank, 2-norm", LowRankSVC(**settings, norm=2), LOW_RANK_ROWS


def growth(book: BenchmarkProblem, solvers: Iterable[TimedSolver]) -> None:
    row("Solver", "Rows", "Seconds", "Peak, MB", "Notes")
    exact: dict[int, TimedFit] = {}
    for name, model, sizes in solvers:
        for rows in sizes:
            fitted = fit(model, book.first(rows))
            notes = ""
            if name == "exact":
                exact[rows] = fitted
            if isinstance(fitted.model, CostSensitiveSVC):
                notes = f"{fitted.model.n_kernel_values_ / rows**2:.1f} n² kernel values"
            elif isinstance(fitted.model, LowRankSVC):
                notes = f"{fitted.model.n_iter_} steps"
            else:
                apart = difference(exact[rows], fitted, book)
                if apart > AGREEMENT:
                    raise SystemExit(f"{name} differs from the exact fit by {apart:.4f}.")
            if not getattr(fitted.model, "converged_", True):
                raise SystemExit(f"{name} did not converge on {rows:,} rows.")
            row(name, f"{rows:,}", f"{fitted.seconds:.1f}", f"{fitted.megabytes:.0f}", notes)


def pooled_savings(model: Any, problem: BenchmarkProblem) -> float:
    """Of the sign of the score, each row decided by a model from the other four of five folds."""
    _, X, y, costs = problem
    approved = cross_val_predict(model, X, y, cv=5, params={"sample_weight": costs})
    return savings_score(y, approved, costs)


def savings(folder: Path, book: BenchmarkProblem) -> None:
    row(
        "Data",
        "Gamma x variance",
        "Norm",
        "Exact",
        "Low rank, three draws of landmarks",
        "Furthest",
    )
    files = [
        real(folder / f"{name}.csv") for name in ("taiwan_credit_card", "lending_club", "hmeq")
    ]
    for whole in (*files, book):
        problem = whole.first(SAVINGS_ROWS)
        for factor, norm in product(GAMMA_FACTORS, (1, 2)):
            settings = problem.settings(norm=norm)
            settings["gamma"] *= factor
            exact = pooled_savings(CostSensitiveSVC(**settings), problem)
            draws = [
                pooled_savings(LowRankSVC(**settings, random_state=seed), problem)
                for seed in range(3)
            ]
            shown = ", ".join(f"{draw:.4f}" for draw in draws)
            row(
                problem,
                factor,
                norm,
                f"{exact:.4f}",
                shown,
                f"{max((draw - exact for draw in draws), key=abs):+.4f}",
            )


def main(folder: Path, exact_only: bool = False) -> None:
    if exact_only:
        book = synthetic(EXACT_ROWS[-1], COLUMNS)
        growth(book, islice(timed_solvers(book), 2))
        return
    book = synthetic(LOW_RANK_ROWS[-1], COLUMNS)
    growth(book, timed_solvers(book))
    savings(folder, book)


if __name__ == "__main__":
    typer.run(main)
