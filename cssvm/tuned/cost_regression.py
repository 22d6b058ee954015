"""Fitting the `CostModel` by ridge regression on the logarithms of the costs."""

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.cost_model import CostModel, with_hinges
from cssvm.scoring.encoder import RANK_SCALE
from cssvm.tuned.table import LabelledTable

# Denser towards the top, where a few large stakes hold much of the money.
KNOT_RANKS = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99])
MAX_BENT_COLUMNS = 20
MAX_ROWS = 10_000
# Smaller costs, zero among them, count as this share of the typical one.
FLOOR_SHARE = 0.01
PENALTIES = np.logspace(-2, 4, 7)


def fit_cost_model(X: NDArray, rank_columns: list[int], table: LabelledTable) -> CostModel:
    """Regress each of the two stakes on X, over the rows where that stake is known.

    Extreme stakes are left out, since one such row would raise every estimate.
    """
    stakes = np.where(table.extreme_stakes(), np.nan, table.stakes())
    quoted = ~np.isnan(stakes).any(axis=1)
    declining = _fit_decline_costs(stakes[quoted], table.costs[quoted, 2:])

    floors = np.array([FLOOR_SHARE * np.median(amounts[amounts > 0]) for amounts in stakes.T])
    stakes = np.maximum(stakes, floors)
    columns = _most_related(X, rank_columns, np.log(stakes))
    knots = (RANK_SCALE * (KNOT_RANKS - 0.5)).tolist()
    coefficients = []
    intercepts = []
    is_known = ~np.isnan(stakes.T)
    for place, amounts in enumerate(stakes.T):
        # Most tables give both stakes on the same rows, and they then share the slow part.
        if place == 0 or (is_known[place] != is_known[0]).any():
            rows = np.random.default_rng(0).permutation(np.flatnonzero(is_known[place]))[:MAX_ROWS]
            basis = with_hinges(X[rows], columns, knots)
            counts = table.counts[rows] / table.counts[rows].mean()
            regression = Ridge(basis, counts)
        slopes, intercept = regression.fit(np.log(amounts[rows]))
        # A smearing correction: the exponential of a mean logarithm is below the mean.
        shortfall = counts @ amounts[rows] / (counts @ np.exp(basis @ slopes + intercept))
        coefficients.append(slopes)
        intercepts.append(intercept + np.log(shortfall))
    lowest = np.nanmin(stakes, axis=0)
    highest = np.nanmax(stakes, axis=0)
    return CostModel(
        columns,
        knots,
        np.column_stack(coefficients),
        np.array(intercepts),
        lowest,
        highest,
        declining,
    )


class Ridge:
    """Ridge regressions on the same weighted rows.

    `RidgeCV` gives the same, but takes four times as long.
    """

    def __init__(self, X: NDArray, weights: NDArray) -> None:
        self._shares = weights / weights.sum()
        self._roots = np.sqrt(weights)
        self._centre = self._shares @ X
        X = X - self._centre
        X *= self._roots[:, None]
        spreads, self._axes = np.linalg.eigh(X.T @ X)
        self._rotated = X @ self._axes
        # These two have a column for each penalty.
        self._inverses = 1 / (np.maximum(spreads, 0)[:, None] + PENALTIES)
        self._leverages = np.square(self._rotated, out=X) @ self._inverses + self._shares[:, None]

    def fit(self, y: NDArray) -> tuple[NDArray, float]:
        """The slopes and intercept at the penalty with the least leave-one-out error."""
        mean = self._shares @ y
        y = (y - mean) * self._roots
        slopes = (y @ self._rotated)[:, None] * self._inverses
        errors = (y[:, None] - self._rotated @ slopes) / np.maximum(1 - self._leverages, 1e-12)
        best = self._axes @ slopes[:, np.square(errors).sum(axis=0).argmin()]
        return best, float(mean - self._centre @ best)


def _most_related(X: NDArray, columns: list[int], logs: NDArray) -> list[int]:
    """The `columns` that covary most with the log stakes. Only these get hinges."""
    centred = np.nan_to_num(logs - np.nanmean(logs, axis=0))
    strength = np.abs(centred.T @ X[:, columns]).sum(axis=0)
    return sorted(columns[i] for i in np.argsort(-strength, kind="stable")[:MAX_BENT_COLUMNS])


def _fit_decline_costs(stakes: NDArray, decline_costs: NDArray) -> NDArray:
    """Least-squares coefficients of the two costs of declining, on the stakes and a constant."""
    if not decline_costs.any():
        return np.zeros((3, 2))
    unit = stakes.mean() or 1.0
    design = np.column_stack([stakes, np.full(len(stakes), unit)])
    return np.linalg.lstsq(design, decline_costs, rcond=1e-9)[0] * [[1], [1], [unit]]
