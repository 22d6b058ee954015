"""Finding features and costs that give the outcome away, and test rows that repeat others."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData

# Real predictors of default stay far below this AUC.
GIVEAWAY_AUC = 0.98
SUSPECT_AUC = 0.9
MAX_BINS = 64
# With fewer rows of a class, a high AUC may be chance.
MIN_ROWS_PER_CLASS = 10
# A partial leak marks this share of the bad loans, and a share of the good that is so much smaller.
MIN_MARKED = 0.15
MARKED_RATIO = 200
# The chance that so many marked rows would all be bad by luck.
MAX_LUCK = 1e-9


def leaks(data: TrainingData) -> list[Notice]:
    leaking = leaking_features(data)
    found = [notice("leak.feature", name) for name in leaking]
    for name, values in data.columns.items():
        share = _share_marked_as_bad(values, data.good)
        if name not in leaking and share >= MIN_MARKED:
            found.append(notice("leak.partial", name, share=share))
    return found + cost_leaks(data)


def cost_leaks(data: TrainingData) -> list[Notice]:
    """Before or after the policy's adjustment."""
    aucs = cost_aucs(data)
    if data.overlay.adjust:
        adjusted = cost_aucs(replace(data, costs=data.adjusted_costs()))
        aucs = {name: max(auc, aucs.get(name, 0)) for name, auc in adjusted.items()}
    return [notice("leak.cost", name, auc=auc) for name, auc in aucs.items() if auc >= SUSPECT_AUC]


def copied_share(data: TrainingData, test: NDArray) -> float:
    """The share of the test rows that equal one of the other rows."""
    columns = (*data.columns.values(), data.good, data.own_costs)
    # As text, so that one missing number equals another.
    rows = zip(*(column.tolist() for column in columns), strict=True)
    hashes = np.array([hash(repr(row)) for row in rows])
    return float(np.isin(hashes[test], hashes[~test]).mean())


def leaking_features(data: TrainingData) -> list[str]:
    columns = data.columns.items()
    return [name for name, values in columns if _solo_auc(values, data.good) >= GIVEAWAY_AUC]


def cost_aucs(data: TrainingData) -> dict[str, float]:
    good = data.good[data.quoted]
    gains, losses = reduce_costs(data.costs[data.quoted]).T
    if min(good.sum(), (~good).sum()) < MIN_ROWS_PER_CLASS:
        return {}
    return {"gain": _ranking_auc(gains, good), "loss": _ranking_auc(losses, good)}


def auc_of(values: NDArray, good: NDArray) -> float:
    """The rank-sum formula. The API process runs this, and must not load scikit-learn."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - (counts - 1) / 2)[places]
    return float((ranks[good].mean() - (good.sum() + 1) / 2) / (~good).sum())


def _ranking_auc(values: NDArray, good: NDArray) -> float:
    """The AUC in whichever direction is the higher."""
    auc = auc_of(values, good)
    return max(auc, 1 - auc)


def level_numbers(levels: NDArray) -> NDArray:
    """Number a category's levels from 0, in the order in which they first occur."""
    places: dict[object, int] = {}
    return np.array([places.setdefault(level, len(places)) for level in levels])


def _share_marked_as_bad(values: NDArray, good: NDArray) -> float:
    """The largest share of bad loans that one level, a tail or being missing all but sets apart."""
    if values.dtype == object:
        bins = level_numbers(values)
    else:
        distinct, bins = np.unique(values, return_inverse=True)
    marked = np.array([np.bincount(bins, members) for members in (~good, good)])
    if values.dtype != object:
        present = marked[:, ~np.isnan(distinct)]
        marked = np.hstack([marked, present.cumsum(axis=1), present[:, ::-1].cumsum(axis=1)])
    of_bad, of_good = marked / [[(~good).sum()], [good.sum()]]
    log_luck = marked[0] * np.log(np.mean(~good))
    is_apart = (of_bad >= MARKED_RATIO * of_good) & (log_luck < np.log(MAX_LUCK))
    return float(of_bad[is_apart].max(initial=0))


def _solo_auc(values: NDArray, good: NDArray) -> float:
    """The AUC of one feature alone, by its order or by the good rate of each level or bin.

    A row's rate comes from the other half of the rows, or a column of ids would look perfect.
    """
    ranking = 0.5
    if values.dtype == object:
        bins = level_numbers(values)
    else:
        filled = np.nan_to_num(values, nan=-np.finfo(float).max)
        shares = np.linspace(0, 1, min(MAX_BINS, len(values) // 5))
        bins = np.searchsorted(np.quantile(filled, shares, method="nearest"), filled)
        ranking = _ranking_auc(filled, good)
    first_half = np.random.default_rng(0).random(len(good)) < 0.5
    rates = np.empty(len(good))
    for half in (first_half, ~first_half):
        totals = np.bincount(bins[~half], minlength=bins.max() + 1)
        goods = np.bincount(bins[~half], good[~half], minlength=bins.max() + 1)
        rates[half] = ((goods + good.mean()) / (totals + 1))[bins[half]]
    return max(ranking, auc_of(rates, good))
