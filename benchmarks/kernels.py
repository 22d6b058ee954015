"""Is any kernel, at any C, slower than SVC?

python -m benchmarks.kernels FOLDER [--rows 2000 --rows 8000] [--patience SECONDS]
"""

from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.metrics.pairwise import pairwise_kernels

from benchmarks.problems import BenchmarkProblem, narrow, wide
from benchmarks.timing import TimedFit, difference, fit, fit_within, row, svc
from cssvm import CostSensitiveSVC

KERNELS = ("rbf", "poly", "linear")
PENALTIES = (0.1, 1.0, 10.0, 100.0)
# tol, and the float32 error that the solver allows itself.
MAX_GAP = 1.4e-3


def kkt_gap(fitted: TimedFit, problem: BenchmarkProblem) -> float:
    """Judged with scikit-learn's kernels, which also covers the fits that SVC did not finish."""
    model = fitted.model
    y = np.where(problem.y, 1.0, -1.0)
    K = pairwise_kernels(
        problem.X,
        model.support_vectors_,
        model.kernel,
        filter_params=True,
        gamma=model.gamma,
        coef0=model.coef0,
    )
    alpha = np.zeros(len(y))
    penalty = model.C * problem.costs
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    residual = y - K @ model.dual_coef_[0] - (y * alpha / penalty if model.norm == 2 else 0)
    can_grow = (alpha < penalty) | (model.norm == 2)
    can_shrink = alpha > 0
    rising = np.where(y > 0, can_grow, can_shrink)
    falling = np.where(y > 0, can_shrink, can_grow)
    return float(residual[rising].max() - residual[falling].min())


def main(
    folder: Path,
    rows: Annotated[list[int] | None, typer.Option()] = None,
    patience: Annotated[float, typer.Option(help="Seconds after which SVC is stopped.")] = 10,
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
        "KKT gap",
    )
    faults = []
    cases = product((narrow(folder), wide(folder)), rows or (2000, 8000), KERNELS, PENALTIES)
    for whole, count, kernel, C in cases:
        problem = whole.first(count)
        settings = problem.settings(kernel=kernel, C=C)
        ours, squared = (fit(CostSensitiveSVC(**settings, norm=norm), problem) for norm in (1, 2))
        # Waiting at least twice our own time always shows which is faster.
        limit = max(patience, 2 * ours.seconds)
        peer = fit_within(limit, svc(settings), problem)
        seconds, at_least = (peer.seconds, "") if peer else (limit, "> ")
        gap = max(kkt_gap(fitted, problem) for fitted in (ours, squared))
        row(
            problem,
            kernel,
            C,
            f"{ours.seconds:.3f}",
            f"{squared.seconds:.3f}",
            f"{at_least}{seconds:.2f}",
            f"{at_least}{seconds / ours.seconds:.1f}",
            f"{difference(ours, peer, problem):.4f}" if peer else "",
            f"{gap:.4f}",
        )
        if gap > MAX_GAP or seconds < ours.seconds:
            faults.append(f"{problem}, {kernel}, C = {C}")
    if faults:
        raise SystemExit(f"cssvm was slower, or short of the solution, on: {'; '.join(faults)}")


if __name__ == "__main__":
    typer.run(main)
