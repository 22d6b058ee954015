"""How a policy's limits, rules and referrals did on the test rows."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Cases, DecisionRule
from cssvm.tuned import FittedRule
from service.core.notices import Notice, notice
from service.core.policy import Limits, Policy
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions
from service.models.artefacts import Artefact
from service.models.metrics import LimitFigures, Metrics, ReachedRate, RuleFigures
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import CONFIDENCE, effective_rate
from service.training.evaluation.metrics import decision_figures

# A threshold placed by fewer errors than this may be out by half.
MIN_ERRORS = 5
# Beyond these shares of the test rows, there is a warning.
MAX_REFERRED = 0.5
MAX_CAUGHT = 0.5
MAX_UNKNOWN = 0.25


def limit_figures(
    limits: Limits, fitted: FittedRule, cases: Cases, test: TrainingData
) -> LimitFigures:
    """The rates reached on the test rows, and what the limits cost there."""
    actions = Actions.of(fitted.rule, cases)
    unlimited = Actions.of(fitted.rule.without_limits(), cases)
    extra_costs = actions.mistake_costs(test) - unlimited.mistake_costs(test)
    wrong = (actions.codes != REFER) & (actions.codes != test.good)
    counted = {
        "bad_approved": ~test.good,
        "good_declined": test.good,
        "error_among_decided": actions.codes != REFER,
    }
    by_cutoff = None
    if fitted.cutoff:
        cutoff_actions = Actions(fitted.cutoff.decide(cases.probability), actions.referral)
        by_cutoff = decision_figures(cutoff_actions, test)
    return {
        "reached": {
            name: _reached(limit, wrong, counted[name], test)
            for name, limit in limits.given().items()
        },
        "confidence": limits.confidence,
        "guarantee_rows": fitted.guarantee_rows,
        "overridden": test.mean(actions.codes != unlimited.codes),
        "cost_of_limits": float(extra_costs.sum()),
        "standard_error": _standard_error_of_sum(extra_costs),
        "with_limits": decision_figures(actions, test),
        "without_limits": decision_figures(unlimited, test),
        "probability_cutoff": by_cutoff,
    }


def rule_figures(rule: DecisionRule, decisions: Decisions, test: TrainingData) -> list[RuleFigures]:
    """Each policy rule is compared with the same policy without it."""
    with_all = Actions.of(rule, decisions.cases)
    allowed, unknown = decisions.verdicts
    unknown_counts = Counter(place for place, _ in unknown)

    def figures(place: int, name: str) -> RuleFigures:
        caught = allowed[place] != POSITIVE
        without = Actions.of(rule, decisions.without_rule(place))
        saved = without.mistake_costs(test) - with_all.mistake_costs(test)
        return {
            "name": name,
            "caught": int(caught.sum()),
            "caught_bad": int((caught & ~test.good).sum()),
            "changed": int((without.codes != with_all.codes).sum()),
            "unknown": unknown_counts[place],
            "saved": float(saved.sum()),
            "standard_error": _standard_error_of_sum(saved),
        }

    names = [policy_rule.name for policy_rule in test.overlay.rules]
    return [figures(place, name) for place, name in enumerate(names)]


def referred_in_doubt(version: Artefact, decisions: Decisions) -> NDArray:
    """A mask of the approvals that became referrals for being out of range, or an unknown rule."""
    decided_by = np.array(decisions.decided_by)
    is_unchecked = np.zeros(len(decided_by), bool)
    for (place, row), unknown in decisions.verdicts.unknown.items():
        is_unchecked[row] |= version.overlay.rules[place].response_to(unknown) == "refer"
    by_rule = (decided_by == "policy_rule") & (decisions.actions == REFER) & is_unchecked
    return by_rule | (decided_by == "out_of_range")


def policy_warnings(policy: Policy, metrics: Metrics, fitted_to: TrainingData) -> list[Notice]:
    warnings = _limit_warnings(policy.limits, metrics, fitted_to) if policy.limits else []
    warnings += _rule_warnings(policy, metrics)
    referral_rate = metrics.get("referral_rate") or 0
    if referral_rate > MAX_REFERRED:
        warnings.append(notice("many_referred", share=referral_rate))
    if policy.referral and not referral_rate:
        warnings.append(notice("none_referred", **dict(policy.referral)))
    return warnings


def _rule_warnings(policy: Policy, metrics: Metrics) -> list[Notice]:
    warnings = []
    for rule, figures in zip(policy.rules or (), metrics.get("rules", ()), strict=False):
        caught = figures["caught"] / metrics["rows"]
        if caught > MAX_CAUGHT:
            warnings.append(notice("rule_catches_most", rule.name, share=caught))
        unknown = figures["unknown"] / metrics["rows"]
        if unknown > MAX_UNKNOWN:
            then = rule.if_unknown or "refer"
            warnings.append(notice("rule_often_unknown", rule.name, share=unknown, if_unknown=then))
    return warnings


def _limit_warnings(limits: Limits, metrics: Metrics, fitted_to: TrainingData) -> list[Notice]:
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


def _reached(limit: float, wrong: NDArray, counted: NDArray, test: TrainingData) -> ReachedRate:
    rate = effective_rate(wrong[counted], test.counts[counted])
    return {
        "limit": limit,
        "rate": test.mean(wrong, counted) if rate.among else None,
        "interval": list(rate.interval(CONFIDENCE)),
        "errors": int(rate.errors),
        "among": int(rate.among),
    }


def _standard_error_of_sum(by_row: NDArray) -> float:
    return float(by_row.std() * np.sqrt(len(by_row)))
