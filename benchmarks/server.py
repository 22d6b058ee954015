"""A real `cssvm serve` on loopback, for the length of a benchmark."""

import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Any

import httpx2
from numpy.typing import NDArray

BATCH = 5000


@contextmanager
def serving(database_url: str) -> Iterator[httpx2.Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "service", "serve", "--port", str(port)]
    environment = os.environ | {"CSSVM_DATABASE_URL": database_url}
    with (
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):
        try:
            while not _is_ready(client):
                if server.poll() is not None:
                    raise SystemExit("The service did not start.")
                time.sleep(0.2)
            yield client
        finally:
            server.terminate()


def post(client: httpx2.Client, path: str, **request: Any) -> Any:
    return client.post(path, **request).raise_for_status().json()


def upload(client: httpx2.Client, file: Path, rows: NDArray) -> str:
    """Store the lines of a CSV file that a mask marks as a new data set, and give its name."""
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    header, *lines = file.read_text(encoding="utf-8").splitlines()
    text, headers = "\n".join([header, *compress(lines, rows)]), {"Content-Type": "text/csv"}
    post(client, f"/datasets/{name}/applications", content=text, headers=headers)
    return name


def train(
    client: httpx2.Client, name: str, meanwhile: Callable[[], object] = lambda: None, **options: Any
) -> tuple[dict[str, Any], float]:
    """Train a model of the data set's name: its record, and the seconds."""
    body = {"model": name, "dataset": name, **options}
    start, job = time.perf_counter(), post(client, "/train", json=body)
    while job["status"] in ("queued", "running"):
        meanwhile()
        time.sleep(0.25)
        job = client.get(f"/jobs/{job['job_id']}").json()
    seconds = time.perf_counter() - start
    if job["status"] != "succeeded":
        raise SystemExit(job["error"])
    return client.get(f"/models/{name}/versions/{job['version']}").json(), seconds


def decide(
    client: httpx2.Client, version: dict[str, Any], applications: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    named = {key: version[key] for key in ("model", "version")}
    asked = [{key: each[key] for key in ("features", "costs")} for each in applications]
    bodies = (named | {"applications": asked[i : i + BATCH]} for i in range(0, len(asked), BATCH))
    return [each for body in bodies for each in post(client, "/predict", json=body)["decisions"]]


def _is_ready(client: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/ready").is_success
    return False
