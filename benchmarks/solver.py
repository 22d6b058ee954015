"""How much faster is one exact RBF fit, and scoring with it, than SVC and scikit-learn-intelex?

python -m benchmarks.solver FOLDER | LOANS.csv [--no-slow-peer] [--narrow-only]
"""

import cProfile
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import typer

from benchmarks.problems import BenchmarkProblem, narrow, real, synthetic, wide
from benchmarks.timing import AGREEMENT, TimedFit, difference, fit, intelex, row, svc
from cssvm import CostSensitiveSVC

ROWS = 30_000
SCORED_ROWS = 10_000
FIRST_FIT = """
import time, numpy, cssvm
X = numpy.random.default_rng(0).normal(size=(600, 2))
start = time.perf_counter()
cssvm.CostSensitiveSVC().fit(X, X[:, 0] > 0).predict(X)
print(f"{time.perf_counter() - start:.1f} s")
"""


def problems(path: Path) -> Iterator[BenchmarkProblem]:
    if path.is_file():
        yield real(path)
        return
    yield narrow(path)
    yield real(path / "taiwan_credit_card.csv")
    yield wide(path)
    yield real(path / "lending_club.csv").first(ROWS)
    yield synthetic(ROWS, 90)


def first_fits() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for label in ("compiling", "loading from the cache"):
            print(f"A first small fit and prediction, {label}: ", end="", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_FIT], env=environment, check=True)


def scoring_seconds(fitted: TimedFit, problem: BenchmarkProblem) -> float:
    fitted.model.decision_function(problem.X[:100])
    start = time.perf_counter()
    fitted.model.decision_function(problem.X[:SCORED_ROWS])
    return time.perf_counter() - start


def kernel_share(model: CostSensitiveSVC, problem: BenchmarkProblem) -> float:
    """The share of a profiled fit in which the threads are at work in the kernel loops."""
    with cProfile.Profile() as profile:
        model.fit(problem.X, problem.y, problem.costs)
    profile.create_stats()
    seconds = {
        name: timings[3]
        for (_, _, name), timings in sorted(profile.stats.items(), key=lambda item: item[1][3])
    }
    return seconds["share"] / seconds["fit"]


def main(path: Path, repeats: int = 3, slow_peer: bool = True, narrow_only: bool = False) -> None:
    first_fits()
    row("Data", "Solver", "Fit, s", "Ratio", "Peak, MB", "Scoring, s", "Ratio", "Notes")
    worst = 0.0
    for problem in [narrow(path)] if narrow_only else problems(path):
        settings = problem.settings()
        ours = fit(CostSensitiveSVC(**settings), problem, repeats)
        fits = {
            "cssvm": ours,
            "intelex": fit(intelex(settings), problem, repeats),
            **({"SVC": fit(svc(settings), problem)} if slow_peer else {}),
            "cssvm, 2-norm": fit(CostSensitiveSVC(**settings, norm=2), problem, repeats),
        }
        scoring = {name: scoring_seconds(fitted, problem) for name, fitted in fits.items()}
        for name, fitted in fits.items():
            if isinstance(fitted.model, CostSensitiveSVC):
                notes = (
                    f"{fitted.model.n_kernel_values_ / len(problem.X) ** 2:.1f} n² kernel values"
                )
                if fitted is ours:
                    notes += f", {kernel_share(ours.model, problem):.0%} of the time"
            else:
                apart = difference(ours, fitted, problem)
                worst = max(worst, apart)
                notes = f"differs by {apart:.4f}"
            row(
                problem,
                name,
                f"{fitted.seconds:.2f}",
                f"{fitted.seconds / ours.seconds:.1f}",
                f"{fitted.megabytes:.0f}",
                f"{scoring[name]:.2f}",
                f"{scoring[name] / scoring['cssvm']:.1f}",
                f"{len(fitted.model.support_):,} support vectors, {notes}",
            )
    if worst > AGREEMENT:
        raise SystemExit("The solvers did not reach the same solution.")


if __name__ == "__main__":
    typer.run(main)
