"""Leaving out the features that are most likely noise, where there are many for the rows."""

import numpy as np
from numpy.typing import NDArray

MIN_FEATURES = 5


def telling_features(X: NDArray, starts: NDArray, positive: NDArray, weights: NDArray) -> NDArray:
    """A mask of the features whose own evidence, in squared standard errors, is at least

        2 ln(features ** 2 / (2 rows))

    That is below zero, and keeps all, for up to 60 features on 2,000 rows or 200 on 20,000.
    """
    bar = 2 * np.log(len(starts) ** 2 / (2 * np.count_nonzero(weights)))
    if bar <= 0 or len(starts) <= MIN_FEATURES:
        return np.ones(len(starts), bool)
    residuals = weights * (positive - np.average(positive, weights=weights))

    def evidence(columns: NDArray) -> NDArray:
        centred = columns - np.average(columns, axis=0, weights=weights)
        variances = np.mean(residuals**2) * np.einsum("ij,ij->j", centred, centred)
        return (residuals @ centred) ** 2 / np.maximum(variances, 1e-12)

    # The distance from the middle rank finds a risk that is high at both ends.
    by_column = np.maximum(evidence(X), evidence(np.abs(X)))
    # The best of many levels is partly the luckiest.
    luck = np.log(np.diff(starts, append=X.shape[1]))
    strengths = np.maximum.reduceat(by_column, starts) - luck
    return strengths >= min(bar, np.sort(strengths)[-MIN_FEATURES])
