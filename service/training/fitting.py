"""Fitting one SVM, with given parameters, and calibrating it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm import CostCalibrator
from service.models.encoder import Encoder
from service.models.scoring import Calibration, Scorer, Svm
from service.training.cost_regression import fit_cost_model
from service.training.history import History
from service.training.solvers import EXACT, Estimator, Folded, Parameters, Solver
from service.training.splits import folds

# Receives the share of some work that is done.
Report = Callable[[float], None]


def part_of(report: Report, start: float, end: float) -> Report:
    return lambda share: report(start + share * (end - start))


class Design:
    """A history encoded for fitting, with everything that does not depend on the parameters."""

    def __init__(self, history: History, seed: int, solver: Solver = EXACT) -> None:
        self.history, self._solver = history, solver
        self.encoder = Encoder.fit(history.types, history.columns)
        self.X = self.encoder.encode(history.columns)
        self.cost_model = fit_cost_model(self.X, self.encoder.rank_columns, history)
        self.stakes = self.cost_model.stakes(self.X)
        # Mean 1 gives C the same meaning in any currency, and rounding gives the very same fit.
        weights = (history.own_costs / history.own_costs.mean()).astype(np.float32)
        self.data = Folded(self.X, history.good, weights, folds(history, seed))

    def fit_svm(self, parameters: Parameters, rows: NDArray, report: Report) -> Estimator:
        return self._solver.estimator(parameters).fit(
            *self.data.take(rows), callback=lambda progress: report(progress.fraction)
        )

    def out_of_fold(self, parameters: Parameters, report: Report) -> tuple[NDArray, bool]:
        """Each row's score from an SVM that did not see it, and whether all of them converged."""
        scores, converged, count = [], True, len(self.data.folds)
        for number, held_out in enumerate(self.data.folds):
            svm = self.fit_svm(
                parameters, ~held_out, part_of(report, number / count, (number + 1) / count)
            )
            scores.append(svm.decision_function(self.X[held_out]))
            converged &= svm.converged_
        return self.data.in_row_order(scores), converged

    def calibrate(self, out_of_fold_scores: NDArray) -> Calibration:
        ratio = self.stakes[:, 0] / self.stakes[:, 1]
        fitted = CostCalibrator().fit(out_of_fold_scores, self.history.good, ratio)
        score, log_ratio = fitted.coef_.tolist()
        return Calibration(score, log_ratio, fitted.intercept_)


def fit_scorer(
    history: History, parameters: Parameters, seed: int, report: Report, solver: Solver = EXACT
) -> tuple[Scorer, dict[str, Any]]:
    """The calibrated model, and how its fit ended. Each fit in turn uses all cores."""
    design = Design(history, seed, solver)
    scores, converged = design.out_of_fold(parameters, part_of(report, 0, 0.6))
    svm = design.fit_svm(parameters, np.arange(len(history)), part_of(report, 0.6, 1))
    convergence = {
        "converged": svm.converged_ and converged,
        "solver": solver.name,
        "rows": len(history),
        "iterations": svm.n_iter_,
        "kkt_gap": svm.kkt_gap_,
        "tol": svm.tol,
        "support_vectors": len(svm.support_vectors_),
    }
    calibration = design.calibrate(scores)
    return Scorer(design.encoder, _as_data(svm), design.cost_model, calibration), convergence


def _as_data(svm: Estimator) -> Svm:
    vectors, weights = svm.support_vectors_, svm.dual_coef_[0]
    if svm.kernel == "linear":
        vectors, weights = svm.coef_, np.ones(1)
    return Svm(
        svm.kernel, svm.gamma_, svm.degree, svm.coef0, vectors, weights, float(svm.intercept_[0])
    )
