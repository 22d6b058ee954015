"""How long does default training take, and how quickly does its model give a single decision?

python -m benchmarks.training LOANS.csv [--rows 25000] [--earlier CSSVM]

Ours is timed from POST /train to the job's end: reading, fitting, calibration, baselines, refit and
storing. CSSVM is the path of an earlier release's program. LightGBM gets the rows already encoded.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer

from benchmarks.loans import applications_of, read_loans
from benchmarks.peers import boosted
from benchmarks.server import CSSVM, decide, serving, train, upload
from cssvm.scoring import Encoder

WARM_UP_ROWS = 4000
DECISIONS = 1000


def main(file: Path, rows: int = 25_000, earlier: Path | None = None) -> None:
    frame, data = read_loans(file)
    order = np.random.default_rng(0).permutation(len(data))
    programs = {"cssvm": CSSVM, **({"earlier": (str(earlier.absolute()),)} if earlier else {})}
    seconds = {}
    served = {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for name, program in programs.items():
            client = stack.enter_context(serving(f"sqlite:///{folder}/{name}", program=program))
            # A fresh install compiles the solver in its first job.
            train(client, upload(client, file, order < WARM_UP_ROWS))
            version, seconds[name] = train(client, upload(client, file, order < rows))
            print(f"{name}: {version['parameters']['chosen']}", flush=True)
            served[name] = client, version
        show_decisions(served, applications_of(frame.filter(order < DECISIONS)))

    data = data.take(order < rows)
    X = Encoder.fit(data.types, data.columns).encode(data.columns)
    start = time.perf_counter()
    boosted(X, data.good)
    seconds["tuned LightGBM"] = time.perf_counter() - start
    for name, taken in seconds.items():
        print(f"{name}: {taken:.1f} s, of which cssvm takes {seconds['cssvm'] / taken:.2f}")


def show_decisions(
    served: dict[str, tuple[httpx2.Client, dict[str, Any]]], applications: list[dict[str, Any]]
) -> None:
    """The servers take turns, so that the machine's noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in served}
    for application in applications:
        for name, (client, version) in served.items():
            start = time.perf_counter()
            decide(client, version, [application])
            times[name].append(1000 * (time.perf_counter() - start))
    for name, milliseconds in times.items():
        print(f"{name}: the median decision takes {statistics.median(milliseconds):.2f} ms")


if __name__ == "__main__":
    typer.run(main)
