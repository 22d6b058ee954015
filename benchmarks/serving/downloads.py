"""How much longer does the workbook of decisions take than their CSV? How long does a report take?

python -m benchmarks.serving.downloads [--decisions 20000] [--rounds 3]

A scorecard on synthetic loans makes the decisions. The two exports take turns.
"""

import statistics
import tempfile
import time

import httpx2
import typer

from benchmarks.server import decide, post, serving, train
from benchmarks.serving.ours import loans

TRAINING_ROWS = 2000
REPORT = "/models/loans/versions/1/report"


def main(decisions: int = 20_000, rounds: int = 3) -> None:
    history = {"applications": loans(TRAINING_ROWS, 0)}
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/book.db") as client:
        post(client, "/datasets/loans/applications", json=history)
        version, _ = train(client, "loans", svm={"kernel": "scorecard"})
        time_report(client, rounds)
        decide(client, version, loans(decisions, 1))
        time_exports(client, rounds)


def time_report(client: httpx2.Client, rounds: int) -> None:
    first = seconds(client, REPORT)
    again = statistics.median(seconds(client, REPORT) for _ in range(rounds))
    print(f"Report: {first:.2f} s at first, and then {again:.3f} s", flush=True)


def time_exports(client: httpx2.Client, rounds: int) -> None:
    csv_times = []
    workbook_times = []
    for _ in range(rounds):
        csv_times.append(seconds(client, "/decisions.csv"))
        workbook_times.append(seconds(client, "/decisions.xlsx"))
    csv = statistics.median(csv_times)
    workbook = statistics.median(workbook_times)
    print(f"CSV: {csv:.2f} s. Workbook: {workbook:.2f} s, which is {workbook / csv:.2f} times that")


def seconds(client: httpx2.Client, path: str) -> float:
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - start


if __name__ == "__main__":
    typer.run(main)
