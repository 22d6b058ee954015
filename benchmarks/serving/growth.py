"""Are deciding and looking up any slower with a million stored decisions than with 100,000?

python -m benchmarks.serving.growth [--postgresql URL] [--seconds 2] [--rounds 5]
python -m benchmarks.serving.growth [--postgresql URL] --only-fill 1000000

Two services are filled through POST /predict, and then take turns. Lookups come first, since
deciding makes both grow. `--only-fill` fills one, and times only its monitoring.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import typer

from benchmarks.server import post, train
from benchmarks.serving import ours
from benchmarks.serving.load import Request, median, summary

SIZES = (100_000, 1_000_000)
BATCH = 10_000
LOOKED_UP = 10_000
MONITORING = "/models/filler/monitoring"
# For the background work to catch up with the filling.
SETTLE_SECONDS = 60


def main(
    postgresql: str | None = None, seconds: int = 2, rounds: int = 5, only_fill: int | None = None
) -> None:
    if only_fill:
        time_first_monitoring(postgresql, only_fill)
    else:
        compare_sizes(postgresql, seconds, rounds)


def time_first_monitoring(postgresql: str | None, size: int) -> None:
    with ours.service(postgresql) as service:
        fill(service, size)
        time_request(service, "Monitoring, straight after filling", MONITORING)


def compare_sizes(postgresql: str | None, seconds: int, rounds: int) -> None:
    singles = [ours.prediction([loan]) for loan in ours.loans(1000, 1)]
    with ExitStack() as stack:
        services = {size: stack.enter_context(ours.service(postgresql)) for size in SIZES}
        kept = {size: fill(service, size) for size, service in services.items()}
        timed = partial(time_request, services[SIZES[-1]])
        timed("Monitoring, straight after filling", MONITORING)
        time.sleep(SETTLE_SECONDS)
        for _ in range(3):
            services[SIZES[-1]].load([ours.prediction(ours.loans(1, 3), "filler")], 1)
            timed("Monitoring, after a second more of decisions", MONITORING)
        timed("Verifying", "/audit/verify")
        by_application = "/decisions?model=filler&application_id={application_id}"
        tasks: dict[str, Callable[[int], list[Request]]] = {
            "Look up by id": lambda size: lookups("/decisions/{decision_id}", kept[size]),
            "Look up by application": lambda size: lookups(by_application, kept[size]),
            "Decide": lambda _: singles,
        }
        for task, requests in tasks.items():
            results = defaultdict(list)
            for number in range(rounds + 1):
                for size in SIZES[:: 1 if number % 2 else -1]:
                    results[size].append(services[size].load(requests(size), seconds))
            small, large = (results[size][1:] for size in SIZES)  # the first round warms up
            print(f"{task}: {median(large).rate / median(small).rate:.2f} times the rate")
            for size, runs in zip(SIZES, (small, large), strict=True):
                print(f"  {size:,}: {summary(runs)}", flush=True)


def time_request(service: ours.RunningService, title: str, path: str) -> None:
    start = time.perf_counter()
    service.client.get(path).raise_for_status()
    print(f"{title}: {time.perf_counter() - start:.2f} s", flush=True)


def fill(service: ours.RunningService, size: int) -> list[dict[str, str]]:
    """With a linear version, which is quickest. Gives decisions from all over the table."""
    client = service.client
    kept = []
    train(client, "loans", model="filler", svm={"kernel": "linear", "norm": 2, "C": 1})
    _, path, body = ours.prediction(ours.loans(BATCH, 2), "filler")
    start = time.perf_counter()
    for _ in range(size // BATCH):
        kept += post(client, path, json=body)["decisions"][:: size // LOOKED_UP]
    print(f"Filled {size:,}: {size / (time.perf_counter() - start):,.0f} a second", flush=True)
    return kept


def lookups(path: str, decisions: list[dict[str, str]]) -> list[Request]:
    # A stride that shares no factor with the length visits them all, far apart.
    scattered = (decisions[7919 * i % len(decisions)] for i in range(len(decisions)))
    return [("GET", path.format(**decision), None) for decision in scattered]


if __name__ == "__main__":
    typer.run(main)
