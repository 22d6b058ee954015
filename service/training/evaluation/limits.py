"""How the limits and referrals did on the test rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import REFER, Cases
from cssvm.tuned import FittedRule
from service.core.notices import Notice, notice
from service.core.policy import Limits, Policy
from service.core.training_data import TrainingData
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import CONFIDENCE
from service.training.evaluation.metrics import decision_figures

# A threshold placed by fewer errors than this may be out by half.
MIN_ERRORS = 5
MAX_REFERRED = MAX_CAUGHT = 0.5
MAX_UNKNOWN = 0.25


def limit_figures(
    limits: Limits, fitted: FittedRule, cases: Cases, test: TrainingData
) -> dict[str, Any]:
    """The rates reached on the test rows, and what the limits cost there."""
    rule, band = fitted.rule, fitted.cutoff
    actions, unlimited = Actions.of(rule, cases), Actions.of(rule.without_limits(), cases)
    extra = actions.mistake_costs(test) - unlimited.mistake_costs(test)
    wrong = (actions.codes != REFER) & (actions.codes != test.good)
    counted = {
        "bad_approved": ~test.good,
        "good_declined": test.good,
        "error_among_decided": actions.codes != REFER,
    }
    cutoff = band and Actions(band.decide(cases.probability), actions.referral)
    return {
        "reached": {
            name: _reached(limit, wrong, counted[name], test)
            for name, limit in limits.given().items()
        },
        "confidence": limits.confidence,
        "guarantee_rows": fitted.guarantee_rows,
        "overridden": test.mean(actions.codes != unlimited.codes),
        "cost_of_limits": float(extra.sum()),
        "standard_error": float(extra.std() * np.sqrt(len(extra))),
        "with_limits": decision_figures(actions, test),
        "without_limits": decision_figures(unlimited, test),
        "probability_cutoff": cutoff and decision_figures(cutoff, test),
    }


def policy_warnings(
    policy: Policy, metrics: dict[str, Any], fitted_to: TrainingData
) -> list[Notice]:
    warnings = _limit_warnings(policy.limits, metrics, fitted_to) if policy.limits else []
    for rule, figures in zip(policy.rules or (), metrics.get("rules", ()), strict=False):
        caught = figures["caught"] / metrics["rows"]
        if caught > MAX_CAUGHT:
            warnings.append(notice("rule_catches_most", rule.name, share=caught))
        unknown = figures["unknown"] / metrics["rows"]
        if unknown > MAX_UNKNOWN:
            then = rule.if_unknown or "refer"
            warnings.append(notice("rule_often_unknown", rule.name, share=unknown, if_unknown=then))
    if metrics.get("referral_rate", 0) > MAX_REFERRED:
        warnings.append(notice("many_referred", share=metrics["referral_rate"]))
    if policy.referral and not metrics["referral_rate"]:
        warnings.append(notice("none_referred", **dict(policy.referral)))
    return warnings


def _limit_warnings(
    limits: Limits, metrics: dict[str, Any], fitted_to: TrainingData
) -> list[Notice]:
    warnings = []
    for name, reached in metrics["limits"]["reached"].items():
        low, high = reached["interval"]
        if low > reached["limit"]:
            rates = {"limit": reached["limit"], "rate": reached["rate"], "low": low, "high": high}
            warnings.append(notice("limit_missed", name, **rates))
    bad, good = np.bincount(fitted_to.good, minlength=2).tolist()
    counted = {"bad_approved": bad, "good_declined": good, "error_among_decided": bad + good}
    warnings += [
        notice("limit_too_tight", name, errors=MIN_ERRORS, rows=counted[name])
        for name, limit in limits.given().items()
        if limit * counted[name] < MIN_ERRORS and not limits.confidence
    ]
    if not metrics["approval_rate"]:
        warnings.append(notice("none_approved"))
    return warnings


def _reached(limit: float, wrong: NDArray, counted: NDArray, test: TrainingData) -> dict[str, Any]:
    rate = test.rate(wrong, counted)
    return {
        "limit": limit,
        "rate": test.mean(wrong, counted) if rate.among else None,
        "interval": list(rate.interval(CONFIDENCE)),
        "errors": rate.errors,
        "among": rate.among,
    }
