"""How a policy's rules and referrals did on the test rows."""

from collections import Counter

from cssvm.limits import POSITIVE, DecisionRule
from service.core.notices import Notice, notice
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions
from service.models.metrics import Metrics, RuleFigures
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import standard_error_of_sum
from service.training.evaluation.limits import limit_warnings

# Beyond these shares of the test rows, there is a warning.
MAX_REFERRED = 0.5
MAX_CAUGHT = 0.5
MAX_UNKNOWN = 0.25


def rule_figures(rule: DecisionRule, decisions: Decisions, test: TrainingData) -> list[RuleFigures]:
    """Each policy rule is compared with the same policy without it."""
    with_all = Actions.of(rule, decisions.cases)
    allowed = decisions.verdicts.allowed
    unknown_counts = Counter(place for place, _ in decisions.verdicts.unknown)

    def figures(place: int, name: str) -> RuleFigures:
        caught = allowed[place] != POSITIVE
        without = Actions.of(rule, decisions.without_rules([place]))
        saved = without.mistake_costs(test) - with_all.mistake_costs(test)
        return {
            "name": name,
            "caught": int(caught.sum()),
            "caught_bad": int((caught & ~test.good).sum()),
            "changed": int((without.codes != with_all.codes).sum()),
            "unknown": unknown_counts[place],
            "saved": float(saved.sum()),
            "standard_error": standard_error_of_sum(saved),
        }

    names = [policy_rule.name for policy_rule in test.overlay.rules]
    return [figures(place, name) for place, name in enumerate(names)]


def policy_warnings(policy: Policy, metrics: Metrics, fitted_to: TrainingData) -> list[Notice]:
    warnings = limit_warnings(policy.limits, metrics, fitted_to) if policy.limits else []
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
