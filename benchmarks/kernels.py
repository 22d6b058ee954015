"""Is any kernel, at any C, slower than SVC?

python -m benchmarks.kernels FOLDER [--rows 2000 --rows 8000] [--patience SECONDS]
"""

from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.metrics.pairwise import pairwise_kernels

from benchmarks.problems import Problem, narrow, wide
from benchmarks.timing import Fit, difference, fit, fit_within, row, svc
from cssvm import CostSensitiveSVC

KERNELS = ("rbf", "poly", "linear")
PENALTIES = (0.1, 1.0, 10.0, 100.0)
OBJECTIVE_TOLERANCE = 1e-4


def dual_objective(fitted: Fit, problem: Problem, kernel: str) -> float:
    """Higher is better. At large C, it tells solutions apart more surely than decision values."""
    beta, settings = fitted.model.dual_coef_[0], problem.settings()
    K = pairwise_kernels(
        fitted.model.support_vectors_,
        metric=kernel,
        filter_params=True,
        gamma=settings["gamma"],
        coef0=settings["coef0"],
    )
    return float(np.abs(beta).sum() - beta @ K @ beta / 2)


def main(
    folder: Path,
    rows: Annotated[list[int] | None, typer.Option()] = None,
    patience: Annotated[float, typer.Option(help="Seconds after which SVC is stopped.")] = 15,
) -> None:
    row(
        "Data",
        "Kernel",
        "C",
        "1-norm, s",
        "2-norm, s",
        "SVC, s",
        "Ratio",
        "Differs by",
        "Objective",
    )
    faults = []
    cases = product((narrow(folder), wide(folder)), rows or (2000, 8000), KERNELS, PENALTIES)
    for whole, count, kernel, C in cases:
        problem = whole.first(count)
        settings = problem.settings(kernel=kernel, C=C)
        ours, squared = (fit(CostSensitiveSVC(**settings, norm=norm), problem) for norm in (1, 2))
        # Waiting at least twice our own time always shows which is faster.
        limit = max(patience, 2 * ours.seconds)
        if peer := fit_within(limit, svc(settings), problem):
            lead = dual_objective(ours, problem, kernel) / dual_objective(peer, problem, kernel) - 1
            apart = difference(ours, peer, problem)
            cells = [
                f"{peer.seconds:.2f}",
                f"{peer.seconds / ours.seconds:.1f}",
                f"{apart:.4f}",
                f"{lead:+.0e}",
            ]
        else:
            lead, cells = 0.0, [f"> {limit:.0f}", f"> {limit / ours.seconds:.0f}", "", ""]
        row(problem, kernel, C, f"{ours.seconds:.3f}", f"{squared.seconds:.3f}", *cells)
        if lead < -OBJECTIVE_TOLERANCE or not (ours.model.converged_ and squared.model.converged_):
            faults.append(f"{problem}, {kernel}, C = {C}")
    if faults:
        raise SystemExit(f"cssvm fell short of the solution on: {'; '.join(faults)}")


if __name__ == "__main__":
    typer.run(main)
