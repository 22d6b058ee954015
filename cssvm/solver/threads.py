"""Sharing a compiled loop between cores.

Each fit owns its threads and ends them, so fits can run side by side and a process can fork after
one. numba's own thread pools allow one or the other.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, Self

from joblib import cpu_count
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

# Below this many multiplications, waking a thread takes longer than the work.
MIN_WORK_PER_THREAD = 3_000_000

_limiting, _thread_pools = threading.Lock(), cache(ThreadpoolController)


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs` if positive; otherwise counted back from all cores, as in scikit-learn."""
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    # joblib sets this in its worker processes to give each its share of the cores.
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(cpu_count(), int(share)) if share.isdecimal() else cpu_count()
    return max(1, cores + 1 + n_jobs)


class Threads:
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
        mine, *others = ((*(each[a:b] for each in divided), *shared) for a, b in pairwise(edges))
        running = [self._pool.submit(loop, *arguments) for arguments in others]
        loop(*mine)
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
    """The limit is the whole process's, so of fits that overlap only one sets and lifts it."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()
