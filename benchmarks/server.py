"""A real `cssvm serve` on loopback, for the length of a benchmark."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Any

import httpx2
from numpy.typing import NDArray

BATCH = 5000
CSSVM = (sys.executable, "-m", "service")


@contextmanager
def serving(
    database_url: str,
    *flags: str,
    before_start: Callable[[], None] | None = None,
    program: Sequence[str] = CSSVM,
) -> Iterator[httpx2.Client]:
    port = free_port()
    command = [*program, "serve", "--port", str(port), *flags]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, env=environment(database_url), stderr=log, preexec_fn=before_start
        ) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):
        try:
            await_ready(server, client, "/ready")
            yield client
        finally:
            server.terminate()


def environment(database_url: str) -> dict[str, str]:
    # Or the children of another release would import this checkout from the working folder.
    return os.environ | {"CSSVM_DATABASE_URL": database_url, "PYTHONSAFEPATH": "1"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def await_ready(server: subprocess.Popen, client: httpx2.Client, path: str) -> None:
    while server.poll() is None:
        with suppress(httpx2.TransportError):
            if client.get(path).is_success:
                return
        time.sleep(0.2)
    raise SystemExit(f"This did not start: {server.args!r}")


def post(client: httpx2.Client, path: str, **request: Any) -> Any:
    return client.post(path, **request).raise_for_status().json()


def upload(client: httpx2.Client, file: Path, rows: NDArray) -> str:
    """Store the lines of a CSV file that a mask marks as a new data set, and give its name."""
    header, *lines = file.read_text(encoding="utf-8").splitlines()
    return upload_csv(client, "\n".join([header, *compress(lines, rows)]))


def upload_csv(client: httpx2.Client, text: str) -> str:
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    headers = {"Content-Type": "text/csv"}
    post(client, f"/datasets/{name}/applications", content=text, headers=headers)
    return name


def train(client: httpx2.Client, name: str, **options: Any) -> tuple[dict[str, Any], float]:
    """Train a model of the data set's name: its record, and the seconds."""
    body = {"model": name, "dataset": name, **options}
    start = time.perf_counter()
    job = _finished(client, post(client, "/train", json=body))
    seconds = time.perf_counter() - start
    return _version_made_by(client, job), seconds


def revise(client: httpx2.Client, version: dict[str, Any], **changes: Any) -> dict[str, Any]:
    path = f"/models/{version['model']}/versions/{version['version']}/revise"
    return _version_made_by(client, _finished(client, post(client, path, json=changes)))


def _finished(client: httpx2.Client, job: dict[str, Any]) -> dict[str, Any]:
    while job["status"] in ("queued", "running"):
        time.sleep(0.25)
        job = client.get(f"/jobs/{job['job_id']}").json()
    if job["status"] != "succeeded":
        raise SystemExit(job["error"])
    return job


def _version_made_by(client: httpx2.Client, job: dict[str, Any]) -> dict[str, Any]:
    return client.get(f"/models/{job['model']}/versions/{job['version']}").json()


def decide(
    client: httpx2.Client, version: dict[str, Any], applications: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    named = {key: version[key] for key in ("model", "version")}
    asked = [
        {key: application[key] for key in ("features", "costs")} for application in applications
    ]
    bodies = (named | {"applications": asked[i : i + BATCH]} for i in range(0, len(asked), BATCH))
    decisions = []
    for body in bodies:
        decisions += post(client, "/predict", json=body)["decisions"]
    return decisions
