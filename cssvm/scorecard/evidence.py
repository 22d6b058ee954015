"""Which way a feature points when it is looked at alone."""

import numpy as np
from numpy.typing import NDArray

# In standard errors.
CLEAR_EVIDENCE = 1.5


def rank_evidence(values: NDArray, positive: NDArray, counts: NDArray) -> float:
    """The rank correlation with the positive class, in standard errors. NaN is left out."""
    known = ~np.isnan(values) & (counts > 0)
    if not known.any():
        return 0.0
    places, weights = np.unique(values[known], return_inverse=True)[1], counts[known]
    masses = np.bincount(places, weights)
    ranks = (masses.cumsum() - masses / 2)[places] / masses.sum() - 0.5
    residuals = weights * (positive[known] - np.average(positive[known], weights=weights))
    error = np.sqrt(np.average(ranks**2, weights=weights) * (residuals @ residuals))
    return float(ranks @ residuals / error) if error > 1e-9 else 0.0
