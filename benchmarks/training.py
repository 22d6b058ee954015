"""How long does default training take, against one untuned fit of scikit-learn's SVC?

python -m benchmarks.training LOANS.csv [--rows 25000]

Ours is timed from POST /train to the job's end: reading, search, calibration, baselines, refit and
storing. SVC gets the same rows already encoded.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from sklearn.svm import SVC

from benchmarks.loans import read_loans
from benchmarks.server import serving, train, upload
from cssvm.scoring import Encoder


def main(file: Path, rows: int = 25_000) -> None:
    _, data = read_loans(file)
    chosen = np.random.default_rng(0).permutation(len(data)) < rows
    data = data.take(chosen)
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/db") as client:
        name = upload(client, file, chosen)
        version, ours = train(client, name)
        print(f"cssvm, {len(data):,} rows: {ours:.1f} s, {version['parameters']['chosen']}")

    X = Encoder.fit(data.types, data.columns).encode(data.columns)
    weights = data.own_costs / data.own_costs.mean()
    for label, sample_weight in (("SVC", None), ("SVC with the costs", weights)):
        start = time.perf_counter()
        SVC().fit(X, data.good, sample_weight)
        seconds = time.perf_counter() - start
        print(f"{label}: {seconds:.1f} s, of which cssvm takes {ours / seconds:.2f}")


if __name__ == "__main__":
    typer.run(main)
