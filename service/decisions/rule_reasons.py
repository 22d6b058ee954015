"""The reasons that a policy rule gives: the lender's own text, or else the inputs that fired it."""

from typing import NamedTuple

from service.core.compiler import Unknown
from service.core.overlay import STAKES, OverlayRule, Verdicts
from service.core.triggers import Input, Row
from service.decisions.reasons import GivenReason, given_reason, value_reason
from service.models.artefacts import Artefact

SIDES = {1: "is above", 0: "is outside", -1: "is below"}
ACCEPTED = {
    "decline": "what the lender accepts for this application",
    "refer": "what the lender accepts without a review",
}
STAKE_LABELS = {"gain": "What this loan would earn", "loss": "What this loan could lose"}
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


def grounds_of_rule(version: Artefact, verdicts: Verdicts, place: int, row: int) -> Grounds:
    """For the rule at this place, which bars this row's approval."""
    overlay = version.overlay
    rule = overlay.rules[place]
    if unknown := verdicts.unknown.get((place, row)):
        return Grounds(_unchecked(version, rule, unknown))
    if rule.reason and not overlay.reads_risk[place]:
        return Grounds([_own_reason(rule, rule.reason)])

    values = Row(verdicts.features[row], verdicts.figures[row])
    triggers = overlay.triggers[place].find(values, {**values.figures, **overlay.at_no_risk})
    blames_risk = any(_is_risk(read) and direction > 0 for read, direction in triggers.items())
    if rule.reason:
        return Grounds([_own_reason(rule, rule.reason)], blames_risk)
    reasons = [
        _input_reason(version, rule, values, read, direction)
        for read, direction in triggers.items()
        if not _is_risk(read)
    ]
    if blames_risk:
        reasons.append(given_reason(RISK, None, RISK_TOO_HIGH, rule.name))
    elif triggers and not reasons:
        text = f"{RISK_LABEL} {SIDES[0]} {ACCEPTED[rule.then]}."
        reasons.append(given_reason(RISK, None, text, rule.name))
    return Grounds(reasons or [_own_reason(rule, FOR_EVERYBODY[rule.then])], blames_risk)


def _is_risk(read: Input) -> bool:
    return read.is_figure and read.name not in STAKES


def _own_reason(rule: OverlayRule, text: str) -> GivenReason:
    return given_reason("policy", None, text, rule.name)


def _input_reason(
    version: Artefact, rule: OverlayRule, values: Row, read: Input, direction: int
) -> GivenReason:
    words = f"{SIDES[direction]} {ACCEPTED[rule.then]}"
    if read.is_figure:
        return given_reason("costs", None, f"{STAKE_LABELS[read.name]} {words}.", rule.name)
    return value_reason(version, read.name, values.features.get(read.name), words, rule.name)


def _unchecked(version: Artefact, rule: OverlayRule, unknown: Unknown) -> list[GivenReason]:
    if rule.if_unknown == "fire" and rule.reason:
        return [_own_reason(rule, rule.reason)]
    if rule.if_unknown == "fire" and unknown.cause in ("absent", "null"):
        return [value_reason(version, name, None, "", rule.name) for name in unknown.features]
    cause = unknown.in_words(lambda name: version.labels.get(name, name))
    text = f"The lender's rule {rule.name!r} could not be checked, because {cause}."
    return [given_reason(next(iter(unknown.features), "policy"), None, text, rule.name)]
