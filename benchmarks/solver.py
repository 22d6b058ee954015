"""How much faster is one exact fit than scikit-learn's SVC?

python -m benchmarks.solver LOANS.csv
"""

import statistics
import time
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray
from sklearn.svm import SVC

from benchmarks.loans import read_loans
from cssvm import CostSensitiveSVC
from service.models.encoder import Encoder

AGREEMENT = 0.02


def encoded(file: Path) -> tuple[NDArray, NDArray, NDArray]:
    """Features, labels and costs of mean 1, as the service would prepare them."""
    _, history = read_loans(file)
    history = history.take(history.own_costs > 0)
    X = Encoder.fit(history.types, history.columns).encode(history.columns)
    return X, history.good, history.own_costs / history.own_costs.mean()


def seconds_to_fit(model: SVC | CostSensitiveSVC, X: NDArray, y: NDArray, costs: NDArray) -> float:
    start = time.perf_counter()
    model.fit(X, y, sample_weight=costs)
    return time.perf_counter() - start


def main(file: Path, repeats: int = 3) -> None:
    X, y, costs = encoded(file)
    settings = {"C": 1.0, "kernel": "rbf", "gamma": 1 / X.var(axis=0).sum(), "tol": 1e-3}
    ours, peer = CostSensitiveSVC(**settings), SVC(**settings, cache_size=2000)
    squared = CostSensitiveSVC(**settings, norm=2)
    some = slice(None, None, max(1, len(X) // 2000))
    print(f"{file.name}: {len(X):,} rows by {X.shape[1]} columns")
    warm_up = seconds_to_fit(ours, X[some], y[some], costs[some])
    print(f"first small fit, with any compiling: {warm_up:.2f} s")

    our_time, squared_time = (
        statistics.median(seconds_to_fit(model, X, y, costs) for _ in range(repeats))
        for model in (ours, squared)
    )
    peer_time = seconds_to_fit(peer, X, y, costs)
    difference = np.abs(ours.decision_function(X[some]) - peer.decision_function(X[some])).max()
    print(f"SVC: {peer_time:.2f} s, {len(peer.support_):,} support vectors")
    print(f"cssvm: {our_time:.2f} s, {len(ours.support_):,} support vectors")
    print(f"{peer_time / our_time:.1f} times faster; decision values differ by {difference:.4f}")
    print(f"cssvm with the 2-norm: {squared_time:.2f} s")
    if difference > AGREEMENT:
        raise SystemExit("The two solvers did not reach the same solution.")


if __name__ == "__main__":
    typer.run(main)
