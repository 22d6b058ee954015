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
    for amounts in stakes.T:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(amounts)))[:MAX_ROWS]
        basis = with_hinges(X[rows], columns, knots)
        logs = np.log(amounts[rows])
        counts = table.counts[rows] / table.counts[rows].mean()
        slopes, intercept = ridge(basis, logs, counts)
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


def ridge(X: NDArray, y: NDArray, weights: NDArray) -> tuple[NDArray, float]:
    """The slopes and intercept at the penalty with the least leave-one-out error.

    `RidgeCV` gives the same, but takes four times as long.
    """
    shares = weights / weights.sum()
    roots = np.sqrt(weights)
    centre = shares @ X
    mean = shares @ y
    X = (X - centre) * roots[:, None]
    y = (y - mean) * roots
    spreads, axes = np.linalg.eigh(X.T @ X)
    rotated = X @ axes
    inverses = 1 / (np.maximum(spreads, 0)[:, None] + PENALTIES)
    # A column for each penalty.
    slopes = (y @ rotated)[:, None] * inverses
    leverages = np.square(rotated) @ inverses + shares[:, None]
    errors = (y[:, None] - rotated @ slopes) / np.maximum(1 - leverages, 1e-12)
    best = axes @ slopes[:, np.square(errors).sum(axis=0).argmin()]
    return best, float(mean - centre @ best)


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
