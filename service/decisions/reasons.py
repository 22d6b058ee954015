"""The principal reasons for a decline or a referral, in words for the applicant."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cssvm.tuned import Number
from service.applications.values import Value
from service.decisions.schemas import Decision, Reason
from service.models.artefacts import Artefact

MOST_REASONS = 4
# A feature with less than this share of the strongest one's effect is no principal reason.
LEAST_SHARE = 0.1
# Below this, an effect is rounding.
LEAST_EFFECT = 1e-9
BY_POLICY = "The lender's policy accepts only applications of still lower risk."
BY_COSTS = {
    "decline": "What this loan would earn does not cover the risk of loss.",
    "refer": "The amount at stake in this loan calls for a review.",
}
SPOKEN = {"true": "yes", "false": "no"}


def give_reasons(
    artefact: Artefact, decisions: list[Decision], features: list[dict[str, Value]], X: NDArray
) -> None:
    """Fill in the reasons of all but the approvals. `X` is `features`, encoded."""
    rows = [row for row, each in enumerate(decisions) if each.decision != "approve"]
    if not rows:
        return
    scores = np.array([decisions[row].score for row in rows])
    harms = -artefact.attribution.effects(X[rows], scores)
    strongest = np.argsort(-harms, axis=1, kind="stable")[:, :MOST_REASONS].tolist()
    for row, harm, places in zip(rows, harms.tolist(), strongest, strict=True):
        least = max(LEAST_SHARE * harm[places[0]], LEAST_EFFECT)
        principal = [place for place in places if harm[place] >= least]
        reasons = [_feature_reason(artefact, place, features[row], X[row]) for place in principal]
        if not reasons or sum(harm) <= 0:  # taken together, the features are not the cause
            reasons.insert(0, _other_reason(decisions[row]))
        decisions[row].reasons = reasons[:MOST_REASONS]


def _feature_reason(
    artefact: Artefact, place: int, features: Mapping[str, Value], encoded: NDArray
) -> Reason:
    encoder = artefact.scorer.encoder
    feature, column = encoder.features[place], encoder.starts[place]
    name, value = feature.name, features[feature.name]
    label = artefact.labels.get(name) or name[0].upper() + name[1:].replace("_", " ")
    if value is None:
        text = f"{label} was not provided."
    elif isinstance(feature, Number):
        side = "high" if encoded[column] > artefact.attribution.reference[column] else "low"
        text = f"{label} ({value:,.12g}) is too {side}."
    else:
        spoken = SPOKEN.get(str(value), str(value).replace("_", " "))
        text = f"{label} ({spoken}) counts against the application."
    return Reason(feature=name, value=value, text=text)


def _other_reason(decision: Decision) -> Reason:
    if decision.rule == "expected_cost":
        return Reason(feature="costs", value=None, text=BY_COSTS[decision.decision])
    return Reason(feature="policy", value=None, text=BY_POLICY)
