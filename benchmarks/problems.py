"""Loans as the arrays that a solver takes."""

from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from benchmarks.loans import read_loans
from cssvm.scoring import Encoder
from service.core.application import Application
from service.core.training_data import TrainingData
from service.core.values import FeatureType
from service.data.reading.batches import read_applications
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.synthetic import loan_book
from service.training.data import read_training_data
from service.training.schemas import TrainingOptions

BOOK_ROWS = 50_000


class BenchmarkProblem(NamedTuple):
    name: str
    X: NDArray
    y: NDArray
    # Of mean 1, as the service scales them.
    costs: NDArray

    def __str__(self) -> str:
        return f"{self.name}, {len(self.X):,} x {self.X.shape[1]}"

    def first(self, rows: int) -> Self:
        return self._replace(X=self.X[:rows], y=self.y[:rows], costs=self.costs[:rows])

    def settings(self, **changes: Any) -> dict[str, Any]:
        """The arguments that every solver gets."""
        gamma = float(1 / self.X.var(axis=0).sum())
        return {"kernel": "rbf", "C": 1.0, "gamma": gamma, "coef0": 1.0, "tol": 1e-3} | changes


def real(file: Path, numbers: int | None = None, without: str = "") -> BenchmarkProblem:
    """A loan file: only its first `numbers` numeric features, or all but the one `without`."""
    data = read_loans(file)[1]
    types = {feature: kind for feature, kind in data.types.items() if feature != without}
    if numbers:
        types = dict([item for item in types.items() if item[1] == "number"][:numbers])
    return _encoded(file.stem, data, types)


def synthetic(rows: int, columns: int) -> BenchmarkProblem:
    """The demo's loan book, widened with dense columns that echo its own through noise."""
    books = (
        loan_book(min(BOOK_ROWS, rows - start), seed=start) for start in range(0, rows, BOOK_ROWS)
    )
    numbered = enumerate(map(Application.model_validate, chain.from_iterable(books)), 1)
    batch = read_applications(numbered, UploadOptions(), Summary(), unused=())
    data = read_training_data(batch.frame, batch.summary.types, TrainingOptions())[0]
    problem = _encoded("synthetic", data, data.types)
    rng = np.random.default_rng(0)
    width = problem.X.shape[1]
    echoes = problem.X[:, np.arange(columns - width) % width]
    noisy = (echoes + rng.normal(size=echoes.shape)) / np.sqrt(2)
    return problem._replace(X=np.hstack([problem.X, noisy]))


def _encoded(name: str, data: TrainingData, types: dict[str, FeatureType]) -> BenchmarkProblem:
    """Shuffled, since files may be sorted and a benchmark takes their first rows."""
    data = data.take(np.random.default_rng(0).permutation(np.flatnonzero(data.own_costs)))
    X = Encoder.fit(types, data.columns).encode(data.columns)
    return BenchmarkProblem(name, X, data.good, data.own_costs / data.own_costs.mean())


def narrow(folder: Path) -> BenchmarkProblem:
    return real(folder / "taiwan_credit_card.csv", numbers=10)


def wide(folder: Path) -> BenchmarkProblem:
    return real(folder / "lending_club.csv", without="address_state").first(30_000)
