"""Measuring a fitted model on test rows that it never saw."""

from typing import Any

from cssvm.limits import POSITIVE, Cases, DecisionRule
from cssvm.tuned import Report
from service.domain.policy import Policy
from service.domain.training_data import TrainingData
from service.evaluation.actions import Actions
from service.evaluation.baselines import Estimator, baselines
from service.evaluation.comparison import compare, savings_intervals
from service.evaluation.curves import profit_curves, roc
from service.evaluation.groups import group_figures
from service.evaluation.limits import limit_figures
from service.evaluation.metrics import decision_figures, measure
from service.evaluation.reliability import cost_deciles


def evaluate(
    model: Estimator,
    development: TrainingData,
    test: TrainingData,
    policy: Policy,
    seed: int,
    progress: Report,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics and the evidence. The test rows are decided as /predict would have."""
    scorer = model.scorer_
    assessment = scorer.assess_columns(test.columns)
    costs = test.costs_or(assessment.estimated_costs)
    rule = model.decision_rule_
    cases = Cases(assessment.probability_positive, costs, assessment.score)
    actions, risk = Actions.of(rule, cases), assessment.probability_negative
    metrics = measure(actions, risk, costs, test)
    if limits := policy.limits:
        metrics["limits"] = limit_figures(limits, model, cases, test)
    # The baselines have no limits and no reviewer, so the version is compared without its own.
    plain = DecisionRule(rule.by_sign)
    subject = "this version" if rule == plain else "this version without limits or referrals"
    fitted_baselines = baselines(model, development, test, costs, progress)
    approved = plain.decide(cases) == POSITIVE
    metrics["baselines"] = compare(approved, fitted_baselines, costs, test, seed, subject)
    deciders = {"version": actions, "without_policy": Actions(approved)}
    deciders |= {name: Actions(each.approved) for name, each in fitted_baselines.items()}
    mistake_costs = {name: each.mistake_costs(test) for name, each in deciders.items()}
    return metrics, {
        "savings_intervals": savings_intervals(mistake_costs, test, seed),
        "without_policy": None if rule == plain else decision_figures(Actions(approved), test),
        "profit_curves": profit_curves(assessment, costs, test, rule.by_sign),
        "roc": roc(risk, test),
        "cost_deciles": cost_deciles(actions, risk, costs, test),
        "groups": group_figures(actions, risk, test),
    }
