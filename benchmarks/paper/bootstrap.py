"""Paired bootstrap intervals for differences in savings.

They leave out the chance in training, and are not corrected for the number of comparisons.
"""

import numpy as np
from numpy.typing import NDArray

DRAWS = 2000


def savings_draws(
    good: NDArray, approved: NDArray, costs: NDArray, rng: np.random.Generator
) -> NDArray:
    """The savings of each column of `approved`, with a row for each redraw of the loans."""
    mistakes = np.column_stack([good, ~good, approved != good[:, None]])
    losses = mistakes * costs[:, None]
    rows = len(good)
    totals = np.array(
        [np.bincount(rng.integers(rows, size=rows), minlength=rows) @ losses for _ in range(DRAWS)]
    )
    # The first two columns are the losses of declining everyone and of approving everyone.
    return 1 - totals[:, 2:] / totals[:, :2].min(axis=1, keepdims=True)


def difference(savings: NDArray, draws: NDArray, column: int) -> str:
    """How far a column is above the first, with a 95% percentile interval."""
    low, high = np.percentile(draws[:, column] - draws[:, 0], [2.5, 97.5])
    return f"{savings[column] - savings[0]:+.3f} ({low:+.3f} to {high:+.3f})"
