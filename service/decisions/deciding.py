"""Scoring applications and choosing an action for each."""

import numpy as np

from cssvm import expected_costs
from service.applications.schemas import COST_NAMES
from service.applications.uploads import Upload
from service.database import Database
from service.decisions.inputs import Input, read_inputs
from service.decisions.log import store_decisions
from service.decisions.schemas import Action, Decision, Prediction
from service.fields import new_id
from service.models.artefacts import Artefact
from service.models.registry import Registry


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
    expected = expected_costs(1 - assessment.probability_bad, costs).tolist()
    approved = assessment.approves(artefact.rule, costs)

    def decision(row: int, given: Input) -> Decision:
        action: Action = "approve" if approved[row] else "decline"
        by_action = {"approve": expected[row][1], "decline": expected[row][0]}
        return Decision(
            decision_id=new_id(),
            application_id=upload.applications[row].application_id or new_id(),
            decision=action,
            rule=artefact.rule,
            probability_bad=assessment.probability_bad[row],
            score=assessment.score[row],
            expected_cost=by_action[action],
            expected_costs=by_action,
            costs=dict(zip(COST_NAMES, costs[row].tolist(), strict=True)),
            cost_source=given.cost_source,
            warnings=given.warnings,
        )

    return [decision(row, given) for row, given in enumerate(inputs)]
