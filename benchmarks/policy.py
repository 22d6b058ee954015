"""How long revisions, back-tests and long rules take, on synthetic loans.

python -m benchmarks.policy

The peers are what each replaces: a training, and dry runs of the same rows through /predict.
"""

import statistics
import tempfile
import time
from typing import Any

import httpx2
import typer

from benchmarks.server import BATCH, post, serving, train
from benchmarks.timing import row
from service.data.synthetic import loan_book

TRAINING_ROWS = 25_000
TESTED_ROWS = 100_000
POLICY = {
    "rules": [
        {"name": "new_job", "when": "years_employed < 0.5", "then": "decline"},
        {"name": "large", "when": "amount > 25000 and probability_bad > 0.05", "then": "refer"},
    ],
    "adjust": {"gain": "0.8 * gain"},
}
LISTED_RULES = [
    {
        "name": f"list_{n}",
        "when": f"purpose in {[f'{n}-{i}' for i in range(100)]}",
        "then": "decline",
    }
    for n in range(100)
]


def timed_job(client: httpx2.Client, path: str, body: dict[str, Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    job = post(client, f"{path}?wait=600", json=body)
    if job["status"] != "succeeded":
        raise SystemExit(job["error"])
    return job, time.perf_counter() - start


def dry_runs(client: httpx2.Client, model: str, loans: list[dict[str, Any]]) -> tuple[int, float]:
    """The number of swaps between versions 1 and 2, and the seconds."""
    start = time.perf_counter()
    swaps = 0
    for low in range(0, len(loans), BATCH):
        body = {"model": model, "applications": loans[low : low + BATCH], "dry_run": True}
        both = (post(client, "/predict", json=body | {"version": n})["decisions"] for n in (1, 2))
        swaps += sum(a["decision"] != b["decision"] for a, b in zip(*both, strict=True))
    return swaps, time.perf_counter() - start


def time_long_rules(client: httpx2.Client, model: str, loans: list[dict[str, Any]]) -> None:
    """Version 1 has no rules. The two take turns."""
    revise = f"/models/{model}/versions/1/revise"
    job, _ = timed_job(client, revise, {"policy": {"rules": LISTED_RULES}})
    seconds: dict[int, list[float]] = {1: [], job["version"]: []}
    for _ in range(21):
        for version, times in seconds.items():
            body = {"model": model, "version": version, "applications": loans, "dry_run": True}
            start = time.perf_counter()
            post(client, "/predict", json=body)
            times.append(time.perf_counter() - start)
    plain, with_rules = (1000 * statistics.median(times) for times in seconds.values())
    print(f"{len(loans)} applications: {plain:.0f} ms, and {with_rules:.0f} ms with long rules")


def main() -> None:
    later = loan_book(TESTED_ROWS, 1)
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        post(client, "/datasets/later/applications", json={"applications": later})
        row("Kernel", "Training", "Revision", "With a limit", "Back-test", "Dry runs")
        for name, kernel in {"scorecard": "scorecard", "rbf": "rbf", "tuned": None}.items():
            past = {"applications": loan_book(TRAINING_ROWS, 0)}
            post(client, f"/datasets/{name}/applications", json=past)
            _, training = train(client, name, svm={"kernel": kernel})
            revise = f"/models/{name}/versions/1/revise"
            _, revision = timed_job(client, revise, {"policy": POLICY})
            limited = POLICY | {"limits": {"bad_approved": 0.2}}
            _, with_limit = timed_job(client, revise, {"policy": limited})
            tested = {"versions": [1, 2], "dataset": "later", "groups": ["owns_home"]}
            job, backtest = timed_job(client, f"/models/{name}/backtest", tested)
            swaps, by_predict = dry_runs(client, name, later)
            if swaps != sum(swap["rows"] for swap in job["result"]["swap_set"]):
                raise SystemExit("The back-test and the dry runs disagree.")
            row(
                name,
                *(f"{s:.1f} s" for s in (training, revision, with_limit, backtest, by_predict)),
            )
        time_long_rules(client, "scorecard", later[:100])


if __name__ == "__main__":
    typer.run(main)
