"""Running a search's tasks through joblib, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from joblib import Parallel, delayed

from service.errors import Unavailable

# run(task, arguments) yields task(data, *each) for each of the arguments, in order.
Run = Callable[[Callable[..., Any], list[tuple[Any, ...]]], Iterator[Any]]


@contextmanager
def sharing(data: object, scheduler: str | None) -> Iterator[Run]:
    """A way to run tasks that each use one core and all read `data`."""
    if not scheduler:
        # The solver releases the GIL, and threads end with a job that is killed.
        yield _runner(data, backend="threading")
        return
    try:
        from service.training.cluster import cluster_backend
    except ModuleNotFoundError:
        raise Unavailable(
            "CSSVM_DASK_SCHEDULER is set, but Dask is not installed where the job ran. "
            "Install cssvm with its extra `dask`, or unset it."
        ) from None
    with cluster_backend(scheduler, data) as (backend, remote_data):
        yield _runner(remote_data, backend=backend)


def _runner(data: object, backend: Any) -> Run:
    parallel = Parallel(-1, backend, return_as="generator", batch_size=1, pre_dispatch="all")
    return lambda task, arguments: parallel(delayed(task)(data, *each) for each in arguments)
