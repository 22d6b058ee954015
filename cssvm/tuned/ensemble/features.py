"""Which features the ensemble reads, and how each part scales them."""

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from cssvm.scoring import PartInputs
from cssvm.scoring.expansions import Laplace
from cssvm.svm.exact import CostSensitiveSVC

MIN_FEATURES = 5
# The floor of an effect's spread, as a share of the mean. A feature may matter only beside another.
MIN_SPREAD = 0.1
PILOT_ROWS = 4000
GRADIENT_ROWS = 500


def screen_features(X: NDArray, starts: NDArray, positive: NDArray, weights: NDArray) -> NDArray:
    """A mask of the features that are unlikely to be noise. Their chi-square alone is at least

        2 ln(features ** 2 / (2 rows))

    That is below zero, and keeps all, for up to 60 features on 2,000 rows or 200 on 20,000.
    """
    threshold = 2 * np.log(len(starts) ** 2 / (2 * np.count_nonzero(weights)))
    if threshold <= 0 or len(starts) <= MIN_FEATURES:
        return np.ones(len(starts), bool)
    residuals = weights * (positive - np.average(positive, weights=weights))

    def evidence(columns: NDArray) -> NDArray:
        centred = columns - np.average(columns, axis=0, weights=weights)
        variances = np.mean(residuals**2) * np.einsum("ij,ij->j", centred, centred)
        return (residuals @ centred) ** 2 / np.maximum(variances, 1e-12)

    # The distance from the middle rank finds a risk that is high at both ends.
    by_column = np.maximum(evidence(X), evidence(np.abs(X)))
    # A correction for multiple comparisons, as a feature counts by the best of its columns.
    correction = np.log(np.diff(starts, append=X.shape[1]))
    strengths = np.maximum.reduceat(by_column, starts) - correction
    return strengths >= min(threshold, np.sort(strengths)[-MIN_FEATURES])


def total_variance(X: NDArray) -> float:
    variance = float(X.var(axis=0).sum())
    return variance if variance > 1e-20 else 1.0


def by_importance(Z: NDArray, inputs: PartInputs) -> tuple[NDArray, NDArray]:
    """Scales for the columns, and for the effects, of the inputs Z.

    A feature's extent follows the root of its effect's spread: half-way from even to in proportion.
    Both sets keep the columns' total variance.
    """
    X, effects = np.hsplit(Z, [len(inputs.columns)])
    spreads = effects.std(axis=0)
    roots = np.sqrt(np.maximum(spreads, max(MIN_SPREAD * spreads.mean(), 1e-9)))
    on_columns = np.repeat(roots, np.diff(inputs.starts, append=X.shape[1]))
    variance = total_variance(X)
    return (
        on_columns * np.sqrt(variance / total_variance(X * on_columns)),
        np.sqrt(variance / total_variance(effects / roots)) / roots,
    )


def by_gradient(
    Z: NDArray, positive: NDArray, weights: NDArray, pilot: CostSensitiveSVC, seed: int
) -> NDArray:
    """Scales that follow the root of the typical slope, along each column, of a fit to some rows.

    This is one damped round of a recursive feature machine (Radhakrishnan and others, Science
    2024). Unlike an additive fit, it finds features that matter only together.
    """
    order = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    one_of_each = [order[positive[order] == label][0] for label in (False, True)]
    rows = np.union1d(order[:PILOT_ROWS], one_of_each)
    fitted = clone(pilot).fit(Z[rows], positive[rows], weights[rows])
    at = Z[order[:GRADIENT_ROWS]]
    vectors = fitted.support_vectors_
    beta = fitted.dual_coef_[0]
    values = Laplace(fitted.gamma_, 1, 0, vectors, beta).kernel_values(at)
    distances = -np.log(np.maximum(values, 1e-300))
    factors = beta * values / np.where(distances > 0, distances, np.inf)
    gradients = factors @ vectors - factors.sum(axis=1, keepdims=True) * at
    slopes = np.sqrt(np.square(gradients).mean(axis=0))
    return np.sqrt(slopes / slopes.max()) if slopes.max() > 1e-12 else np.ones(len(slopes))
