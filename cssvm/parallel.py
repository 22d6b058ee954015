"""Running a search's tasks through joblib, on this machine's cores or on a cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from joblib import Parallel, delayed

from cssvm.solver.threads import thread_count

# run(task, arguments) yields task(data, *each) for each of the arguments, in order.
Run = Callable[[Callable[..., Any], list[tuple[Any, ...]]], Iterator[Any]]
# Takes the data that all tasks read. Gives a joblib backend, and what to pass for that data.
Cluster = Callable[[Any], AbstractContextManager[tuple[Any, Any]]]


@contextmanager
def parallel_runner(
    data: object, cluster: Cluster | None, n_jobs: int | None = -1
) -> Iterator[Run]:
    """A way to run tasks that each use one core and all read `data`."""
    # The solver releases the GIL, and threads end with a process that is killed.
    with cluster(data) if cluster else nullcontext(("threading", data)) as (backend, shared):
        parallel = Parallel(
            thread_count(n_jobs), backend, return_as="generator", batch_size=1, pre_dispatch="all"
        )
        yield lambda task, arguments: parallel(delayed(task)(shared, *each) for each in arguments)
