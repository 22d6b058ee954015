"""Which of the library's estimators fits a candidate. A cluster's workers run this too."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cssvm import CostSensitiveSVC, LowRankSVC

LANDMARKS = 800

Estimator = CostSensitiveSVC | LowRankSVC


@dataclass(frozen=True)
class Parameters:
    kernel: str
    norm: int
    C: float
    gamma: float | None = None
    degree: int | None = None
    coef0: float | None = None
    max_iter: int | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Solver:
    name: Literal["smo", "low_rank"]
    landmarks: int = LANDMARKS
    seed: int = 0
    tol: float = 1e-3

    def estimator(self, parameters: Parameters, n_jobs: int = -1) -> Estimator:
        shared = {**parameters.given(), "tol": self.tol, "n_jobs": n_jobs}
        if self.name == "smo":
            return CostSensitiveSVC(**shared, warm_start=True)
        return LowRankSVC(**shared, n_landmarks=self.landmarks, random_state=self.seed)


EXACT = Solver("smo")


@dataclass(frozen=True)
class Folded:
    """All that cross-validation needs of a history."""

    X: NDArray
    good: NDArray
    weights: NDArray
    # A mask of the held-out rows of each fold.
    folds: list[NDArray]

    def take(self, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        return self.X[rows], self.good[rows], self.weights[rows]

    def in_row_order(self, scores_by_fold: list[NDArray]) -> NDArray:
        merged = np.empty(len(self.X))
        for held_out, scores in zip(self.folds, scores_by_fold, strict=True):
            merged[held_out] = scores
        return merged


def score_fold(
    data: Folded, fold: int, path: list[Parameters], solver: Solver
) -> list[tuple[NDArray, bool]]:
    """For candidates that differ only in a rising C: the held-out scores, and whether it converged.

    This uses one core, since the folds and paths run side by side.
    """
    held_out = data.folds[fold]
    training = data.take(~held_out)
    svm, results = solver.estimator(path[0], n_jobs=1), []
    for parameters in path:
        svm.set_params(C=parameters.C).fit(*training)
        results.append((svm.decision_function(data.X[held_out]), svm.converged_))
    return results
