"""MLServer with scikit-learn's `SVC`, from an environment of its own."""

import json
import os
import pickle
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from numpy.typing import NDArray
from sklearn.svm import SVC

from benchmarks.server import await_ready, free_port
from benchmarks.serving.load import Request

# By default it has one worker process behind the server, and logs each request as we do. The
# others are what a user would tune.
QUIET: dict[str, object] = {"debug": False}
SETUPS: dict[str, tuple[dict[str, object], dict[str, object]]] = {
    "default": ({}, {}),
    "no log": (QUIET, {}),
    "no log, one process, batching": (
        QUIET | {"parallel_workers": 0},
        {"max_batch_size": 16, "max_batch_time": 0.002},
    ),
}


@contextmanager
def mlserver(program: Path, svm: SVC, setup: str) -> Iterator[httpx2.Client]:
    ports = {name: free_port() for name in ("http_port", "grpc_port", "metrics_port")}
    for_server, for_model = SETUPS[setup]
    files = {
        "settings.json": {"host": "127.0.0.1", **ports, **for_server},
        "model-settings.json": {
            "name": "svm",
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "model.joblib"},
            **for_model,
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.joblib").write_bytes(pickle.dumps(svm))
        for name, settings in files.items():
            Path(folder, name).write_text(json.dumps(settings))
        command = [str(program.absolute()), "start", "."]
        quiet = subprocess.DEVNULL
        with (
            subprocess.Popen(
                command, cwd=folder, stdout=quiet, stderr=quiet, start_new_session=True
            ) as server,
            httpx2.Client(base_url=f"http://127.0.0.1:{ports['http_port']}") as client,
        ):
            try:
                await_ready(server, client, "/v2/models/svm/ready")
                yield client
            finally:
                os.killpg(server.pid, signal.SIGKILL)


def inference(X: NDArray) -> Request:
    data = {"name": "x", "shape": X.shape, "datatype": "FP64", "data": X.round(6).ravel().tolist()}
    return "POST", "/v2/models/svm/infer", {"inputs": [data]}
