"""Does an exact RBF fit gain from starting at a low-rank solution, or at that of a smaller C?

python -m benchmarks.warm_starts FOLDER
"""

import time
from itertools import product
from pathlib import Path

import numpy as np
import typer

from benchmarks.problems import Problem, narrow, wide
from benchmarks.timing import row
from cssvm import CostSensitiveSVC
from cssvm.low_rank import HINGE_WIDTH
from cssvm.solver.bases import Landmarks
from cssvm.solver.kernels import ComputedMatrix, Kernel
from cssvm.solver.newton import minimise
from cssvm.solver.problem import dual_problem
from cssvm.solver.smo import solve
from cssvm.solver.starts import feasible
from cssvm.solver.threads import Threads


def cell(start: float, kernel_values: int, problem: Problem) -> str:
    return f"{time.perf_counter() - start:.2f} s, {kernel_values / len(problem.X) ** 2:.1f} n²"


def from_model(model: CostSensitiveSVC, problem: Problem) -> str:
    start = time.perf_counter()
    model.set_params(C=1.0).fit(problem.X, problem.y, problem.costs)
    return cell(start, model.n_kernel_values_, problem)


def from_low_rank(problem: Problem, norm: int, landmarks: int) -> str:
    """The time includes the low-rank fit; the count of kernel values is SMO's alone."""
    kernel, start = Kernel("rbf", problem.settings()["gamma"]), time.perf_counter()
    dual = dual_problem(np.where(problem.y, 1.0, -1.0), problem.costs, 1.0, norm)
    with Threads(-1) as threads:
        basis = Landmarks(kernel, problem.X, np.arange(landmarks), threads)
        primal = minimise(dual, basis, threads, last_width=HINGE_WIDTH, tol=1e-3)
        K = ComputedMatrix(kernel, problem.X, threads)
        solve(dual, K, 1e-3, 10_000_000, start=feasible(dual, primal.beta))
    return cell(start, K.values_computed, problem)


def main(folder: Path) -> None:
    row("Data", "Norm", "From zero", "From C = 0.3", "From 128 landmarks", "From 512")
    for problem, norm in product((narrow(folder), wide(folder)), (1, 2)):
        cold = CostSensitiveSVC(**problem.settings(norm=norm))
        warm = CostSensitiveSVC(**problem.settings(norm=norm, C=0.3), warm_start=True)
        warm.fit(problem.X, problem.y, problem.costs)
        from_low_rank(problem.first(1000), norm, 16)  # loads the compiled code
        row(
            problem,
            norm,
            *(from_model(model, problem) for model in (cold, warm)),
            *(from_low_rank(problem, norm, landmarks) for landmarks in (128, 512)),
        )


if __name__ == "__main__":
    typer.run(main)
