"""Whether a history can be learned from, and honestly."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from cssvm import reduce_costs
from service.errors import InvalidInput
from service.training.history import History

FEWEST_OF_A_CLASS = 10
# Real predictors of default stay far below this AUC.
GIVEAWAY_AUC = 0.98
MOST_BINS = 64


def check_trainable(history: History) -> None:
    paid = history.own_costs > 0
    good, bad = int(history.good.sum()), int((~history.good).sum())
    if min(good, bad) < FEWEST_OF_A_CLASS:
        raise InvalidInput(
            f"Training needs at least {FEWEST_OF_A_CLASS} good and {FEWEST_OF_A_CLASS} bad "
            f"applications, but there are {good:,} good and {bad:,} bad. Import more with outcomes."
        )
    _check_costs_are_estimates(history)
    for outcome, members in (("good", history.good), ("bad", ~history.good)):
        if (count := (paid & members).sum()) < FEWEST_OF_A_CLASS:
            raise InvalidInput(
                f"Only {count} {outcome} applications would cost anything to decide wrongly; "
                f"training needs at least {FEWEST_OF_A_CLASS}. Check their costs."
            )


def leaking_features(history: History) -> list[str]:
    """Features that alone predict the outcome almost perfectly."""
    return [
        name
        for name, values in history.columns.items()
        if _solo_auc(values, history.good) >= GIVEAWAY_AUC
    ]


def _check_costs_are_estimates(history: History) -> None:
    known = ~np.isnan(history.costs[:, 0])
    good = history.good[known]
    if min(good.sum(), (~good).sum()) < FEWEST_OF_A_CLASS:
        return
    for name, amounts in zip(("gain", "loss"), reduce_costs(history.costs[known]).T, strict=True):
        zero_shares = sorted((amounts[members] == 0).mean() for members in (good, ~good))
        blanked = zero_shares[1] >= 0.95 and zero_shares[0] <= 0.5
        # Costs that merely follow a telling feature reveal nothing of their own.
        if blanked or (
            _ranking_auc(amounts, good) >= GIVEAWAY_AUC and not leaking_features(history)
        ):
            raise InvalidInput(
                f"The {name} gives the outcome away, so it cannot have been known when applying. "
                "Give estimates made at that time, or send realised money as `misclassification` "
                "(in a file, the column misclassification_cost)."
            )


def _ranking_auc(values: NDArray, good: NDArray) -> float:
    auc = roc_auc_score(good, values)
    return max(auc, 1 - auc)


def _solo_auc(values: NDArray, good: NDArray) -> float:
    """How well the good rate of a row's level or bin, in the other half of the rows, ranks it."""
    ranking = 0.5
    if values.dtype == object:
        places: dict[object, int] = {}
        bins = np.array([places.setdefault(value, len(places)) for value in values])
    else:
        filled = np.nan_to_num(values, nan=-np.finfo(float).max)
        shares = np.linspace(0, 1, min(MOST_BINS, len(values) // 5))
        bins = np.searchsorted(np.quantile(filled, shares, method="nearest"), filled)
        ranking = _ranking_auc(filled, good)
    first_half = np.random.default_rng(0).random(len(good)) < 0.5
    rates = np.empty(len(good))
    for half in (first_half, ~first_half):
        totals, goods = (np.bincount(bins[~half], w, bins.max() + 1) for w in (None, good[~half]))
        rates[half] = ((goods + good.mean()) / (totals + 1))[bins[half]]
    return max(ranking, roc_auc_score(good, rates))
