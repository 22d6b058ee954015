"""Measuring a policy on test rows that its model never saw."""

from typing import NamedTuple

from numpy.typing import NDArray

from cssvm.limits import POSITIVE, Cases, DecisionRule
from cssvm.tuned import FittedRule
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions
from service.models.artefacts import Artefact
from service.models.evidence import HeldOutEvidence, ProtectedGroup
from service.models.metrics import HeldOutMetrics
from service.training.evaluation.actions import Actions, decide_rows, referred_in_doubt
from service.training.evaluation.baselines import constant_baselines
from service.training.evaluation.comparison import compare, savings_intervals
from service.training.evaluation.curves import cutoff_table, profit_curves, roc
from service.training.evaluation.grades import grade_figures
from service.training.evaluation.groups import group_figures, protected_figures
from service.training.evaluation.held_out import HeldOutScores
from service.training.evaluation.limits import limit_figures
from service.training.evaluation.metrics import decision_figures, measure
from service.training.evaluation.policy import rule_figures
from service.training.evaluation.reliability import cost_deciles


class Evaluation(NamedTuple):
    metrics: HeldOutMetrics
    evidence: HeldOutEvidence
    # By protected feature.
    protected_groups: dict[str, list[ProtectedGroup]]
    # What the decision on each test row cost.
    mistake_costs: NDArray
    decisions: Decisions


def evaluate(
    version: Artefact,
    scores: HeldOutScores,
    fitted: FittedRule,
    test: TrainingData,
    policy: Policy,
    seed: int,
) -> Evaluation:
    """Decide the test rows as /predict would, and measure the decisions.

    `version` is the measured fit under the `fitted` rule. Money is counted at the costs before
    `adjust`, so that versions can be compared.
    """
    assessment = scores.assessment
    risk = assessment.probability_negative
    decisions = decide_rows(version, test, assessment)
    actions = Actions.decided(version, decisions)
    costs = decisions.costs_before_adjust

    metrics = measure(actions, risk, costs, test)
    metrics["doubt_rate"] = test.mean(referred_in_doubt(version, decisions))
    if policy.limits:
        metrics["limits"] = limit_figures(policy.limits, fitted, decisions.cases, test)
    if policy.rules:
        metrics["rules"] = rule_figures(fitted.rule, decisions, test)

    # The baselines have no limits, rules or reviewer, so the version is compared without its own.
    plain_rule = DecisionRule(fitted.rule.by_sign)
    has_policy = fitted.rule != plain_rule or bool(test.overlay)
    subject = "this version without its policy" if has_policy else "this version"
    approved = plain_rule.decide(Cases(1 - risk, costs, assessment.score)) == POSITIVE
    baselines = constant_baselines(test) | scores.baselines
    metrics["baselines"] = compare(approved, baselines, costs, test, seed, subject)

    deciders = {"version": actions, "without_policy": Actions(approved)}
    deciders |= {name: Actions(baseline.approved(costs)) for name, baseline in baselines.items()}
    mistake_costs = {name: decider.mistake_costs(test) for name, decider in deciders.items()}
    evidence: HeldOutEvidence = {
        "savings_intervals": savings_intervals(mistake_costs, test, seed),
        "without_policy": decision_figures(Actions(approved), test) if has_policy else None,
        "profit_curves": profit_curves(assessment, costs, test, fitted.rule.by_sign),
        "cutoffs": cutoff_table(risk, test),
        "roc": roc(risk, test),
        "cost_deciles": cost_deciles(actions, risk, costs, test),
        "groups": group_figures(actions, risk, test),
    }
    if policy.grades:
        evidence["grades"] = grade_figures(policy.grades, risk, test)
    protected_groups = protected_figures(actions, risk, test)
    return Evaluation(metrics, evidence, protected_groups, mistake_costs["version"], decisions)
