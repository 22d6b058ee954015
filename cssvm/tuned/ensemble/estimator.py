"""Fitting the ensemble's parts, for given shares."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from cssvm.parallel import one_blas_thread
from cssvm.scoring import Ensemble, Line, PartInputs, Svm
from cssvm.scoring.kernels import expansion_of
from cssvm.solver.problem import Callback, Progress
from cssvm.svm.base import plain_svm, rough_scores
from cssvm.svm.binary import SignClassifier, two_classes
from cssvm.svm.exact import CostSensitiveSVC
from cssvm.svm.low_rank import LowRankSVC
from cssvm.tuned.ensemble.compression import compress
from cssvm.tuned.ensemble.features import (
    by_gradient,
    by_importance,
    screen_features,
    total_variance,
)
from cssvm.tuned.ensemble.parts import PARTS
from cssvm.validation import checked_costs

# Averaging and compressing move the decision values by more than this.
TOL = 0.01
ROUGH_TOL = 0.05
MAX_VECTORS = 2500


class EnsembleSVC(SignClassifier, BaseEstimator):
    """A weighted sum of 2-norm SVMs on encoded rows. `TunedCostSVC` chooses the weights.

    Parameters
    ----------
    shares : dict
        The weight of each of the `PARTS` to fit.
    starts : sequence of int
        The first column of each feature.
    C : float, default=1.0
        A factor on every part's C.
    n_landmarks : int, optional
        If given, the parts are fitted by `LowRankSVC`.
    compressed : collection of str, default=("smooth", "learned")
        The parts that keep only 2,500 of their support vectors.
    tol, max_iter, n_jobs, random_state
        For each part.

    Attributes
    ----------
    parts_, scales_ : dict
        Each part's estimator, and the scales of the inputs that it reads.
    support_, support_vectors_ : ndarray
        The rows that any part holds.
    n_iter_, kkt_gap_, converged_
        The sum and the worst of the parts'.
    """

    kernel = "ensemble"
    norm = 2

    def __init__(  # noqa: PLR0913
        self,
        shares: Mapping[str, float],
        starts: Sequence[int],
        C: float = 1.0,
        *,
        n_landmarks: int | None = None,
        compressed: Collection[str] = ("smooth", "learned"),
        tol: float = TOL,
        max_iter: int = -1,
        n_jobs: int | None = -1,
        random_state: int = 0,
    ) -> None:
        self.shares = shares
        self.starts = starts
        self.C = C
        self.n_landmarks = n_landmarks
        self.compressed = compressed
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: NDArray,
        y: NDArray,
        sample_weight: NDArray | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """The callback only watches. It cannot stop the fit."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, positive = two_classes(y)
        weights = checked_costs(1.0 if sample_weight is None else sample_weight, len(X))
        self.parts_: dict[str, Any] = {}
        self.scales_: dict[str, NDArray] = {}
        with one_blas_thread():
            self._fit_inputs(X, positive, weights)
            Z = self.inputs_.of(X)
            for name in self.shares:
                if name == "additive":
                    continue
                scales = self._scales(name, Z, positive, weights)
                self.scales_[name] = scales
                self._fit_part(name, Z[:, : len(scales)] * scales, positive, weights, callback)
        fits = self.parts_.values()
        self.support_ = np.unique(np.concatenate([part.support_ for part in fits]))
        self.support_vectors_ = X[self.support_]
        self.n_iter_ = sum(part.n_iter_ for part in fits)
        self.kkt_gap_ = max(part.kkt_gap_ for part in fits)
        self.converged_ = all(part.converged_ for part in fits)
        return self

    def part_scores(self, X: NDArray) -> NDArray:
        """A column of decision values for each of the `shares`."""
        Z = self.inputs_.of(validate_data(self, X, dtype=np.float64, reset=False))

        def score(name: str) -> NDArray:
            svm = self.parts_[name]
            scales = self.scales_[name]
            rows = Z[:, : len(scales)] * scales
            # Compressed and low-rank fits have large weights that cancel.
            is_rough = self.tol >= ROUGH_TOL and not (self.n_landmarks or name in self.compressed)
            return rough_scores(svm, rows) if is_rough else svm.decision_function(rows)

        return np.column_stack([score(name) for name in self.shares])

    def decision_function(self, X: NDArray) -> NDArray:
        return self.part_scores(X) @ list(self.shares.values())

    def describe_parts(self) -> list[dict[str, Any]]:
        """Each part, for reports. `vectors` are those that it keeps of its `support_vectors`."""
        return [
            {
                "name": name,
                "finds": PARTS[name].finds,
                "share": self.shares[name],
                "kernel": svm.kernel,
                "C": svm.C,
                "gamma": None if name == "additive" else svm.gamma_,
                "vectors": len(svm.support_),
                "support_vectors": int(np.sum(getattr(svm, "n_support_", len(svm.support_)))),
            }
            for name, svm in self.parts_.items()
            if name in self.shares
        ]

    def plain(self) -> Ensemble:
        """Its numbers, in the form that scores."""
        parts = {name: _times(self._plain_part(name), share) for name, share in self.shares.items()}
        return Ensemble(self.inputs_, parts)

    def _fit_inputs(self, X: NDArray, positive: NDArray, weights: NDArray) -> None:
        """The additive part is always fitted, since the others build on its effects."""
        widths = np.diff(self.starts, append=X.shape[1])
        kept = screen_features(X, np.asarray(self.starts), positive, weights)
        # A feature whose columns are all zero was dropped, or never varied.
        has_values = np.logical_or.reduceat(X.any(axis=0), self.starts)
        if (kept & has_values).any():
            kept &= has_values
        columns = np.flatnonzero(np.repeat(kept, widths))
        # With few explicit features, Newton's method gives the exact solution sooner than SMO.
        additive = LowRankSVC(**self._settings("additive"))
        self.parts_["additive"] = additive.fit(X[:, columns], positive, weights)
        self.scales_["additive"] = np.ones(len(columns))
        self.inputs_ = PartInputs(columns, widths[kept].cumsum() - widths[kept], additive.effects_)

    def _scales(self, name: str, Z: NDArray, positive: NDArray, weights: NDArray) -> NDArray:
        if name == "narrow":
            return np.ones(len(self.inputs_.columns))
        on_columns, on_effects = by_importance(Z, self.inputs_)
        if name == "smooth":
            return on_columns
        scales = np.append(on_columns, on_effects)
        Z = Z * scales
        pilot = CostSensitiveSVC(**self._settings(name, total_variance(Z)))
        pilot.set_params(tol=ROUGH_TOL)
        return scales * by_gradient(Z, positive, weights, pilot, self.random_state)

    def _fit_part(
        self, name: str, Z: NDArray, positive: NDArray, weights: NDArray, callback: Callback | None
    ) -> None:
        done = len(self.parts_) - 1
        count = len(self.shares.keys() - {"additive"})

        def watch(progress: Progress) -> None:
            if callback:
                callback(progress._replace(fraction=(done + progress.fraction) / count))

        settings = self._settings(name, total_variance(Z))
        if self.n_landmarks:
            low_rank = LowRankSVC(
                **settings, n_landmarks=self.n_landmarks, random_state=self.random_state
            )
            self.parts_[name] = low_rank.fit(Z, positive, weights, watch)
            return
        self.parts_[name] = CostSensitiveSVC(**settings).fit(Z, positive, weights, watch)
        if name in self.compressed:
            compress(self.parts_[name], MAX_VECTORS, self.random_state)

    def _settings(self, name: str, variance: float = 1.0) -> dict[str, Any]:
        part = PARTS[name]
        gamma = part.gamma / variance ** expansion_of(part.kernel).variance_power
        shared = {"norm": 2, "tol": self.tol, "max_iter": self.max_iter, "n_jobs": self.n_jobs}
        return {"kernel": part.kernel, "C": self.C * part.C, "gamma": gamma, **shared}

    def _plain_part(self, name: str) -> Svm:
        if name != "additive":
            return plain_svm(self.parts_[name], self.scales_[name])
        # It is the sum of the effects, which the inputs already hold.
        inputs = self.inputs_
        on_effects = np.repeat([0.0, 1.0], [len(inputs.columns), len(inputs.starts)])
        intercept = float(self.parts_[name].intercept_[0] + inputs.effects.constant)
        return Svm("linear", 1.0, 1, 0.0, on_effects[None], np.ones(1), intercept)


def _times(svm: Svm, share: float) -> Svm:
    """The SVM whose scores are `share` times these."""
    lines = [
        Line(column, knots, [share * value for value in values])
        for column, knots, values in svm.lines
    ]
    return replace(
        svm,
        weights=share * svm.weights,
        intercept=share * svm.intercept,
        slopes=None if svm.slopes is None else share * svm.slopes,
        lines=lines,
    )
