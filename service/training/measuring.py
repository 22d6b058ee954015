"""How decisions and probabilities do on rows that the model never saw.

A figure that these rows leave undefined is None.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score

from cssvm import savings_score
from service.training.history import History
from service.training.reliability import reliability


def measure(
    approved: NDArray, probability_bad: NDArray, costs: NDArray, test: History
) -> dict[str, Any]:
    """`costs` are the four with which each row was decided."""
    constants = {
        "cost_approve_all": test.own_costs[~test.good].sum(),
        "cost_decline_all": test.own_costs[test.good].sum(),
        "bad_rate": np.mean(~test.good),
    }
    return {
        **decision_figures(approved, test),
        **probability_figures(probability_bad, test),
        **_defined(constants),
        "rows": len(test),
        "rows_with_profit": int(np.count_nonzero(~np.isnan(test.profits))),
        "reliability": reliability(approved, probability_bad, costs, test),
    }


def decision_figures(approved: NDArray, test: History) -> dict[str, Any]:
    wrong, bad, known = approved != test.good, ~test.good, ~np.isnan(test.profits)
    return _defined(
        {
            "savings": savings_score(test.good, approved, test.own_costs),
            "cost": test.own_costs[wrong].sum(),
            "realised_profit": test.profits[approved & known].sum() if known.any() else np.nan,
            "approval_rate": approved.mean(),
            "bad_approved": approved[bad].mean() if bad.any() else np.nan,
            "good_declined": wrong[test.good].mean() if test.good.any() else np.nan,
        }
    )


def probability_figures(probability_bad: NDArray, test: History) -> dict[str, Any]:
    bad, p = ~test.good, probability_bad
    return _defined(
        {
            "auc": roc_auc_score(bad, p) if bad.any() and test.good.any() else np.nan,
            "brier": np.mean((p - bad) ** 2),
            "log_loss": log_loss(bad, p, labels=[False, True]),
            "mean_probability_bad": p.mean(),
        }
    )


def _defined(figures: dict[str, Any]) -> dict[str, float | None]:
    return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}
