"""The reasons that a policy rule gives: the lender's own text, or else the inputs that fired it."""

from typing import NamedTuple, cast

from service.core.compiler import Unknown
from service.core.overlay import STAKES, OverlayRule, Verdicts
from service.core.triggers import Input, Row
from service.decisions.reasons import GivenReason, given_reason, mention, value_reason
from service.models.artefacts import Artefact

SIDES = {1: "is above", 0: "is outside", -1: "is below"}
ACCEPTED = {
    "decline": "what the lender accepts for this application",
    "refer": "what the lender accepts without a review",
}
# For a comparison of several inputs. The others follow.
ACCEPTED_WITH = {"decline": "what the lender accepts", "refer": ACCEPTED["refer"]}
# The `feature` of a reason about the loan's terms.
TERMS = "costs"
AS_REQUESTED = "At the amount, rate and term requested"
STAKE_NAMES = {"gain": "the loan's return", "loss": "the possible loss"}
STAKE_OPENINGS = {"gain": AS_REQUESTED, "loss": "At the amount requested"}
# The `feature` of a reason about the risk as a whole.
RISK = "probability_bad"
RISK_LABEL = "The estimated risk of default"
RISK_TOO_HIGH = f"{RISK_LABEL} is too high."
RISK_TOO_HIGH_BECAUSE = f"{RISK_LABEL} is too high, for the reasons that follow."
# Only for a condition that reads nothing, and so catches everybody.
FOR_EVERYBODY = {
    "decline": "The lender is not granting loans of this kind at present.",
    "refer": "At present, every application calls for a review.",
}


class Grounds(NamedTuple):
    """Why a step bars one row's approval."""

    reasons: list[GivenReason]
    # Whether a high risk is among its causes. The features that raise the risk are then added.
    blames_risk: bool = False
    # The features that made a rule fire, and TERMS for a gain or a loss. Its text may name none.
    inputs: frozenset[str] = frozenset()


def grounds_of_rule(version: Artefact, verdicts: Verdicts, place: int, row: int) -> Grounds:
    """For the rule at this place, which bars this row's approval."""
    overlay = version.overlay
    rule = overlay.rules[place]
    if unknown := verdicts.unknown.get((place, row)):
        return Grounds(_unchecked(version, rule, unknown), inputs=frozenset(unknown.features))

    values = Row(verdicts.features[row], verdicts.figures[row])
    comparisons = overlay.triggers[place].find(values, {**values.figures, **overlay.at_no_risk})
    triggers = [trigger for comparison in comparisons for trigger in comparison.items()]
    blames_risk = any(_is_risk(read) and direction > 0 for read, direction in triggers)
    inputs = frozenset(_feature_of(read) for read, _ in triggers if not _is_risk(read))
    if rule.reason:
        return Grounds([_own_reason(rule, rule.reason)], blames_risk, inputs)
    reasons = [
        reason
        for comparison in comparisons
        for reason in _comparison_reasons(version, rule, values, comparison)
    ]
    if blames_risk:
        reasons.append(given_reason(RISK, None, RISK_TOO_HIGH, rule.name))
    elif triggers and not reasons:
        text = f"{RISK_LABEL} {SIDES[0]} {ACCEPTED[rule.then]}."
        reasons.append(given_reason(RISK, None, text, rule.name))
    return Grounds(reasons or [_own_reason(rule, FOR_EVERYBODY[rule.then])], blames_risk, inputs)


def _is_risk(read: Input) -> bool:
    return read.is_figure and read.name not in STAKES


def _feature_of(read: Input) -> str:
    return TERMS if read.is_figure else read.name


def _own_reason(rule: OverlayRule, text: str) -> GivenReason:
    return given_reason("policy", None, text, rule.name)


def _comparison_reasons(
    version: Artefact, rule: OverlayRule, values: Row, comparison: dict[Input, int]
) -> list[GivenReason]:
    """One for all its inputs, since in `amount / price > 0.9` neither is at fault alone."""
    directions = {read: side for read, side in comparison.items() if not _is_risk(read)}
    if len(directions) < 2 or any(values.value_of(read) is None for read in directions):
        return [
            _input_reason(version, rule, values, read, f"{SIDES[side]} {ACCEPTED[rule.then]}")
            for read, side in directions.items()
        ]
    # An input that is too high leads, as the amount does in `price < amount`.
    subject, *others = sorted(directions, key=lambda read: -directions[read])
    side = directions[subject]
    is_relative = all(directions[read] * side < 0 for read in others)
    link = " in relation to" if is_relative else ", given"
    mentions = " and ".join(_mention_of(version, values, read) for read in others)
    words = f"{SIDES[side]} {ACCEPTED_WITH[rule.then]}{link} {mentions}"
    return [_input_reason(version, rule, values, subject, words)]


def _mention_of(version: Artefact, values: Row, read: Input) -> str:
    if read.is_figure:
        return STAKE_NAMES[read.name]
    return mention(version, read.name, cast("float | str", values.value_of(read)))


def _input_reason(
    version: Artefact, rule: OverlayRule, values: Row, read: Input, words: str
) -> GivenReason:
    if read.is_figure:
        text = f"{STAKE_OPENINGS[read.name]}, {STAKE_NAMES[read.name]} {words}."
        return given_reason(TERMS, None, text, rule.name)
    return value_reason(version, read.name, values.features.get(read.name), words, rule.name)


def _unchecked(version: Artefact, rule: OverlayRule, unknown: Unknown) -> list[GivenReason]:
    if rule.if_unknown == "fire" and rule.reason:
        return [_own_reason(rule, rule.reason)]
    if rule.if_unknown == "fire" and unknown.cause in ("absent", "null"):
        return [value_reason(version, name, None, "", rule.name) for name in unknown.features]
    cause = unknown.in_words(lambda name: version.labels.get(name, name))
    # A decline's reasons go into the letter, where a rule's name would mean nothing.
    is_decline = rule.if_unknown == "fire" and rule.then == "decline"
    what = "The application" if is_decline else f"The lender's rule {rule.name!r}"
    text = f"{what} could not be checked, because {cause}."
    return [given_reason(next(iter(unknown.features), "policy"), None, text, rule.name)]
