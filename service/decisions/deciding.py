"""Scoring applications and choosing an action for each."""

import numpy as np

from cssvm.limits import NEGATIVE, POSITIVE, REFER, DecisionRule
from service.applications.schemas import COST_NAMES
from service.applications.uploads import Upload
from service.database import Database
from service.decisions.assumptions import cost_warnings
from service.decisions.inputs import Input, read_inputs
from service.decisions.log import store_decisions
from service.decisions.schemas import Action, Decision, Ground, Prediction
from service.fields import new_id
from service.models.artefacts import Artefact
from service.models.registry import Registry

ACTIONS: dict[int, Action] = {POSITIVE: "approve", NEGATIVE: "decline", REFER: "refer"}


def predict(
    database: Database,
    registry: Registry,
    model: str,
    version: int | None,
    upload: Upload,
    caller: str,
) -> Prediction:
    """Decide, and return only once the decisions are durably stored."""
    number, artefact = registry.get(model, version)
    prediction = Prediction(model=model, version=number, decisions=decide(artefact, upload))
    store_decisions(database, prediction, upload.applications, caller)
    return prediction


def decide(artefact: Artefact, upload: Upload) -> list[Decision]:
    inputs, encoder = read_inputs(artefact, upload), artefact.scorer.encoder
    columns = {f.name: [each.features[f.name] for each in inputs] for f in encoder.features}
    assessment = artefact.scorer.assess(encoder.encode(columns))
    costs = np.array(
        [
            each.costs or estimated
            for each, estimated in zip(inputs, assessment.estimated_costs, strict=True)
        ]
    )
    rule, cases = artefact.rule, assessment.cases(costs)
    expected = cases.expected_costs(rule.referral).tolist()
    actions = rule.decide(cases)
    free = rule.without_limits().decide(cases) if rule.limited else actions
    offered = {code: name for code, name in ACTIONS.items() if code != REFER or rule.refers}
    unlike = cost_warnings(artefact, costs, [each.cost_source for each in inputs])

    def decision(row: int, given: Input) -> Decision:
        action = ACTIONS[actions[row]]
        by_action: dict[str, float] = {name: expected[row][code] for code, name in offered.items()}
        return Decision(
            decision_id=new_id(),
            application_id=upload.applications[row].application_id or new_id(),
            decision=action,
            rule=_ground(rule, actions[row], free[row]),
            probability_bad=assessment.probability_bad[row],
            score=assessment.score[row],
            expected_cost=by_action[action],
            expected_costs=by_action,
            costs=dict(zip(COST_NAMES, costs[row].tolist(), strict=True)),
            cost_source=given.cost_source,
            warnings=given.warnings + unlike[row],
        )

    return [decision(row, given) for row, given in enumerate(inputs)]


def _ground(rule: DecisionRule, action: int, without_limits: int) -> Ground:
    if action != without_limits:
        return "limits"
    return "svm_sign" if rule.by_sign and action != REFER else "expected_cost"
