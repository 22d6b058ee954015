"""How near a recalibration comes to the bad rate of loans that it never saw, and how long it takes.

python -m benchmarks.recalibration LOANS/sba_national.csv

The file's earlier loans train a version. A random half of its latest loans recalibrates that
version, which then decides the other half.
"""

import tempfile
import time
from itertools import compress
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.loans import applications_of, read_loans
from benchmarks.server import decide, post, revise, serving, train, upload
from benchmarks.timing import row
from service.data.synthetic import loan_book

LATEST_SHARE = 0.2
TIMED_ROWS = 25_000
KERNELS = {"Scorecard": "scorecard", "Default": None}


def mean_probability(
    client: httpx2.Client, version: dict[str, Any], loans: list[dict[str, Any]], rows: NDArray
) -> float:
    decisions = decide(client, version, list(compress(loans, rows)))
    return float(np.mean([decision["probability_bad"] for decision in decisions]))


def compare_levels(client: httpx2.Client, file: Path, halvings: int) -> None:
    frame, data = read_loans(file)
    loans = applications_of(frame)
    is_latest = data.dates >= sorted(data.dates)[round((1 - LATEST_SHARE) * len(data))]
    print(f"{is_latest.sum():,} latest loans, of which {data.mean(~data.good, is_latest):.1%} bad")
    row("Model", "Before", "After", "Lowest", "Highest", "Within a tenth")
    for name, kernel in KERNELS.items():
        trained, _ = train(client, upload(client, file, ~is_latest), svm={"kernel": kernel})
        before = mean_probability(client, trained, loans, is_latest)
        before /= data.mean(~data.good, is_latest)
        ratios = []
        for seed in range(halvings):
            sets_level = is_latest.copy()
            sets_level[is_latest] = np.random.default_rng(seed).permutation(is_latest.sum()) % 2
            other_half = is_latest & ~sets_level
            later = upload(client, file, sets_level)
            version = revise(client, trained, recalibrate={"dataset": later})
            predicted = mean_probability(client, version, loans, other_half)
            ratios.append(predicted / data.mean(~data.good, other_half))
        within = sum(abs(ratio - 1) <= 0.1 for ratio in ratios)
        figures = (before, np.mean(ratios), min(ratios), max(ratios))
        row(name, *(f"{figure:.2f}" for figure in figures), f"{within} of {halvings}")


def time_recalibration(client: httpx2.Client) -> None:
    post(client, "/datasets/later/applications", json={"applications": loan_book(TIMED_ROWS, 1)})
    row("Model", "Training", "Recalibration")
    for name, kernel in KERNELS.items():
        past = {"applications": loan_book(TIMED_ROWS, 0)}
        post(client, f"/datasets/{name}/applications", json=past)
        trained, training = train(client, name, svm={"kernel": kernel})
        start = time.perf_counter()
        revise(client, trained, recalibrate={"dataset": "later"})
        row(name, f"{training:.1f} s", f"{time.perf_counter() - start:.1f} s")


def main(file: Path, halvings: int = 6) -> None:
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        compare_levels(client, file, halvings)
        time_recalibration(client)


if __name__ == "__main__":
    typer.run(main)
