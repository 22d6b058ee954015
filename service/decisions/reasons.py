"""The principal reasons for a decline or a referral, in words for the applicant."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, Cases
from cssvm.scoring import Columns, Scorecard
from service.core.compiler import Unknown
from service.core.overlay import ACTION_CODES, OverlayRule, Verdicts
from service.core.values import Value, as_number
from service.decisions.doubts import Doubt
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
BY_RULE = {
    "decline": "The application does not meet the lender's rule {name!r}.",
    "refer": "The lender's rule {name!r} calls for a review.",
}
OUT_OF_RANGE = "out_of_range"
TOO_LITTLE_KNOWN = "Too much of the application was left empty to assess it."
NO_LOSS = "The loss on default is given as 0, unlike that of any past loan."
FAR_OUTSIDE = "is far outside the range of past applications."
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


class _Effects(NamedTuple):
    """Each array has a column for each feature."""

    contributions: NDArray
    # Against the reference applicant.
    harms: NDArray
    # 1 where a number is too high, and -1 where it is too low.
    directions: NDArray


def model_reasons(
    artefact: Artefact,
    columns: Columns,
    encoded: NDArray | None,
    choices: ModelChoices,
    with_contributions: bool,
) -> tuple[dict[int, list[GivenReason]], dict[int, dict[str, float]]]:
    """By row: the reasons for the model's own choices, and if asked every row's contributions."""
    rows = list(range(len(choices.cases)) if with_contributions else choices.actions)
    if not rows:
        return {}, {}
    names = artefact.required
    values = {name: [columns[name][row] for row in rows] for name in names or columns}
    if isinstance(artefact.scorer.svm, Scorecard):
        effects = _scorecard_effects(artefact.scorer.svm, values)
    else:
        assert encoded is not None
        effects = _kernel_effects(artefact, encoded[rows], choices.cases.checked_scores[rows])
    principal = _principal_features(artefact, effects.harms)
    features_are_cause = (effects.harms.sum(axis=1) > 0).tolist()
    costs_matter = _costs_matter(artefact, choices.cases, rows).tolist()
    directions = effects.directions.tolist()

    def reasons(place: int, row: int) -> list[GivenReason]:
        found = [
            _feature_reason(artefact, names[at], values[names[at]][place], directions[place][at])
            for at in principal[place]
        ]
        other = _costs_or_policy_reason(choices.actions[row], choices.decided_by[row])
        if not (found and features_are_cause[place]):
            found.insert(0, other)
        elif costs_matter[place]:
            found.insert(MAX_REASONS - 1, other)
        return found[:MAX_REASONS]

    by_row = {row: reasons(place, row) for place, row in enumerate(rows) if row in choices.actions}
    if not with_contributions:
        return by_row, {}
    amounts = enumerate(effects.contributions.tolist())
    return by_row, {row: dict(zip(names, own, strict=True)) for row, own in amounts}


def policy_reasons(
    artefact: Artefact,
    row: int,
    action: str,
    verdicts: Verdicts,
    doubts: Mapping[int, Doubt],
    of_model: list[GivenReason],
) -> list[GivenReason]:
    """Every rule or doubt that gives the row's final action, and then the model's reasons."""
    rules = artefact.overlay.rules
    allowed = verdicts.allowed[:, row].tolist()
    giving = [place for place, each in enumerate(allowed) if each == ACTION_CODES[action]]
    first = [
        _rule_reason(artefact, rules[place], verdicts.unknown.get((place, row))) for place in giving
    ]
    if action == "refer" and row in doubts:
        first.append(_doubt_reason(artefact, doubts[row]))
    return [*first, *of_model][: max(MAX_REASONS, len(first))]


def _rule_reason(artefact: Artefact, rule: OverlayRule, unknown: Unknown | None) -> GivenReason:
    if unknown is None or rule.if_unknown == "fire":
        text = rule.reason or BY_RULE[rule.then].format(name=rule.name)
        return _reason("policy", None, text, rule.name)
    cause = unknown.in_words(lambda name: artefact.labels.get(name, name))
    text = f"The lender's rule {rule.name!r} could not be checked, because {cause}."
    return _reason(next(iter(unknown.features), "policy"), None, text, rule.name)


def _doubt_reason(artefact: Artefact, doubt: Doubt) -> GivenReason:
    if doubt.cause == "missing":
        return _reason("policy", None, TOO_LITTLE_KNOWN, OUT_OF_RANGE)
    if doubt.cause == "no_loss":
        return _reason("costs", None, NO_LOSS, OUT_OF_RANGE)
    text = f"{_label(artefact, doubt.feature)} ({doubt.value:.12g}) {FAR_OUTSIDE}"
    return _reason(doubt.feature, as_number(doubt.value), text, OUT_OF_RANGE)


def _costs_matter(artefact: Artefact, cases: Cases, rows: list[int]) -> NDArray:
    """Whether each row's costs are part of the cause, as either of two what-if cases shows.

    1. Even a safe applicant would not be approved at its costs.
    2. It would be approved at the usual costs.
    """
    safe = artefact.safe_applicant
    count = len(rows)
    probability = [safe.probability_positive.repeat(count), np.asarray(cases.probability)[rows]]
    costs = [np.asarray(cases.costs)[rows], artefact.usual_costs.repeat(count, axis=0)]
    scores = [safe.score.repeat(count), cases.checked_scores[rows]]
    what_ifs = Cases(np.concatenate(probability), np.concatenate(costs), np.concatenate(scores))
    if_safe, at_usual_costs = artefact.rule.decide(what_ifs).reshape(2, -1)
    return (if_safe != POSITIVE) | (at_usual_costs == POSITIVE)


def _scorecard_effects(card: Scorecard, columns: Columns) -> _Effects:
    points, if_lower, if_higher = card.explain(columns)
    harms = np.array([card.reference[name] for name in card.features]) - points
    # A number has a direction only if moving it one way, and not the other, would help much.
    return _Effects(points, harms, 1 * (if_lower > harms / 4) - (if_higher > harms / 4))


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


def _kernel_effects(artefact: Artefact, encoded: NDArray, scores: NDArray) -> _Effects:
    attribution, starts = artefact.attribution, artefact.scorer.encoder.starts[:-1]
    by_column = attribution.effects(encoded, scores)
    effects = np.add.reduceat(by_column, starts, axis=1)
    # There is none if most of the harm comes from the missing-value flag, as when having any
    # months since arrears is worse than having none.
    has_direction = by_column[:, starts] < effects / 2
    sides = np.sign(encoded - attribution.reference)[:, starts].astype(int)
    return _Effects(effects, -effects, sides * has_direction)


def _feature_reason(artefact: Artefact, name: str, value: Value, direction: int) -> GivenReason:
    """A text such as "Income is too low" would be untrue of a missing, special or high value."""
    label = _label(artefact, name)
    value = as_number(value) if type(value) is float else value  # 5.0 is 5
    own = artefact.reason_codes.get(name) or CodedReason(name)
    if value is None:
        text = f"{label} was not provided."
    elif not isinstance(value, str) and value in artefact.special_values.get(name, ()):
        text = f"{label}: {artefact.special_values[name][value].removesuffix('.')}."
    elif own.text and (isinstance(value, str) or own.side * direction >= 0):
        text = own.text
    elif isinstance(value, str):
        text = f"{label} ({YES_OR_NO.get(value) or _plain(value)}) {WORDS_BY_DIRECTION[0]}."
    else:
        text = f"{label} ({value:.12g}) {WORDS_BY_DIRECTION[direction]}."
    return _reason(name, value, text, own.code)


def _label(artefact: Artefact, name: str) -> str:
    return artefact.labels.get(name) or _plain(name[0].upper() + name[1:])


def _plain(text: str) -> str:
    return text.replace("_", " ")


def _costs_or_policy_reason(action: str, decided_by: str) -> GivenReason:
    if decided_by == "expected_cost":
        return _reason("costs", None, BY_COSTS[action], "costs")
    return _reason("policy", None, BY_POLICY, "policy")


def _reason(feature: str, value: Value, text: str, code: str) -> GivenReason:
    return {"feature": feature, "value": value, "text": text, "code": code}
