"""Using several cores.

`parallel_runner` is the one way to run whole fits side by side. `Threads` divides a loop inside
one fit. On this machine both use the standard library's thread pool, since the solver releases
the GIL. Only a cluster is reached through joblib. It polls for results, so a batch of two 1 ms
tasks took it 10.4 ms, against 1.1 ms, and a small scorecard's search runs a dozen batches.

Each fit owns its threads and ends them, so fits can run side by side and a process can fork after
one. numba's own thread pools allow one or the other.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, Self

from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

# Below this many multiplications, waking a thread takes longer than the work.
MIN_WORK_PER_THREAD = 3_000_000

# run(task, calls) yields task(data, *arguments) for the arguments of each call, in order.
Run = Callable[[Callable[..., Any], list[tuple[Any, ...]]], Iterator[Any]]
# Takes the data that all tasks read. Gives a joblib backend, and what to pass for that data.
Cluster = Callable[[Any], AbstractContextManager[tuple[Any, Any]]]

_blas_limit_lock = threading.Lock()
_thread_pools = cache(ThreadpoolController)


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs` if positive; otherwise counted back from all cores, as in scikit-learn."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    from joblib import cpu_count  # only here, since it is slow to load

    # joblib sets this in its worker processes to give each its share of the cores.
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(cpu_count(), int(share)) if share.isdecimal() else cpu_count()
    return max(1, cores + 1 + n_jobs)


def parallel_runner(
    data: object, cluster: Cluster | None, n_jobs: int | None = -1
) -> AbstractContextManager[Run]:
    """A way to run tasks that each use one core and all read `data`."""
    count = thread_count(n_jobs)
    return _on_cluster(data, cluster, count) if cluster else _in_threads(data, count)


@contextmanager
def _on_cluster(data: object, cluster: Cluster, count: int) -> Iterator[Run]:
    from joblib import Parallel, delayed

    with cluster(data) as (backend, shared):
        parallel = Parallel(count, backend, return_as="generator", batch_size=1, pre_dispatch="all")
        yield lambda task, calls: parallel(delayed(task)(shared, *arguments) for arguments in calls)


@contextmanager
def _in_threads(data: object, count: int) -> Iterator[Run]:
    if count == 1:
        yield lambda task, calls: (task(data, *arguments) for arguments in calls)
        return
    pool = ThreadPoolExecutor(count)
    try:
        yield lambda task, calls: pool.map(lambda arguments: task(data, *arguments), calls)
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_map(function: Callable[[Any], Any], items: list[Any], n_jobs: int | None) -> list[Any]:
    """Each item's result, on this machine. Unlike a cluster's task, the function may keep state."""
    with parallel_runner(function, None, n_jobs) as run:
        return list(run(operator.call, [(item,) for item in items]))


def slices(count: int, size: int) -> list[slice]:
    """Consecutive parts of `count` items, of up to `size` each."""
    return [slice(start, start + size) for start in range(0, count, size)]


class Threads:
    """A pool for the loops of one fit. The calling thread does a part of the work too."""

    def __init__(self, n_jobs: int | None) -> None:
        self._count = thread_count(n_jobs)
        self._pool = ThreadPoolExecutor(max(1, self._count - 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def share(
        self, loop: Callable[..., None], divided: tuple[NDArray, ...], *shared: Any, work: int
    ) -> None:
        """Call loop(*parts, *shared) for parts of the `divided` arrays that cover their first axis.

        No sum is split between threads, so results do not depend on their number.
        """
        length = len(divided[0])
        parts = max(1, min(self._count, length, work // MIN_WORK_PER_THREAD))
        edges = [length * part // parts for part in range(parts + 1)]
        mine, *others = ([array[start:end] for array in divided] for start, end in pairwise(edges))
        running = [self._pool.submit(loop, *part, *shared) for part in others]
        loop(*mine, *shared)
        for future in running:
            future.result()

    def map(self, function: Callable[[Any], NDArray], items: list[Any]) -> Iterator[NDArray]:
        """Each item's result in order, with only one a thread in memory at a time."""
        for start in range(0, len(items), self._count):
            mine, *others = items[start : start + self._count]
            running = [self._pool.submit(function, item) for item in others]
            yield function(mine)
            yield from (future.result() for future in running)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread.

    The limit is the whole process's, so of fits that overlap only one sets and lifts it.
    """
    if not _blas_limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_limit_lock.release()
