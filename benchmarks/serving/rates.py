"""How many stored and explained decisions a second, against MLServer's bare predictions?

python -m benchmarks.serving.rates MLSERVER [--earlier CSSVM] [--postgresql URL] [--seconds 2]

MLSERVER is the path of that program, and CSSVM that of an earlier release's.
MLServer's `SVC` solves the same problem as our SVM, and gets rows
that are already encoded. The servers take turns in each round, so that all meet the same noise.
Install MLServer with `uvloop<0.22`: its default worker does not start with a later one.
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
from benchmarks.serving.load import CONNECTIONS, Request, Result, load, median, summary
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
# What is trained beside the service's RBF, which is named "loans".
OTHER_MODELS = {"scorecard": {"svm": {"kernel": "scorecard"}}, "default": {}}
MODEL_NAMES = {"RBF": "loans", "scorecard": "scorecard", "default": "default"}
# Applications in a request, and connections.
LOADS = ((1, 1), (1, CONNECTIONS), (BATCH, CONNECTIONS))

Run = Callable[..., Result]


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

    with ExitStack() as stack:
        databases = {"SQLite": None} | ({"PostgreSQL": postgresql} if postgresql else {})
        services = start_services(stack, databases, earlier)
        describe(services["SQLite"], new, svm.decision_function(X), len(svm.support_))
        peers = {
            f"MLServer, {setup}": stack.enter_context(peer.mlserver(mlserver, svm, setup))
            for setup in peer.SETUPS
        }
        for size, connections in LOADS:
            parts = [slice(start, start + size) for start in range(0, ASKED, size)]
            bare = [peer.inference(X[part]) for part in parts]
            runs = our_runs(services, [new[part] for part in parts])
            for name, client in peers.items():
                runs[name] = partial(load, str(client.base_url), bare)
            print(f"{size} in a request, {connections} connected")
            compare(runs, seconds, rounds, connections)
        singles = [ours.prediction([loan]) for loan in new]
        for name in databases:
            while_training(name, services[name], singles, seconds)


def start_services(
    stack: ExitStack, databases: dict[str, str | None], earlier: Path | None
) -> dict[str, ours.RunningService]:
    services = {}
    for name, url in databases.items():
        services[name] = stack.enter_context(ours.service(url))
        if earlier:
            program = [str(earlier.absolute())]
            services[f"{name}, earlier release"] = stack.enter_context(ours.service(url, program))
    for service in services.values():
        for model, options in OTHER_MODELS.items():
            train(service.client, "loans", model=model, **options)
    return services


def our_runs(
    services: dict[str, ours.RunningService], applications: list[list[dict]]
) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    for kind, model in MODEL_NAMES.items():
        requests = [ours.prediction(part, model) for part in applications]
        runs[f"{kind}, SQLite, Idempotency-Key"] = partial(
            services["SQLite"].load, requests, idempotent=True
        )
        for name, service in services.items():
            runs[f"{kind}, {name}"] = partial(service.load, requests)
    return runs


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


def compare(runs: dict[str, Run], seconds: int, rounds: int, connections: int) -> None:
    results = defaultdict(list)
    for run in runs.values():
        run(1, connections=connections)
    for _ in range(rounds):
        for name, run in runs.items():
            results[name].append(run(seconds, connections=connections))
    rates = {name: median(measured).rate for name, measured in results.items()}
    best = max(rate for name, rate in rates.items() if name.startswith("MLServer"))
    for name, measured in results.items():
        default = rates[name] / rates["MLServer, default"]
        ratios = f"{default:.1f} times MLServer's default, {rates[name] / best:.1f} its best"
        print(f"  {name}: {summary(measured)}; {ratios}", flush=True)


def while_training(
    name: str, service: ours.RunningService, singles: list[Request], seconds: int
) -> None:
    client = service.client
    job = post(client, "/train", json={"model": "other", "dataset": "loans"})["job_id"]
    while client.get(f"/jobs/{job}").json()["progress"] < 0.03:
        service.load(singles, 1, connections=1)
    print(f"{name}, during a training: {service.load(singles, seconds, connections=1)}")
    print(f"  with {CONNECTIONS} connections: {service.load(singles, seconds)}", flush=True)
    post(client, f"/jobs/{job}/cancel")  # fails if the training ended too soon


if __name__ == "__main__":
    typer.run(main)
