"""Measuring a policy on test rows that its model never saw."""

from typing import Any

from cssvm.limits import POSITIVE, Cases, DecisionRule, Referral
from cssvm.tuned import FittedRule
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.evaluation.actions import Actions
from service.training.evaluation.baselines import constant_baselines
from service.training.evaluation.comparison import compare, savings_intervals
from service.training.evaluation.curves import profit_curves, roc
from service.training.evaluation.deciding import decide_rows
from service.training.evaluation.groups import group_figures, protected_figures
from service.training.evaluation.held_out import HeldOutScores
from service.training.evaluation.limits import limit_figures
from service.training.evaluation.metrics import decision_figures, measure
from service.training.evaluation.reliability import cost_deciles
from service.training.evaluation.rules import referred_in_doubt, rule_figures


def evaluate(
    version: Artefact,
    scores: HeldOutScores,
    fitted: FittedRule,
    test: TrainingData,
    policy: Policy,
    seed: int,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The metrics, the evidence and the protected groups. Rows are decided as /predict would.

    `version` is the measured fit under the `fitted` rule. Money is counted at the costs before
    `adjust`, so that versions can be compared.
    """
    assessment, rule = scores.assessment, fitted.rule
    decisions = decide_rows(version, test, assessment)
    costs = decisions.costs_before_adjust
    risk = assessment.probability_negative
    actions = Actions(decisions.actions, rule.referral or Referral())
    metrics = measure(actions, risk, costs, test)
    metrics["doubt_rate"] = test.mean(referred_in_doubt(version, decisions))
    if limits := policy.limits:
        metrics["limits"] = limit_figures(limits, fitted, decisions.cases, test)
    if policy.rules:
        metrics["rules"] = rule_figures(rule, decisions, test)
    # The baselines have no limits, rules or reviewer, so the version is compared without its own.
    plain = DecisionRule(rule.by_sign)
    has_policy = rule != plain or bool(test.overlay)
    subject = "this version without its policy" if has_policy else "this version"
    approved = plain.decide(Cases(1 - risk, costs, assessment.score)) == POSITIVE
    others = constant_baselines(test) | scores.baselines
    metrics["baselines"] = compare(approved, others, costs, test, seed, subject)
    deciders = {"version": actions, "without_policy": Actions(approved)}
    deciders |= {name: Actions(each.approved(costs)) for name, each in others.items()}
    mistake_costs = {name: each.mistake_costs(test) for name, each in deciders.items()}
    evidence = {
        "savings_intervals": savings_intervals(mistake_costs, test, seed),
        "without_policy": decision_figures(Actions(approved), test) if has_policy else None,
        "profit_curves": profit_curves(assessment, costs, test, rule.by_sign),
        "roc": roc(risk, test),
        "cost_deciles": cost_deciles(actions, risk, costs, test),
        "groups": group_figures(actions, risk, test),
    }
    return metrics, evidence, protected_figures(actions, risk, test)
