"""The reasons that decisions with a `reading` below 3 were given. Only their replay uses these.

They were not tested for truth. Their codes must never change, since a replay compares them.
"""

from collections.abc import Mapping

import numpy as np

from cssvm.limits import NEGATIVE, POSITIVE, Cases
from cssvm.scoring import Causes, FeatureRows, typical_reference
from service.decisions.causes import MUCH_AT_STAKE, ModelChoices
from service.decisions.reasons import GivenReason, given_reason, worded
from service.decisions.rule_reasons import Grounds
from service.models.artefacts import Artefact
from service.models.principal_reasons import MAX_REASONS, principal

BY_POLICY = "The lender's policy accepts only applications of still lower risk."
RISK_NOT_COVERED = "What this loan would earn does not cover the risk of loss."


def earlier_reasons(
    artefact: Artefact, features: FeatureRows, choices: ModelChoices, grounds: Mapping[int, Grounds]
) -> dict[int, list[GivenReason]]:
    """Each rule gave one reason, and the model's took the room that was left."""
    reasons = _model_reasons(artefact, features, choices)
    for row, of_steps in grounds.items():
        by_rule = {reason["code"]: reason for reason in of_steps.reasons}
        room = max(MAX_REASONS - len(by_rule), 0)
        reasons[row] = [*by_rule.values(), *reasons.get(row, [])[:room]]
    return reasons


def _model_reasons(
    artefact: Artefact, features: FeatureRows, choices: ModelChoices
) -> dict[int, list[GivenReason]]:
    rows, cases, actions, decided_by = choices
    if not rows:
        return {}
    explained = features.take(rows)
    _, harms, directions = artefact.explainer.explain(explained, cases.checked_scores[rows])
    causes = Causes(principal(artefact, harms), directions)
    by_row = worded(artefact, features.columns, rows, causes)
    for place, (row, reasons) in enumerate(by_row.items()):
        other = given_reason("policy", None, BY_POLICY, "policy")
        if decided_by[row] == "expected_cost":
            text = RISK_NOT_COVERED if actions[row] == NEGATIVE else MUCH_AT_STAKE
            other = given_reason("costs", None, text, "costs")
        if not reasons or harms[place].sum() <= 0:
            reasons.insert(0, other)
        elif _costs_mattered(artefact, cases, row):
            reasons.insert(MAX_REASONS - 1, other)
        del reasons[MAX_REASONS:]
    return by_row


def _costs_mattered(artefact: Artefact, cases: Cases, row: int) -> bool:
    """Whether a safe applicant would fail at its costs, or it would pass at the usual costs."""
    safe = artefact.explainer.safe_example
    model = artefact.scorer.cost_model
    usual_costs = model.four_costs(model.stakes(typical_reference(artefact.scorer.encoder)[None]))
    what_ifs = Cases(
        probability=[safe.probability_positive[0], np.asarray(cases.probability)[row]],
        costs=[np.asarray(cases.costs)[row], usual_costs[0]],
        scores=[safe.score[0], cases.checked_scores[row]],
    )
    if_safe, at_usual_costs = artefact.rule.decide(what_ifs)
    return if_safe != POSITIVE or at_usual_costs == POSITIVE
