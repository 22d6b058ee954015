"""How a model does on rows that it never saw."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss, roc_auc_score

from cssvm import savings_score
from service.models.scoring import Assessment, Rule, Scorer
from service.training.history import History


def wrong_decisions(assessment: Assessment, history: History, rule: Rule) -> NDArray:
    """Rows are decided as /predict would have: never with a cost that came from the outcome."""
    costs = np.where(np.isnan(history.costs), assessment.estimated_costs, history.costs)
    return assessment.approves(rule, costs) != history.good


def measure(scorer: Scorer, test: History, rule: Rule) -> dict[str, Any]:
    """A figure that these rows leave undefined is None."""
    assessment = scorer.assess(scorer.encoder.encode(test.columns))
    wrong, bad, p = wrong_decisions(assessment, test, rule), ~test.good, assessment.probability_bad
    approved = test.good != wrong
    figures = {
        "savings": savings_score(test.good, approved, test.own_costs),
        "cost": test.own_costs[wrong].sum(),
        "cost_approve_all": test.own_costs[bad].sum(),
        "cost_decline_all": test.own_costs[test.good].sum(),
        "auc": roc_auc_score(bad, p) if bad.any() and test.good.any() else np.nan,
        "brier": np.mean((p - bad) ** 2),
        "log_loss": log_loss(bad, p, labels=[False, True]),
        "bad_rate": bad.mean(),
        "mean_probability_bad": p.mean(),
        "approval_rate": approved.mean(),
        "bad_approved": approved[bad].mean() if bad.any() else np.nan,
        "good_declined": wrong[test.good].mean() if test.good.any() else np.nan,
    }
    defined = {name: None if np.isnan(value) else float(value) for name, value in figures.items()}
    return {**defined, "rows": len(test)}
