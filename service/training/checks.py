"""Whether a history can be learned from, and honestly."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score

from service.errors import InvalidInput
from service.training.history import History

MIN_ROWS_PER_CLASS = 10
# Real predictors of default stay far below this AUC.
GIVEAWAY_AUC = 0.98
SUSPECT_AUC = 0.9
MAX_BINS = 64


def check_trainable(history: History) -> None:
    paid = history.own_costs > 0
    good, bad = int(history.good.sum()), int((~history.good).sum())
    if min(good, bad) < MIN_ROWS_PER_CLASS:
        raise InvalidInput(
            f"Training needs at least {MIN_ROWS_PER_CLASS} good and {MIN_ROWS_PER_CLASS} bad "
            f"applications, but there are {good:,} good and {bad:,} bad. Import more with outcomes."
        )
    _check_costs_are_estimates(history)
    for outcome, members in (("good", history.good), ("bad", ~history.good)):
        if (count := (paid & members).sum()) < MIN_ROWS_PER_CLASS:
            raise InvalidInput(
                f"Only {count} {outcome} applications would cost anything to decide wrongly; "
                f"training needs at least {MIN_ROWS_PER_CLASS}. Check their costs."
            )


def leak_warnings(history: History) -> list[str]:
    features = [
        f"{name!r} alone predicts the outcome almost perfectly, which suggests a leak. "
        "Exclude it unless it is known when the applicant applies."
        for name in _leaking_features(history)
    ]
    costs = [
        f"The {name} alone predicts the outcome with an AUC of {auc:.2f}, which suggests a leak. "
        "If it is realised money, the savings are overstated; send it as `misclassification`."
        for name, auc in _cost_aucs(history).items()
        if auc >= SUSPECT_AUC
    ]
    return features + costs


def copied_share(history: History, test: NDArray) -> float:
    """The share of the test rows that have a twin among the others."""
    columns = (*history.columns.values(), history.good, history.own_costs)
    # As text, so that one missing number equals another.
    rows = np.array(
        [hash(repr(row)) for row in zip(*(each.tolist() for each in columns), strict=True)]
    )
    return float(np.isin(rows[test], rows[~test]).mean())


def _leaking_features(history: History) -> list[str]:
    columns = history.columns.items()
    return [name for name, values in columns if _solo_auc(values, history.good) >= GIVEAWAY_AUC]


def _check_costs_are_estimates(history: History) -> None:
    gains, losses = history.stakes().T
    blanked = {"gain": _is_blanked(gains, history.good), "loss": _is_blanked(losses, ~history.good)}
    telling = [name for name, auc in _cost_aucs(history).items() if auc >= GIVEAWAY_AUC]
    # Costs may just follow a telling feature. Both then get a warning in the version's record.
    if telling and _leaking_features(history):
        telling = []
    for name in blanked:
        if blanked[name] or name in telling:
            raise InvalidInput(
                f"The {name} gives the outcome away, so it cannot have been known when applying. "
                "Give estimates made at that time, or send realised money as `misclassification` "
                "(in a file, the column misclassification_cost)."
            )


def _is_blanked(amounts: NDArray, came_true: NDArray) -> bool:
    """Whether an amount is zero far more often, and not by chance, where it did not come true."""
    groups = amounts[~came_true & ~np.isnan(amounts)], amounts[came_true]
    if not len(groups[0]) or np.mean(groups[0] == 0) - np.mean(groups[1] == 0) < 0.4:
        return False
    return fisher_exact([np.bincount(group == 0, minlength=2) for group in groups]).pvalue < 1e-4


def _cost_aucs(history: History) -> dict[str, float]:
    good, (gains, losses) = history.good[history.quoted], history.stakes()[history.quoted].T
    if min(good.sum(), (~good).sum()) < MIN_ROWS_PER_CLASS:
        return {}
    return {"gain": _ranking_auc(gains, good), "loss": _ranking_auc(losses, good)}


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
        shares = np.linspace(0, 1, min(MAX_BINS, len(values) // 5))
        bins = np.searchsorted(np.quantile(filled, shares, method="nearest"), filled)
        ranking = _ranking_auc(filled, good)
    first_half = np.random.default_rng(0).random(len(good)) < 0.5
    rates = np.empty(len(good))
    for half in (first_half, ~first_half):
        totals, goods = (np.bincount(bins[~half], w, bins.max() + 1) for w in (None, good[~half]))
        rates[half] = ((goods + good.mean()) / (totals + 1))[bins[half]]
    return max(ranking, roc_auc_score(good, rates))
