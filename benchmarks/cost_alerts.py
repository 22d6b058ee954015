"""How often the alert `cost_drift` is false, and how often it catches changed costs.

python -m benchmarks.cost_alerts FILE_OR_FOLDER [--splits 20] [--samples 10]

Each split trains on a random half of the loans, and draws recent applications from the other half.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import typer

from benchmarks.loans import loan_files, read_loans
from cssvm.scoring import Encoder
from cssvm.tuned.cost_regression import MAX_ROWS, fit_cost_model
from service.core.training_data import TrainingData
from service.models.profiles import StakeProfile
from service.portfolio.monitoring import cost_alerts

SIZES = (30, 100, 300, 1000, 5000)
# Factors on the gain and the loss.
CASES = {
    "unchanged": (1, 1),
    "gains x 1.5": (1.5, 1),
    "losses x 0.5": (1, 0.5),
    "both x 1.5": (1.5, 1.5),
    "both x 0.01": (0.01, 0.01),
}


def with_heavy_tails(data: TrainingData) -> TrainingData:
    """Scale each loan's costs by a Pareto draw of infinite variance, which no feature tells."""
    sizes = 1 + np.random.default_rng(0).pareto(1.2, len(data))
    return replace(data, costs=data.costs * sizes[:, None], own_costs=data.own_costs * sizes)


def simulations(data: TrainingData, seed: int, samples: int) -> Iterator[tuple[tuple, bool]]:
    """For each baseline, case and number of applications: whether the alert was raised."""
    rng = np.random.default_rng(seed)
    is_trained = rng.random(len(data)) < 0.5
    trained = data.take(is_trained)
    later = data.take(~is_trained)

    profile = StakeProfile.fit(trained)
    encoder = Encoder.fit(trained.types, trained.columns)
    cost_model = fit_cost_model(encoder.encode(trained.columns), encoder.rank_columns, trained)
    estimates = cost_model.stakes(encoder.encode(later.columns))
    later_stakes = later.stakes()

    sizes = [size for size in SIZES if size <= len(later)]
    for size, _ in product(sizes, range(samples)):
        rows = rng.choice(len(later), size, replace=False)
        for case, factors in CASES.items():
            stakes = later_stakes[rows] * factors
            shifts = {
                "profile": cost_alerts.shifts_from_profile(profile, stakes),
                "cost model": cost_alerts.shifts_from_estimates(
                    stakes, estimates[rows], cost_model.highest, min(len(trained), MAX_ROWS)
                ),
            }
            for baseline, found in shifts.items():
                yield (baseline, case, size), any(map(cost_alerts.is_large, found))


def main(path: Path, splits: int = 20, samples: int = 10, heavy_tails: bool = False) -> None:
    runs = Counter[tuple]()
    alerts = Counter[tuple]()
    for file in loan_files(path):
        _, data = read_loans(file)
        if heavy_tails:
            data = with_heavy_tails(data)
        for seed in range(splits):
            for setting, is_raised in simulations(data, seed, samples):
                runs[setting] += 1
                alerts[setting] += is_raised
    for baseline, case in product(("profile", "cost model"), CASES):
        settings = [(baseline, case, size) for size in SIZES]
        cells = [f"{key[2]}: {alerts[key]} of {runs[key]}" for key in settings if runs[key]]
        print(baseline, case, *cells, sep="\t")


if __name__ == "__main__":
    typer.run(main)
