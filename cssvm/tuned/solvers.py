"""Which estimator fits a candidate, and on what. A cluster's workers run this too."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.problem import Progress
from cssvm.svm.exact import CostSensitiveSVC
from cssvm.svm.low_rank import LowRankSVC
from cssvm.tuned.candidates import Parameters
from cssvm.tuned.ensemble.estimator import EnsembleSVC
from cssvm.tuned.progress import Report, ignore_progress

# The tolerance for a fold of a 2-norm fit. A tighter one changes neither ranking nor calibration.
# A 1-norm fit keeps the usual tolerance, since all its scores may lie this near the margin.
FOLD_TOL = 0.05

Estimator = CostSensitiveSVC | LowRankSVC | EnsembleSVC


@dataclass(frozen=True)
class Solver:
    name: str
    landmarks: int
    seed: int

    def estimator(self, parameters: Parameters, starts: list[int], n_jobs: int | None) -> Estimator:
        """`starts` are the first columns of the features."""
        shared = {**parameters.given(), "n_jobs": n_jobs}
        shared.pop("scaling", None)
        shared.pop("tilt", None)
        if parameters.shares:
            del shared["kernel"], shared["norm"]
            landmarks = None if self.name == "smo" else self.landmarks
            return EnsembleSVC(
                **shared, starts=starts, n_landmarks=landmarks, random_state=self.seed
            )
        if self.name == "smo":
            return CostSensitiveSVC(**shared)
        return LowRankSVC(**shared, n_landmarks=self.landmarks, random_state=self.seed)


@dataclass(frozen=True)
class FoldData:
    """All that cross-validation needs of a table."""

    X: NDArray
    starts: list[int]
    positive: NDArray
    weights: NDArray
    # A mask of the held-out rows of each fold.
    folds: list[NDArray]
    # For each fold, the columns' scales by importance in its training rows, if any fit needs them.
    scales: list[NDArray]


class FoldResult(NamedTuple):
    # Of the held-out rows. An ensemble's have a column for each part.
    scores: NDArray
    converged: bool


def score_fold(
    data: FoldData,
    fold: int,
    parameters: Parameters,
    solver: Solver,
    n_jobs: int | None = 1,
    report: Report = ignore_progress,
) -> FoldResult:
    """Fit to a fold's training rows, and score its held-out ones."""
    held_out = data.folds[fold]
    rows = ~data.folds[fold]
    X = data.X * data.scales[fold] if parameters.scaling == "importance" else data.X
    svm = solver.estimator(parameters, data.starts, n_jobs)
    if parameters.norm == 2:
        svm.set_params(tol=FOLD_TOL)
    if isinstance(svm, EnsembleSVC):
        # The shares and the calibration must see what this part loses. The smooth one loses little.
        svm.set_params(compressed=["learned"])
    weights = tilted(data.weights, data.positive, parameters.tilt)
    fit_reporting(svm, X[rows], data.positive[rows], weights[rows], report)
    score = svm.part_scores if isinstance(svm, EnsembleSVC) else svm.decision_function
    return FoldResult(score(X[held_out]), svm.converged_)


def tilted(weights: NDArray, positive: NDArray, tilt: float | None) -> NDArray:
    """With the negative class's weights times `tilt`, and mean 1 again."""
    if tilt in (None, 1):
        return weights
    weights = np.where(positive, weights, np.float64(tilt) * weights)
    return weights / weights.mean()


def fit_reporting(
    svm: Estimator, X: NDArray, positive: NDArray, weights: NDArray, report: Report
) -> None:
    def watch(progress: Progress) -> None:
        report(progress.fraction)  # its result must not stop the fit

    svm.fit(X, positive, weights, callback=watch)
