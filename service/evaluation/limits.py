"""How the limits and referrals did on the test rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import REFER, Cases
from cssvm.tuned import FittedRule
from service.domain.policy import Limits, Policy
from service.domain.training_data import TrainingData
from service.evaluation.actions import Actions
from service.evaluation.intervals import CONFIDENCE
from service.evaluation.metrics import decision_figures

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


def policy_warnings(policy: Policy, metrics: dict[str, Any], fitted_to: TrainingData) -> list[str]:
    warnings = _limit_warnings(policy.limits, metrics, fitted_to) if policy.limits else []
    warnings += [
        f"The rule {each['name']!r} caught {each['caught'] / metrics['rows']:.0%} of the test rows."
        for each in metrics.get("rules", ())
        if each["caught"] > MAX_CAUGHT * metrics["rows"]
    ]
    warnings += [
        f"The rule {each['name']!r} could not be applied to "
        f"{each['unknown'] / metrics['rows']:.0%} "
        "of the test rows, as for a missing value or a division by zero. It lets those pass."
        for each in metrics.get("rules", ())
        if each["unknown"] > MAX_UNKNOWN * metrics["rows"]
    ]
    if metrics.get("referral_rate", 0) > MAX_REFERRED:
        warnings.append(f"{metrics['referral_rate']:.0%} of the test rows were referred.")
    if policy.referral and not metrics["referral_rate"]:
        warnings.append(
            f"At a fee of {policy.referral.fee:g} and an accuracy of {policy.referral.accuracy:g}, "
            "referring was the cheapest action for none of the test rows."
        )
    return warnings


def _limit_warnings(limits: Limits, metrics: dict[str, Any], fitted_to: TrainingData) -> list[str]:
    warnings = [
        f"The limit on {name} did not hold on the test rows: it is {each['limit']:.1%}, and they "
        f"gave {each['rate']:.1%} ({CONFIDENCE:.0%} interval {each['interval'][0]:.1%} to "
        f"{each['interval'][1]:.1%})."
        for name, each in metrics["limits"]["reached"].items()
        if each["interval"][0] > each["limit"]
    ]
    bad, good = np.bincount(fitted_to.good, minlength=2).tolist()
    counted = {"bad_approved": bad, "good_declined": good, "error_among_decided": bad + good}
    warnings += [
        f"The limit on {name} allows fewer than {MIN_ERRORS} errors in {counted[name]:,} "
        "applications, too few to place it well. New applicants may exceed it by far."
        for name, limit in limits.given().items()
        if limit * counted[name] < MIN_ERRORS and not limits.confidence
    ]
    if not metrics["approval_rate"]:
        warnings.append("None of the test rows was approved.")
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
