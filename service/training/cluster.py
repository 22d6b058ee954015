"""A Dask cluster as a joblib backend.

joblib's own Dask backend scatters data, which is lost with the workers that hold it, and runs the
tasks locally whenever the cluster is down to one thread. So this is a backend of our own.
"""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from distributed import Client, Future, KilledWorker
from joblib import ParallelBackendBase

from service.core.errors import Unavailable

TIMEOUT_SECONDS = 20
# These decide the arithmetic, and a version's record names the releases that made it.
SAME_EVERYWHERE = ("cssvm", "numba", "numpy", "scipy")


class _Backend(ParallelBackendBase):
    supports_retrieve_callback = True

    def __init__(self, client: Client) -> None:
        super().__init__(nesting_level=0)
        self._client = client

    def effective_n_jobs(self, n_jobs: int) -> int:
        return 2  # anything above 1 makes joblib hand all tasks over

    def submit(self, func: Any, callback: Callable[[Future], None]) -> Future:
        [(task, arguments, _)] = func.items
        future = self._client.submit(_run, _releases(), task, *arguments, pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future) -> list[Any]:
        return [future.result()]  # a batch of one


@contextmanager
def cluster_backend(address: str, data: object) -> Iterator[tuple[ParallelBackendBase, Future]]:
    """The backend, and a stand-in for `data` to pass to its tasks."""
    with _connect(address) as client:
        # As a task, the data stays with the scheduler, which can give it to new workers.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            remote_data = client.submit(_keep, data, pure=False)
        try:
            yield _Backend(client), remote_data
        except KilledWorker as error:
            raise Unavailable(
                "One fit killed several Dask workers in turn, most likely for lack of memory."
            ) from error
        except (CancelledError, OSError) as error:
            raise Unavailable(
                f"The Dask scheduler at {address} was lost during the search; train again."
            ) from error


def _connect(address: str) -> Client:
    try:
        client = Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise Unavailable(
            f"No Dask scheduler answers at {address}. Start it, or correct "
            "CSSVM_DASK_SCHEDULER, which has the form tcp://HOST:PORT."
        ) from None
    try:
        client.wait_for_workers(1, timeout=TIMEOUT_SECONDS)
    except TimeoutError:
        client.close()
        raise Unavailable(f"The Dask scheduler at {address} has no workers; start some.") from None
    return client


def _keep(data: object) -> object:
    return data


def _run(releases: str, task: Callable[..., Any], *arguments: Any) -> Any:
    if releases != _releases():
        raise Unavailable(f"A Dask worker has {_releases()}, but the job needs {releases}.")
    return task(*arguments)


@cache
def _releases() -> str:
    return ", ".join(f"{name} {version(name)}" for name in SAME_EVERYWHERE)
