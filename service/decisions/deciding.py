"""Scoring applications and choosing an action for each."""

from collections.abc import Container, Sequence

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, REFER, Cases, DecisionRule, stricter
from cssvm.scoring import Assessment, Scorecard
from service.decisions.contributions import contributions
from service.decisions.cost_warnings import cost_warnings
from service.decisions.inputs import Input, read_inputs
from service.decisions.reasons import add_rule_reasons, reasons_for
from service.decisions.schemas import READING, Action, Decision, RuleName
from service.domain.application import Application
from service.domain.chunks import chunks
from service.domain.costs import COST_NAMES
from service.domain.errors import Fault, invalid
from service.domain.fields import new_id
from service.models.artefacts import Artefact

ACTIONS: dict[int, Action] = {POSITIVE: "approve", NEGATIVE: "decline", REFER: "refer"}
# Bounds the memory that a wide encoding takes.
ROWS_AT_ONCE = 500


def decide(
    artefact: Artefact,
    applications: Sequence[Application],
    reading: int = READING,
    explain: bool = False,
    also_known: Container[str] = (),
) -> list[Decision]:
    inputs = read_inputs(artefact, applications, None, reading, explain, also_known)
    return decide_inputs(artefact, inputs)


def decide_inputs(artefact: Artefact, inputs: list[Input], version: int = 0) -> list[Decision]:
    """Raises if the policy's `adjust` has no result for one of them."""
    parts = chunks(inputs, ROWS_AT_ONCE)
    return [each for part in parts for each in _decide(artefact, part, version)]


def _decide(artefact: Artefact, inputs: Sequence[Input], version: int) -> list[Decision]:
    """Encode and score, find the costs, apply the policy, and give reasons."""
    encoder, features = artefact.scorer.encoder, [each.features for each in inputs]
    columns = {name: [each[name] for each in features] for name in encoder.types}
    assessment = artefact.scorer.assess_columns(columns, X := encoder.encode(columns))
    card = artefact.scorer.svm if isinstance(artefact.scorer.svm, Scorecard) else None
    risks, scores = assessment.probability_negative.tolist(), assessment.score.tolist()

    estimates = zip(inputs, assessment.estimated_costs.tolist(), strict=True)
    costs = stated = np.array([each.costs or estimated for each, estimated in estimates])
    about_costs = cost_warnings(artefact, stated, [each.cost_source for each in inputs])
    if overlay := artefact.overlay:
        applied = overlay.apply(assessment.probability_negative, assessment.score, stated, features)
        if errors := applied.errors:
            raise invalid([Fault(inputs[row].row, e.field, str(e)) for row, e in errors.items()])
        costs = np.asarray(applied.cases.costs)

    rule, cases = artefact.rule, _cases(artefact, assessment, costs)
    expected = cases.expected_costs(rule.referral).tolist()
    own, of_reference, at_usual_costs = rule.decide(cases).reshape(3, -1)
    before_rules = own.tolist()
    actions = stricter(own, applied.cases.checked_ceiling).tolist() if overlay else before_rules
    costs_matter = (of_reference != POSITIVE) | (at_usual_costs == POSITIVE)
    without_limits = rule.without_limits().decide(cases).tolist() if rule.limited else before_rules
    offered = {code: name for code, name in ACTIONS.items() if code != REFER or artefact.refers}

    def decision(row: int, given: Input) -> Decision:
        action = ACTIONS[actions[row]]
        by_action: dict[str, float] = {name: expected[row][code] for code, name in offered.items()}
        return Decision(
            decision_id=new_id(),
            application_id=given.application_id or new_id(),
            version=version,
            decision=action,
            rule=_rule_name(rule, actions[row], before_rules[row], without_limits[row]),
            probability_bad=risks[row],
            score=scores[row],
            expected_cost=by_action[action],
            expected_costs=by_action,
            costs=_named(costs[row]),
            costs_before_adjust=_named(stated[row]) if overlay.adjust else None,
            cost_source=given.cost_source,
            reasons=[],
            warnings=given.warnings + about_costs[row],
            points=round(card.origin + card.scale * scores[row], 9) if card else None,
        )

    decisions = [decision(row, given) for row, given in enumerate(inputs)]
    # The model's reasons are true only of an action that it would have taken by itself.
    by_model = {row for row, code in enumerate(actions) if code == before_rules[row] != POSITIVE}
    if rows := [row for row, each in enumerate(inputs) if each.explain or row in by_model]:
        found = contributions(
            artefact, [features[row] for row in rows], X[rows], assessment.score[rows]
        )
    for place, row in enumerate(rows):
        each = decisions[row]
        if row in by_model:
            each.reasons = reasons_for(
                artefact, each, features[row], found, place, costs_matter[row]
            )
        if inputs[row].explain:
            each.contributions = dict(
                zip(found.features, found.amounts[place].tolist(), strict=True)
            )
            each.base_points = card.base_points if card else None
    if overlay.rules:
        add_rule_reasons(decisions, overlay.rules, applied)
    return decisions


def _named(costs: NDArray) -> dict[str, float]:
    return dict(zip(COST_NAMES, costs.tolist(), strict=True))


def _cases(artefact: Artefact, own: Assessment, costs: NDArray) -> Cases:
    """Three blocks of rows, which the rule decides in one call.

    1. Each application at its own costs. This gives the decision.
    2. A safe applicant at each application's costs.
    3. Each application at the usual costs.

    The last two tell `reasons_for` whether the costs are part of the cause.
    """
    reference, count = artefact.safe_applicant, len(costs)
    scores = [own.score, reference.score.repeat(count), own.score]
    risks = [
        own.probability_negative,
        reference.probability_negative.repeat(count),
        own.probability_negative,
    ]
    all_costs = [costs, costs, artefact.usual_costs.repeat(count, axis=0)]
    return Cases(1 - np.concatenate(risks), np.concatenate(all_costs), np.concatenate(scores))


def _rule_name(rule: DecisionRule, action: int, before_rules: int, without_limits: int) -> RuleName:
    if action != before_rules:
        return "policy_rule"
    if action != without_limits:
        return "limits"
    return "svm_sign" if rule.by_sign and action != REFER else "expected_cost"
