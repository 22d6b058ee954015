"""One fit in a process of its own, so that it can be weighed, and stopped if it takes too long."""

import multiprocessing
import re
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC

from benchmarks.problems import BenchmarkProblem

CACHE_MB = 2000
WARM_UP_ROWS = 600
COMPARED_ROWS = 2000
# Two solvers that each stop at tol = 0.001 may differ by several times that.
AGREEMENT = 0.02


class TimedFit(NamedTuple):
    model: Any
    seconds: float
    # The whole process at its largest, with the interpreter and the data.
    megabytes: float


def svc(settings: dict[str, Any]) -> SVC:
    return SVC(**settings, cache_size=CACHE_MB)


def intelex(settings: dict[str, Any]) -> Any:
    try:
        from sklearnex.svm import SVC as IntelSVC
    except ImportError:
        raise SystemExit("This benchmark needs `pip install scikit-learn-intelex`.") from None
    return IntelSVC(**settings, cache_size=CACHE_MB)


def fit(model: Any, problem: BenchmarkProblem, repeats: int = 1) -> TimedFit:
    """The median time of some fits, after a small one that loads or compiles the code."""
    result = fit_within(None, model, problem, repeats)
    assert result is not None
    return result


def fit_within(
    seconds: float | None, model: Any, problem: BenchmarkProblem, repeats: int = 1
) -> TimedFit | None:
    """As `fit`, but None if that takes longer than `seconds`."""
    processes = multiprocessing.get_context("spawn")
    results, sender = processes.Pipe(duplex=False)
    process = processes.Process(target=_fit, args=(model, problem, repeats, sender))
    with sender:
        process.start()
    try:
        results.recv()  # warmed up
        return results.recv() if results.poll(seconds) else None
    finally:
        process.kill()
        process.join()


def difference(ours: TimedFit, peer: TimedFit, problem: BenchmarkProblem) -> float:
    """The largest difference in decision value, on some of the rows."""
    X = problem.X[:COMPARED_ROWS]
    return float(np.abs(ours.model.decision_function(X) - peer.model.decision_function(X)).max())


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _fit(model: Any, problem: BenchmarkProblem, repeats: int, results: Connection) -> None:
    _, X, y, costs = problem.first(WARM_UP_ROWS)
    clone(model).set_params(C=0.01).fit(X, y, sample_weight=costs)
    results.send(None)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        model.fit(problem.X, problem.y, sample_weight=problem.costs)
        times.append(time.perf_counter() - start)
    # getrusage would report the parent's peak if that was higher.
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    results.send(TimedFit(model, statistics.median(times), int(kilobytes) / 1024))
