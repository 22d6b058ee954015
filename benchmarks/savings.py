"""How much money does default training save, through the running service?

python -m benchmarks.savings LOANS.csv [--database-url URL]

A row's fold is a hash of its id. Each fold is decided, with its own gains and losses, by a model
trained on the other two, and the decisions are pooled. A peer gets the same folds.
"""

import hashlib
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import typer
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from benchmarks.loans import read_loans
from benchmarks.server import serving
from service.models.encoder import Encoder
from service.training.history import History

FOLDS = 3
BATCH = 5000


def fold_of(application_id: str) -> int:
    return int(hashlib.sha256(application_id.encode()).hexdigest()[:8], 16) % FOLDS


def savings(history: History, approved: NDArray) -> float:
    costs, good = history.own_costs, history.good
    return 1 - costs[approved != good].sum() / min(costs[good].sum(), costs[~good].sum())


def logistic_approvals(train: History, test: History) -> NDArray:
    encoder = Encoder.fit(train.types, train.columns)
    model = LogisticRegression(max_iter=1000).fit(encoder.encode(train.columns), train.good)
    bad, good = model.predict_proba(encoder.encode(test.columns)).T
    gain, loss = test.stakes().T
    return good * gain >= bad * loss


def post(client: httpx2.Client, path: str, **request: Any) -> Any:
    return client.post(path, **request).raise_for_status().json()


def latency(client: httpx2.Client, probe: dict[str, Any]) -> float:
    start = time.perf_counter()
    post(client, "/predict", json=probe)
    return 1000 * (time.perf_counter() - start)


def train(
    client: httpx2.Client, name: str, probe: dict[str, Any] | None, waits: list[float]
) -> None:
    """Train with no options. Meanwhile, time single decisions of an earlier model into `waits`."""
    start, job = time.perf_counter(), post(client, "/train", json={"model": name, "dataset": name})
    while job["status"] in ("queued", "running"):
        waits += [latency(client, probe)] if probe else []
        time.sleep(0.1)
        job = client.get(f"/jobs/{job['job_id']}").json()
    if job["status"] != "succeeded":
        raise SystemExit(job["error"])
    chosen = client.get(f"/models/{name}/versions/1").json()["parameters"]["chosen"]
    print(f"  trained in {time.perf_counter() - start:.0f} s: {chosen}")


def main(file: Path, database_url: str = "") -> None:
    records, history = read_loans(file)
    header, *lines = file.read_text(encoding="utf-8").splitlines()
    folds = np.array([fold_of(record["application_id"]) for record in records])
    ours, peer = np.zeros(len(folds), bool), np.zeros(len(folds), bool)
    probe, waits = None, list[float]()
    print(f"{file.name}: {len(folds):,} rows")
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(database_url or f"sqlite:///{folder}/cssvm.db") as client,
    ):
        for fold in range(FOLDS):
            name, test = f"savings-{uuid.uuid4().hex[:8]}", folds == fold
            text = "\n".join(
                [header, *(line for line, held in zip(lines, test, strict=True) if not held)]
            )
            post(
                client,
                f"/datasets/{name}/applications",
                content=text,
                headers={"Content-Type": "text/csv"},
            )
            train(client, name, probe, waits)
            for rows in np.array_split(np.flatnonzero(test), 1 + test.sum() // BATCH):
                asked = [{key: records[row][key] for key in ("features", "costs")} for row in rows]
                reply = post(client, "/predict", json={"model": name, "applications": asked})
                ours[rows] = [each["decision"] == "approve" for each in reply["decisions"]]
            peer[test] = logistic_approvals(history.take(~test), history.take(test))
            probe = probe or {"model": name, "applications": asked[:1]}
        idle = [latency(client, probe or {}) for _ in range(200)]
    print(f"savings of cssvm: {savings(history, ours):.4f}")
    print(f"savings of logistic regression with the Bayes rule: {savings(history, peer):.4f}")
    for label, times in (("idle", idle), ("while training", waits)):
        median = statistics.median(times)
        print(f"one decision {label}: median {median:.1f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    typer.run(main)
