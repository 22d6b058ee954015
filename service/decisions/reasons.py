"""The principal reasons for a decline or a referral, in words for the applicant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE
from cssvm.scoring import Scorecard
from service.decisions.inputs import Inputs
from service.decisions.schemas import MAX_REASONS
from service.domain.overlay import Applied, OverlayRule
from service.domain.values import Value, as_number
from service.models.artefacts import Artefact, CodedReason

# A feature with less than this share of the strongest one's effect is no principal reason.
MIN_SHARE = 0.1
# Below this, an effect is rounding.
MIN_EFFECT = 1e-9
BY_POLICY = "The lender's policy accepts only applications of still lower risk."
BY_COSTS = {
    "decline": "What this loan would earn does not cover the risk of loss.",
    "refer": "The amount at stake in this loan calls for a review.",
}
BY_RULE = {
    "decline": "The application does not meet the lender's rule {name!r}.",
    "refer": "The lender's rule {name!r} calls for a review.",
}
BOOLEAN_WORDS = {"true": "yes", "false": "no"}
WORDS_BY_DIRECTION = {-1: "is too low", 0: "counts against the application", 1: "is too high"}


def add_reasons(
    artefact: Artefact,
    decisions: list[dict[str, Any]],
    inputs: Inputs,
    encoded: NDArray,
    by_model: NDArray,
    costs_matter: NDArray,
    explain: bool,
) -> None:
    """To the decisions that are `by_model`. With `explain`, all get their contributions."""
    if not (rows := np.flatnonzero(by_model | explain).tolist()):
        return
    names, card = artefact.required, artefact.scorer.svm
    columns = {
        name: [inputs.columns[name][row] for row in rows] for name in names or inputs.columns
    }
    if isinstance(card, Scorecard):
        amounts, if_lower, if_higher = card.explain(columns)
        harms = np.array([card.reference[name] for name in names]) - amounts
        # A number has a direction only if moving it one way, and not the other, would help much.
        directions = 1 * (if_lower > harms / 4) - (if_higher > harms / 4)
    else:
        scores = np.array([decisions[row]["score"] for row in rows])
        amounts, directions = _kernel_effects(artefact, encoded[rows], scores)
        harms = -amounts
    chosen = _principal_features(artefact, harms)
    are_cause, ways = (harms.sum(axis=1) > 0).tolist(), directions.tolist()
    for place, row in enumerate(rows):
        decision = decisions[row]
        if by_model[row]:
            reasons = [
                _feature_reason(artefact, names[at], columns[names[at]][place], ways[place][at])
                for at in chosen[place]
            ]
            if not (reasons and are_cause[place]):
                reasons.insert(0, _costs_or_policy_reason(decision))
            elif costs_matter[row]:
                reasons.insert(MAX_REASONS - 1, _costs_or_policy_reason(decision))
            decision["reasons"] = reasons[:MAX_REASONS]
        if explain:
            decision["contributions"] = dict(zip(names, amounts[place].tolist(), strict=True))
            decision |= {"base_points": card.base_points} if isinstance(card, Scorecard) else {}


def add_rule_reasons(
    decisions: list[dict[str, Any]], rules: list[OverlayRule], applied: Applied
) -> None:
    """Every rule that gives the final action comes first. One without a result is a warning."""
    for decision, allowed in zip(decisions, applied.allowed.T.tolist(), strict=True):
        first = [
            _reason(
                "policy", None, rule.reason or BY_RULE[rule.then].format(name=rule.name), rule.name
            )
            for rule, action in zip(rules, allowed, strict=True)
            if action != POSITIVE and rule.then == decision["decision"]
        ]
        decision["reasons"] = [*first, *decision["reasons"]][: max(MAX_REASONS, len(first))]
    for (place, row), why in applied.unknown.items():
        decisions[row]["warnings"].append(f"The rule {rules[place].name!r} was not applied: {why}.")


def _principal_features(artefact: Artefact, harms: NDArray) -> list[list[int]]:
    """For each row, the columns of the most harmful features, strongest first.

    Features that share a code count together, and the most harmful speaks for them.
    """
    if not (groups := artefact.features_by_code):
        return [[] for _ in harms]
    totals, speakers = (
        harms[:, [each[0] for each in groups]],
        np.empty((len(harms), len(groups)), int),
    )
    speakers[:] = [each[0] for each in groups]
    for place, shared in ((place, each) for place, each in enumerate(groups) if len(each) > 1):
        totals[:, place] = harms[:, shared].sum(axis=1)
        speakers[:, place] = np.array(shared)[harms[:, shared].argmax(axis=1)]
    strongest = np.arange(len(harms))[:, None], np.argsort(-totals, kind="stable")[:, :MAX_REASONS]
    least = np.maximum(MIN_SHARE * totals.max(axis=1, keepdims=True), MIN_EFFECT)
    counts = (totals[strongest] >= least).sum(axis=1).tolist()
    return [each[:count] for each, count in zip(speakers[strongest].tolist(), counts, strict=True)]


def _kernel_effects(
    artefact: Artefact, encoded: NDArray, scores: NDArray
) -> tuple[NDArray, NDArray]:
    """Each feature's effect, and its direction: 1 if a number is too high, and -1 if too low."""
    attribution, starts = artefact.attribution, artefact.scorer.encoder.starts[:-1]
    by_column = attribution.effects(encoded, scores)
    effects = np.add.reduceat(by_column, starts, axis=1)
    # There is none if most of the harm comes from the missing-value flag, as when having any
    # months since arrears is worse than having none.
    has_direction = by_column[:, starts] < effects / 2
    return effects, np.sign(encoded - attribution.reference)[:, starts].astype(int) * has_direction


def _feature_reason(
    artefact: Artefact, name: str, value: Value, direction: int
) -> dict[str, Value]:
    """A text such as "Income is too low" would be untrue of a missing, special or high value."""
    label = artefact.labels.get(name) or _plain(name[0].upper() + name[1:])
    value = as_number(value) if type(value) is float else value  # 5.0 is 5
    own = artefact.reason_codes.get(name) or CodedReason(name)
    if value is None:
        text = f"{label} was not provided."
    elif not isinstance(value, str) and value in artefact.special_values.get(name, ()):
        text = f"{label}: {artefact.special_values[name][value].removesuffix('.')}."
    elif own.text and (isinstance(value, str) or own.side * direction >= 0):
        text = own.text
    elif isinstance(value, str):
        text = f"{label} ({BOOLEAN_WORDS.get(value) or _plain(value)}) {WORDS_BY_DIRECTION[0]}."
    else:
        text = f"{label} ({value:.12g}) {WORDS_BY_DIRECTION[direction]}."
    return _reason(name, value, text, own.code)


def _plain(text: str) -> str:
    return text.replace("_", " ")


def _costs_or_policy_reason(decision: dict[str, Any]) -> dict[str, Value]:
    if decision["rule"] == "expected_cost":
        return _reason("costs", None, BY_COSTS[decision["decision"]], "costs")
    return _reason("policy", None, BY_POLICY, "policy")


def _reason(feature: str, value: Value, text: str, code: str) -> dict[str, Value]:
    return {"feature": feature, "value": value, "text": text, "code": code}
