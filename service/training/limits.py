"""What a version's record says about its limits."""

from dataclasses import asdict
from typing import Any

import numpy as np

from cssvm import TunedCostSVC
from cssvm.limits import Cases, DecisionRule, Rate, Referral, error_rates
from service.models.artefacts import CostKind
from service.training.actions import Actions
from service.training.comparison import CONFIDENCE
from service.training.history import History
from service.training.measuring import decision_figures
from service.training.schemas import LIMIT_NAMES, Limits, Policy

# A threshold placed by fewer errors than this may be out by half.
MIN_ERRORS = 5
MAX_REFERRED = 0.5

PROMISES = {
    True: (
        "The limits hold together with the stated confidence, which is over the draw of the rows "
        "set aside to test them. They bound long-run shares, not those of every batch."
    ),
    False: (
        "The limits were met on the training data and are not guaranteed: one that changes "
        "decisions is as likely to be a little above as below on new applicants."
    ),
}
LIKE_APPLICANTS = (
    "The applications in the data and new ones are independent of each other, and alike. The data "
    "holds granted loans only. Duplicates and drift void this."
)
LIKE_COSTS = {
    "stated": (
        "Each request has a gain and a loss, its own or the formula's, like those in training. "
        "Costs of another size, ratio or currency void this, and so do estimated ones."
    ),
    "estimated": (
        "Requests carry no costs, as the limits were set with estimated ones. A gain and a loss of "
        "their own void this."
    ),
}


def costs_assumed(rule: DecisionRule, policy: Policy, history: History) -> CostKind | None:
    """The kind of costs that the limits rest on, if any."""
    if not policy.limits or (rule.by_sign and not rule.referral):
        return None
    # Thresholds on the probability bound each class's errors whatever the costs choose inside them.
    if rule.band and not (rule.by_sign or policy.limits.error_among_decided):
        return None
    return "stated" if history.quoted.mean() >= 0.5 else "estimated"


def described(rule: DecisionRule, policy: Policy, assumed: CostKind | None) -> dict[str, Any]:
    """The served rule in the lender's words."""
    on_gain, on_loss = rule.surcharges
    thresholds = None
    if band := rule.band:
        thresholds = (
            {"approve_from_score": band.upper, "decline_below_score": band.lower}
            if rule.by_sign
            else {
                "approve_up_to_probability_bad": 1 - band.upper,
                "decline_above_probability_bad": 1 - band.lower,
            }
        )
    record = {
        "surcharge_on_gain": on_gain,
        "surcharge_on_loss": on_loss,
        "thresholds": thresholds,
        "referral": asdict(rule.referral or Referral()) if rule.refers else None,
    }
    if not policy.limits:
        return record
    assumes = [LIKE_APPLICANTS, LIKE_COSTS[assumed]] if assumed else [LIKE_APPLICANTS]
    return record | {"promise": PROMISES[policy.guaranteed], "assumes": assumes}


def limit_figures(
    limits: Limits, model: TunedCostSVC, cases: Cases, test: History
) -> dict[str, Any]:
    """The rates reached on the test rows, and what the limits cost there."""
    rule = model.decision_rule_
    actions, free = Actions.of(rule, cases), Actions.of(rule.without_limits(), cases)
    rates, extra = error_rates(actions.codes, test.good), actions.wasted(test) - free.wasted(test)
    cutoff = model.cutoff_ and Actions(model.cutoff_.decide(cases.probability), actions.referral)
    return {
        "reached": {
            name: _reached(limit, rates[LIMIT_NAMES[name]])
            for name, limit in limits.given().items()
        },
        "confidence": limits.confidence,
        "guarantee_rows": model.n_guarantee_rows_,
        "overridden": float(np.mean(actions.codes != free.codes)),
        "cost_of_limits": float(extra.sum()),
        "standard_error": float(extra.std() * np.sqrt(len(extra))),
        "with_limits": decision_figures(actions, test),
        "without_limits": decision_figures(free, test),
        "probability_cutoff": cutoff and decision_figures(cutoff, test),
    }


def policy_warnings(policy: Policy, metrics: dict[str, Any], fitted_to: History) -> list[str]:
    warnings = _limit_warnings(policy.limits, metrics, fitted_to) if policy.limits else []
    if metrics["referral_rate"] > MAX_REFERRED:
        warnings.append(f"{metrics['referral_rate']:.0%} of the test rows were referred.")
    if policy.referral and not metrics["referral_rate"]:
        warnings.append(
            f"At a fee of {policy.referral.fee:g} and an accuracy of {policy.referral.accuracy:g}, "
            "referring was the cheapest action for none of the test rows."
        )
    return warnings


def _limit_warnings(limits: Limits, metrics: dict[str, Any], fitted_to: History) -> list[str]:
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


def _reached(limit: float, rate: Rate) -> dict[str, Any]:
    return {
        "limit": limit,
        "rate": rate.errors / rate.among if rate.among else None,
        "interval": list(rate.interval(CONFIDENCE)),
        **rate._asdict(),
    }
