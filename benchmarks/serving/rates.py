"""How many stored and explained decisions a second, against MLServer's bare predictions?

python -m benchmarks.serving.rates MLSERVER [--earlier CSSVM] [--postgresql URL] [--seconds 2]

MLSERVER is the path of that program, and CSSVM that of an earlier release's.
MLServer's `SVC` solves the same problem as our SVM, and gets rows
that are already encoded. The servers take turns in each round, so that all meet the same noise.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import typer
from sklearn.svm import SVC

from benchmarks.server import decide, post, train
from benchmarks.serving import ours, peer
from benchmarks.serving.load import Request, Result, load, median, summary
from cssvm.scoring import Encoder
from service.core.application import Applications
from service.core.training_data import TrainingData
from service.data.reading.batches import read_applications
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.training.data import read_training_data
from service.training.schemas import TrainingOptions

ASKED = 1000
BATCH = 100
EARLIER = "The earlier release"


def main(
    mlserver: Path,
    earlier: Path | None = None,
    postgresql: str | None = None,
    seconds: int = 2,
    rounds: int = 5,
) -> None:
    past = data(ours.loans(ours.ROWS, 0))
    new = ours.loans(ASKED, 1)
    encoder = Encoder.fit(past.types, past.columns)
    weights = past.own_costs / past.own_costs.mean()
    svm = SVC(C=ours.SVM["C"], gamma=ours.SVM["gamma"])
    svm.fit(encoder.encode(past.columns), past.good, weights)
    X = encoder.encode(data(new).columns)
    ones, hundreds = ([slice(i, i + n) for i in range(0, ASKED, n)] for n in (1, BATCH))
    singles, batches = ([ours.prediction(new[p]) for p in parts] for parts in (ones, hundreds))
    bare, bare_batches = ([peer.inference(X[p]) for p in parts] for parts in (ones, hundreds))

    with ExitStack() as stack:
        databases = {"SQLite": None} | ({"PostgreSQL": postgresql} if postgresql else {})
        services = {name: stack.enter_context(ours.service(url)) for name, url in databases.items()}
        describe(services["SQLite"], new, svm.decision_function(X), len(svm.support_))
        alone: dict[str, Callable[[int], Result]] = {}
        batched: dict[str, Callable[[int], Result]] = {}
        for setup in peer.SETUPS:
            address = str(stack.enter_context(peer.mlserver(mlserver, svm, setup)).base_url)
            alone[f"MLServer, {setup}"] = partial(load, address, bare)
            batched[f"MLServer, {setup}"] = partial(load, address, bare_batches)
        for name, service in services.items():
            alone[name], batched[name] = (partial(service.load, r) for r in (singles, batches))
            train(service.client, "loans", model="card", svm={"kernel": "scorecard"})
            for loads, parts in ((alone, ones), (batched, hundreds)):
                requests = [ours.prediction(new[part], "card") for part in parts]
                loads[f"{name}, scorecard"] = partial(service.load, requests)
        if earlier:
            old = stack.enter_context(ours.service(None, [str(earlier.absolute())]))
            alone[EARLIER], batched[EARLIER] = (partial(old.load, r) for r in (singles, batches))
        declines = [ours.prediction([loan | {"costs": {"gain": 0, "loss": 1}}]) for loan in new]
        alone["SQLite, all declined for their terms"] = partial(services["SQLite"].load, declines)
        alone["SQLite, Idempotency-Key"] = partial(
            services["SQLite"].load, singles, idempotent=True
        )
        compare("One application a request", alone, seconds, rounds)
        compare(f"{BATCH} applications a request", batched, seconds, rounds)
        for name, service in services.items():
            while_training(name, service, singles, seconds)


def data(loans: list[dict]) -> TrainingData:
    applications = Applications.model_validate({"applications": loans}).applications
    batch = read_applications(enumerate(applications, 1), UploadOptions(), Summary())
    return read_training_data(batch.frame, batch.summary.types, TrainingOptions())[0]


def describe(
    service: ours.RunningService, new: list[dict], scores: np.ndarray, vectors: int
) -> None:
    decisions = decide(service.client, service.version, new)
    served = np.array([decision["score"] for decision in decisions])
    with_reasons = np.mean([bool(decision["reasons"]) for decision in decisions])
    print(
        f"{service.version['convergence']['support_vectors']:,} support vectors, SVC {vectors:,}; "
        f"scores within {np.abs(served - scores).max():.3f}; "
        f"{with_reasons:.0%} of decisions have reasons"
    )


def compare(
    title: str, runs: dict[str, Callable[[int], Result]], seconds: int, rounds: int
) -> None:
    results = defaultdict(list)
    for run in runs.values():
        run(1)
    for _ in range(rounds):
        for name, run in runs.items():
            results[name].append(run(seconds))
    rates = {name: median(measured).rate for name, measured in results.items()}
    best = max(rate for name, rate in rates.items() if name.startswith("MLServer"))
    print(title)
    for name, measured in results.items():
        default = rates[name] / rates["MLServer, default"]
        ratios = f"{default:.1f} times MLServer's default, {rates[name] / best:.1f} its best"
        print(f"  {name}: {summary(measured)}; {ratios}", flush=True)


def while_training(
    name: str, service: ours.RunningService, singles: list[Request], seconds: int
) -> None:
    client = service.client
    print(f"{name}, one connection: {service.load(singles, seconds, connections=1)}")
    job = post(client, "/train", json={"model": "other", "dataset": "loans"})["job_id"]
    while client.get(f"/jobs/{job}").json()["progress"] < 0.03:
        service.load(singles, 1, connections=1)
    print(f"  during a training: {service.load(singles, seconds, connections=1)}")
    print(f"  during it, 16 connections: {service.load(singles, seconds)}", flush=True)
    post(client, f"/jobs/{job}/cancel")  # fails if the training ended too soon


if __name__ == "__main__":
    typer.run(main)
