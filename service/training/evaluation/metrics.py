"""How decisions and probabilities do on rows that the model never saw.

A figure that these rows leave undefined is None.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score, roc_curve

from cssvm.limits import NEGATIVE, POSITIVE, REFER
from service.core.training_data import TrainingData
from service.training.evaluation.actions import Actions
from service.training.evaluation.reliability import reliability


def measure(
    actions: Actions, probability_bad: NDArray, costs: NDArray, test: TrainingData
) -> dict[str, Any]:
    """`costs` are the four with which each row was decided."""
    constants = {
        "cost_approve_all": test.at_stake[~test.good].sum(),
        "cost_decline_all": test.at_stake[test.good].sum(),
        "bad_rate": test.mean(~test.good),
    }
    return {
        **decision_figures(actions, test),
        **probability_figures(probability_bad, test),
        **_defined(constants),
        "rows": len(test),
        "rows_with_profit": int(np.count_nonzero(~np.isnan(test.profits))),
        "reliability": reliability(actions, probability_bad, costs, test),
    }


def decision_figures(actions: Actions, test: TrainingData) -> dict[str, Any]:
    """Money counts referrals at their price, and the shares count automatic decisions only."""
    good, bad, own, known = test.good, ~test.good, test.at_stake, ~np.isnan(test.profits)
    approved, declined = actions.codes == POSITIVE, actions.codes == NEGATIVE
    cost = actions.mistake_costs(test).sum()
    return _defined(
        {
            "savings": 1 - _share(cost, min(own[good].sum(), own[bad].sum())),
            "cost": cost,
            "profit": own[good].sum() - cost,
            "realised_profit": actions.profits(test)[known].sum() if known.any() else np.nan,
            "approval_rate": test.mean(approved),
            "referral_rate": test.mean(actions.codes == REFER),
            "bad_approved": test.mean(approved, bad),
            "good_declined": test.mean(declined, good),
            "bad_rate_among_approved": test.mean(bad, approved),
            "share_of_losses_approved": _share(own[approved & bad].sum(), own[bad].sum()),
        }
    )


def probability_figures(probability_bad: NDArray, test: TrainingData) -> dict[str, Any]:
    bad, p, counts = ~test.good, probability_bad, test.counts
    auc, ks = np.nan, np.nan
    if bad.any() and test.good.any():
        auc = roc_auc_score(bad, p, sample_weight=counts)
        of_good, of_bad, _ = roc_curve(bad, p, sample_weight=counts)
        ks = np.abs(of_bad - of_good).max()
    return _defined(
        {
            "auc": auc,
            "gini": 2 * auc - 1,
            "ks": ks,
            "brier": test.mean((p - bad) ** 2),
            "log_loss": log_loss(bad, p, labels=[False, True], sample_weight=counts),
            "mean_probability_bad": test.mean(p),
        }
    )


def _share(part: float, whole: float) -> float:
    return float(part) / float(whole) if whole > 0 else np.nan


def _defined(figures: dict[str, Any]) -> dict[str, float | None]:
    return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}
