"""A real `cssvm serve` on loopback, for the length of a benchmark."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx2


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


def _is_ready(client: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return client.get("/ready").is_success
    return False
