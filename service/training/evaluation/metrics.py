"""How decisions and probabilities do on rows that the model never saw.

A figure that these rows leave undefined is None.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score, roc_curve

from cssvm.limits import NEGATIVE, POSITIVE, REFER
from service.core.training_data import TrainingData
from service.models.metrics import DecisionFigures, HeldOutMetrics, ProbabilityFigures
from service.training.evaluation.actions import Actions
from service.training.evaluation.reliability import reliability


def measure(
    actions: Actions, probability_bad: NDArray, costs: NDArray, test: TrainingData
) -> HeldOutMetrics:
    """`costs` are the four with which each row was decided."""
    return {
        **decision_figures(actions, test),
        **probability_figures(probability_bad, test),
        "cost_approve_all": _if_finite(test.at_stake[~test.good].sum()),
        "cost_decline_all": _if_finite(test.at_stake[test.good].sum()),
        "bad_rate": _if_finite(test.mean(~test.good)),
        "rows": len(test),
        "rows_with_profit": int(np.count_nonzero(~np.isnan(test.profits))),
        "reliability": reliability(actions, probability_bad, costs, test),
    }


def decision_figures(actions: Actions, test: TrainingData) -> DecisionFigures:
    """Money counts referrals at their price, and the shares count automatic decisions only."""
    bad = ~test.good
    approved = actions.codes == POSITIVE
    declined = actions.codes == NEGATIVE
    cost = actions.mistake_costs(test).sum()
    all_gains = test.at_stake[test.good].sum()
    all_losses = test.at_stake[bad].sum()
    losses_approved = test.at_stake[approved & bad].sum()
    has_profit = ~np.isnan(test.profits)
    realised_profit = actions.profits(test)[has_profit].sum() if has_profit.any() else np.nan
    return {
        "savings": _if_finite(1 - _share(cost, min(all_gains, all_losses))),
        "cost": _if_finite(cost),
        "profit": _if_finite(all_gains - cost),
        "realised_profit": _if_finite(realised_profit),
        "approval_rate": _if_finite(test.mean(approved)),
        "referral_rate": _if_finite(test.mean(actions.codes == REFER)),
        "bad_approved": _if_finite(test.mean(approved, bad)),
        "good_declined": _if_finite(test.mean(declined, test.good)),
        "bad_rate_among_approved": _if_finite(test.mean(bad, approved)),
        "share_of_losses_approved": _if_finite(_share(losses_approved, all_losses)),
    }


def probability_figures(probability_bad: NDArray, test: TrainingData) -> ProbabilityFigures:
    bad = ~test.good
    auc = np.nan
    ks = np.nan
    if bad.any() and test.good.any():
        auc = roc_auc_score(bad, probability_bad, sample_weight=test.counts)
        of_good, of_bad, _ = roc_curve(bad, probability_bad, sample_weight=test.counts)
        ks = np.abs(of_bad - of_good).max()
    loss = log_loss(bad, probability_bad, labels=[False, True], sample_weight=test.counts)
    return {
        "auc": _if_finite(auc),
        "gini": _if_finite(2 * auc - 1),
        "ks": _if_finite(ks),
        "brier": _if_finite(test.mean((probability_bad - bad) ** 2)),
        "log_loss": _if_finite(loss),
        "mean_probability_bad": _if_finite(test.mean(probability_bad)),
    }


def _share(part: float, whole: float) -> float:
    return float(part) / float(whole) if whole > 0 else np.nan


def _if_finite(figure: float) -> float | None:
    return float(figure) if np.isfinite(figure) else None
