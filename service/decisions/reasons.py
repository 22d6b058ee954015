"""The model's principal reasons for a decline or a referral, in words for the applicant."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, Cases
from cssvm.scoring import FeatureRows
from service.core.values import Value, as_number
from service.models.artefacts import Artefact, CodedReason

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
YES_OR_NO = {"true": "yes", "false": "no"}
WORDS_BY_DIRECTION = {-1: "is too low", 0: "counts against the application", 1: "is too high"}


class GivenReason(TypedDict):
    feature: str
    value: Value
    text: str
    code: str


class ModelChoices(NamedTuple):
    """The declines and referrals that the model chose by itself."""

    # By row.
    actions: Mapping[int, str]
    # These two are of all the rows.
    decided_by: Sequence[str]
    cases: Cases


def given_reason(feature: str, value: Value, text: str, code: str) -> GivenReason:
    return {"feature": feature, "value": value, "text": text, "code": code}


def feature_label(artefact: Artefact, name: str) -> str:
    """What a reason calls the feature."""
    return artefact.labels.get(name) or _with_spaces(name[0].upper() + name[1:])


def model_reasons(
    artefact: Artefact, features: FeatureRows, choices: ModelChoices, with_contributions: bool
) -> tuple[dict[int, list[GivenReason]], dict[int, dict[str, float]]]:
    """By row: the reasons for the model's own choices, and if asked every row's contributions."""
    rows = list(range(len(choices.cases)) if with_contributions else choices.actions)
    if not rows:
        return {}, {}
    # From here on, a place counts among the explained rows only.
    explained = features.take(rows)
    effects = artefact.explainer.explain(explained, choices.cases.checked_scores[rows])
    principal = _principal_features(artefact, effects.harms)
    features_are_cause = (effects.harms.sum(axis=1) > 0).tolist()
    costs_matter = _costs_matter(artefact, choices.cases, rows).tolist()
    directions = effects.directions.tolist()
    names = artefact.required

    def reasons(place: int, row: int) -> list[GivenReason]:
        found = []
        for column in principal[place]:
            name = names[column]
            value = explained.columns[name][place]
            found.append(_feature_reason(artefact, name, value, directions[place][column]))
        other = _costs_or_policy_reason(choices.actions[row], choices.decided_by[row])
        if not (found and features_are_cause[place]):
            found.insert(0, other)
        elif costs_matter[place]:
            found.insert(MAX_REASONS - 1, other)
        return found[:MAX_REASONS]

    by_row = {row: reasons(place, row) for place, row in enumerate(rows) if row in choices.actions}
    if not with_contributions:
        return by_row, {}
    contributions = {
        row: dict(zip(names, amounts, strict=True))
        for row, amounts in enumerate(effects.contributions.tolist())
    }
    return by_row, contributions


def _costs_matter(artefact: Artefact, cases: Cases, rows: list[int]) -> NDArray:
    """Whether each row's costs are part of the cause, as either of two what-if cases shows.

    1. Even a safe applicant would not be approved at its costs.
    2. It would be approved at the usual costs.
    """
    safe = artefact.explainer.safe_example
    count = len(rows)
    probability = [safe.probability_positive.repeat(count), np.asarray(cases.probability)[rows]]
    costs = [np.asarray(cases.costs)[rows], artefact.usual_costs.repeat(count, axis=0)]
    scores = [safe.score.repeat(count), cases.checked_scores[rows]]
    what_ifs = Cases(np.concatenate(probability), np.concatenate(costs), np.concatenate(scores))
    if_safe, at_usual_costs = artefact.rule.decide(what_ifs).reshape(2, -1)
    return (if_safe != POSITIVE) | (at_usual_costs == POSITIVE)


def _principal_features(artefact: Artefact, harms: NDArray) -> list[list[int]]:
    """For each row, the columns of the most harmful features, strongest first."""
    if not artefact.features_by_code:
        return [[] for _ in harms]
    totals, worst_columns = _harms_by_code(artefact.features_by_code, harms)
    rows = np.arange(len(harms))[:, None]
    strongest = np.argsort(-totals, kind="stable")[:, :MAX_REASONS]
    threshold = np.maximum(MIN_SHARE * totals.max(axis=1, keepdims=True), MIN_EFFECT)
    counts = (totals[rows, strongest] >= threshold).sum(axis=1).tolist()
    ranked = worst_columns[rows, strongest].tolist()
    return [columns[:count] for columns, count in zip(ranked, counts, strict=True)]


def _harms_by_code(groups: list[list[int]], harms: NDArray) -> tuple[NDArray, NDArray]:
    """For each row and reason code: its features' total harm, and the most harmful one's column."""
    first_columns = [columns[0] for columns in groups]
    totals = harms[:, first_columns]
    worst_columns = np.empty(totals.shape, int)
    worst_columns[:] = first_columns
    for place, columns in enumerate(groups):
        if len(columns) > 1:
            totals[:, place] = harms[:, columns].sum(axis=1)
            worst_columns[:, place] = np.array(columns)[harms[:, columns].argmax(axis=1)]
    return totals, worst_columns


def _feature_reason(artefact: Artefact, name: str, value: Value, direction: int) -> GivenReason:
    """Word one feature's reason. The lender's own text is used only where it is true.

    "Income is too low" would be untrue of a missing, special or high value.
    """
    label = feature_label(artefact, name)
    value = as_number(value) if type(value) is float else value  # 5.0 is 5
    own = artefact.reason_codes.get(name) or CodedReason(name)
    if value is None:
        text = f"{label} was not provided."
    elif not isinstance(value, str) and value in artefact.special_values.get(name, ()):
        text = f"{label}: {artefact.special_values[name][value].removesuffix('.')}."
    elif own.text and (isinstance(value, str) or own.side * direction >= 0):
        text = own.text
    elif isinstance(value, str):
        text = f"{label} ({YES_OR_NO.get(value) or _with_spaces(value)}) {WORDS_BY_DIRECTION[0]}."
    else:
        text = f"{label} ({value:.12g}) {WORDS_BY_DIRECTION[direction]}."
    return given_reason(name, value, text, own.code)


def _with_spaces(text: str) -> str:
    return text.replace("_", " ")


def _costs_or_policy_reason(action: str, decided_by: str) -> GivenReason:
    if decided_by == "expected_cost":
        return given_reason("costs", None, BY_COSTS[action], "costs")
    return given_reason("policy", None, BY_POLICY, "policy")
