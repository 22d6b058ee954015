"""The library's tuned scorecard against `TunedCostSVC`, and on a million rows.

python -m benchmarks.scorecard.speed LENDING_CLUB_FILE
"""

import resource
import time
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.loans import read_loans
from cssvm import ScorecardSVC, TunedCostSVC
from service.core.training_data import TrainingData


def seconds(model: Any, data: TrainingData) -> float:
    start = time.perf_counter()
    model.fit(data.columns, data.good, data.own_costs, data.costs)
    return time.perf_counter() - start


def main(file: Path, rows: int = 25_000, many_rows: int = 1_000_000) -> None:
    data = read_loans(file)[1]
    rng = np.random.default_rng(0)
    seconds(ScorecardSVC(), data.sample(500, 0))  # compiles the loops
    many = data.take(rng.integers(len(data), size=many_rows))
    for name in (name for name, kind in data.types.items() if kind == "number"):
        many.columns[name] *= rng.lognormal(0, 0.05, many_rows)  # so that no two rows are alike
    model = ScorecardSVC()
    taken = seconds(model, many)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    print(f"{many_rows:,} rows: {taken:.0f} s, {peak:.2f} GB with the data; {model.best_params_}")

    seconds(TunedCostSVC(), data.sample(500, 0))
    sample = data.take(rng.permutation(len(data))[:rows])
    ours = seconds(ScorecardSVC(), sample)
    kernel = seconds(TunedCostSVC(), sample)
    print(f"{rows:,} rows: {ours:.1f} s against {kernel:.1f} s, a ratio of {ours / kernel:.3f}")


if __name__ == "__main__":
    typer.run(main)
