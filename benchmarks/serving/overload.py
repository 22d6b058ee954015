"""Do /ready and a rollback still answer beside idle connections, and beside many uploads?

python -m benchmarks.serving.overload [--postgresql URL]
"""

import itertools
import resource
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import polars as pl
import typer

from benchmarks.server import post, train
from benchmarks.serving import ours
from service.data.synthetic import flattened

IDLE = 2000
UPLOADS = 60
ROWS = 20_000
VERSIONS = itertools.cycle((2, 1))


def probe(service: ours.RunningService) -> tuple[float, float]:
    """The seconds for /ready and for an activation, on a new connection."""
    with httpx2.Client(
        base_url=service.client.base_url, headers=service.client.headers, timeout=60
    ) as client:
        start = time.perf_counter()
        client.get("/ready").raise_for_status()
        middle = time.perf_counter()
        post(client, f"/models/loans/versions/{next(VERSIONS)}/activate")
        return middle - start, time.perf_counter() - middle


def report(title: str, probes: list[tuple[float, float]]) -> None:
    ready, rollback = map(max, zip(*probes, strict=True))
    print(f"{title}: of {len(probes)} tries, the slowest took {ready:.2f} s and {rollback:.2f} s")


def main(postgresql: str | None = None) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    file = pl.DataFrame(list(map(flattened, ours.loans(ROWS, 3)))).write_csv()
    with ours.service(postgresql) as service:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2 * IDLE), most_files))
        client = service.client
        train(client, "loans", svm={"kernel": "linear", "norm": 2, "C": 1})
        with ExitStack() as stack:
            for _ in range(IDLE):
                idle = socket.create_connection((client.base_url.host, client.base_url.port))
                stack.enter_context(idle).sendall(b"POST /predict HTTP/1.1\r\nHost: loc")
            report(f"{IDLE:,} half-sent requests", [probe(service) for _ in range(20)])

        def upload(number: int) -> int:
            path = f"/datasets/set-{number}/applications"
            headers = {"Content-Type": "text/csv"}
            return client.post(path, content=file, headers=headers).status_code

        with ThreadPoolExecutor(UPLOADS) as pool:
            uploads = [pool.submit(upload, number) for number in range(UPLOADS)]
            probes = []
            while not all(future.done() for future in uploads):
                probes.append(probe(service))
                time.sleep(0.2)
        report(f"{UPLOADS} uploads, answered {dict(Counter(e.result() for e in uploads))}", probes)


if __name__ == "__main__":
    typer.run(main)
