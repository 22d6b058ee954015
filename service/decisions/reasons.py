"""The principal reasons for a decline or a referral, in words for the applicant."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from service.decisions.schemas import Decision, Reason
from service.domain.values import Value
from service.models.artefacts import Artefact

MAX_REASONS = 4
# A feature with less than this share of the strongest one's effect is no principal reason.
MIN_SHARE = 0.1
# Below this, an effect is rounding.
MIN_EFFECT = 1e-9
BY_POLICY = "The lender's policy accepts only applications of still lower risk."
BY_COSTS = {
    "decline": "What this loan would earn does not cover the risk of loss.",
    "refer": "The amount at stake in this loan calls for a review.",
}
BOOLEAN_WORDS = {"true": "yes", "false": "no"}
WORDS_BY_DIRECTION = {-1.0: "is too low", 0.0: "counts against the application", 1.0: "is too high"}


def give_reasons(
    artefact: Artefact,
    decisions: list[Decision],
    features: list[dict[str, Value]],
    X: NDArray,
    costs_matter: NDArray,
) -> None:
    """Fill in the reasons of all but the approvals.

    `X` is `features`, encoded. `costs_matter` marks the rows that also get a reason about their
    costs or the policy.
    """
    rows = [row for row, each in enumerate(decisions) if each.decision != "approve"]
    if not rows:
        return
    starts, attribution = artefact.scorer.encoder.starts[:-1], artefact.attribution
    column_harms = -attribution.effects(X[rows], np.array([decisions[row].score for row in rows]))
    harms = np.add.reduceat(column_harms, starts, axis=1)
    # 1 is too high, and -1 too low. It is 0 if most of the harm comes from the missing-value flag,
    # as when having any months since arrears is worse than having none.
    directions = np.sign(X[rows] - attribution.reference)[:, starts] * (
        column_harms[:, starts] > harms / 2
    )
    strongest = np.argsort(-harms, axis=1, kind="stable")[:, :MAX_REASONS].tolist()
    for row, harm, direction, top in zip(
        rows, harms.tolist(), directions.tolist(), strongest, strict=True
    ):
        least = max(MIN_SHARE * harm[top[0]], MIN_EFFECT)
        principal = [place for place in top if harm[place] >= least]
        reasons = [_feature_reason(artefact, i, features[row], direction[i]) for i in principal]
        if not reasons or sum(harm) <= 0:  # taken together, the features are not the cause
            reasons.insert(0, _costs_or_policy_reason(decisions[row]))
        elif costs_matter[row]:
            reasons.insert(MAX_REASONS - 1, _costs_or_policy_reason(decisions[row]))
        decisions[row].reasons = reasons[:MAX_REASONS]


def _feature_reason(
    artefact: Artefact, place: int, features: Mapping[str, Value], direction: float
) -> Reason:
    name = artefact.scorer.encoder.features[place].name
    label, value = artefact.labels.get(name) or _plain(name[0].upper() + name[1:]), features[name]
    if value is None:
        text = f"{label} was not provided."
    elif isinstance(value, str):
        text = (
            f"{label} ({BOOLEAN_WORDS.get(value) or _plain(value)}) counts against the application."
        )
    else:
        text = f"{label} ({value:.12g}) {WORDS_BY_DIRECTION[direction]}."
    return Reason(feature=name, value=value, text=text)


def _plain(text: str) -> str:
    return text.replace("_", " ")


def _costs_or_policy_reason(decision: Decision) -> Reason:
    if decision.rule == "expected_cost":
        return Reason(feature="costs", value=None, text=BY_COSTS[decision.decision])
    return Reason(feature="policy", value=None, text=BY_POLICY)
