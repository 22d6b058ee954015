"""The engine's steps that may make the model's choice stricter, and never more lenient.

To add a step, write a function like `_out_of_range`, and put it in `RESTRICTING_STEPS` under a new
`RuleName`. The engine applies it, names it as the decision's `rule`, and gives its reasons.
It holds for the versions that are made from then on, so earlier decisions still replay.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Cases, stricter
from cssvm.scoring import FeatureRows
from service.core.errors import Unavailable
from service.core.overlay import APPROVE_BAD, DECLINE_BAD, Verdicts
from service.core.values import as_number
from service.decisions.reasons import GivenReason, feature_label, given_reason, shown_value
from service.decisions.rule_reasons import Grounds, grounds_of_rule
from service.models.artefacts import Artefact

# The step that chose an action. The first three are the model's own.
RuleName = Literal["expected_cost", "svm_sign", "limits", "policy_rule", "out_of_range"]

OUT_OF_RANGE = "out_of_range"
TOO_LITTLE_KNOWN = "Too much of the application was left empty to assess it."
NO_LOSS = "The loss on default is given as 0, unlike that of any past loan."
FAR_OUTSIDE = "is far outside the range of past applications."


class ScoredRows(NamedTuple):
    """What a step may read."""

    version: Artefact
    features: FeatureRows
    probability_bad: NDArray
    costs_before_adjust: NDArray
    # The scores and the adjusted costs.
    cases: Cases
    verdicts: Verdicts


class Restriction(NamedTuple):
    """What one step makes of some rows."""

    # For each row, the most favourable action that the step allows.
    allowed: NDArray
    # Given a row that may not be approved, says why.
    grounds: Callable[[int], Grounds]


class _Doubt(NamedTuple):
    """How an application is unlike the training rows."""

    cause: Literal["missing", "far_number", "no_loss"]
    # Of a number that is far outside its training range.
    feature: str = ""
    value: float = 0.0


MOSTLY_MISSING = _Doubt("missing")
WITHOUT_LOSS = _Doubt("no_loss")


def _policy_rules(rows: ScoredRows) -> Restriction | None:
    """Each row gets the strictest verdict of the lender's own rules."""
    if not rows.version.overlay.rules:
        return None
    by_rule = rows.verdicts.allowed
    bars_some_row = (by_rule != POSITIVE).any(axis=1)
    if not bars_some_row.any():
        return None
    allowed = reduce(stricter, by_rule[bars_some_row])

    def grounds(row: int) -> Grounds:
        verdicts = by_rule[:, row].tolist()
        strictest = allowed.item(row)
        return joined(
            grounds_of_rule(rows.version, rows.verdicts, place, row)
            for place, verdict in enumerate(verdicts)
            if verdict == strictest
        )

    return Restriction(allowed, grounds)


def _out_of_range(rows: ScoredRows) -> Restriction | None:
    """Refer the applications that are too unlike the training rows to be approved unseen."""
    if not rows.version.overlay.refers_out_of_range:
        return None
    # Of a row's several doubts the last is kept, since it tells a reviewer most.
    doubts = _without_loss(rows) | _far_numbers(rows) | _mostly_missing(rows)
    if not doubts:
        return None
    allowed = np.full(len(rows.cases), POSITIVE)
    allowed[list(doubts)] = REFER
    return Restriction(allowed, lambda row: Grounds([_doubt_reason(rows.version, doubts[row])]))


# Each gives None if it lets every row be approved. Where two agree, the first is named.
RESTRICTING_STEPS: dict[RuleName, Callable[[ScoredRows], Restriction | None]] = {
    "policy_rule": _policy_rules,
    "out_of_range": _out_of_range,
}


def find_restrictions(rows: ScoredRows) -> dict[RuleName, Restriction]:
    """By step, for those of the version's steps that bar some approval."""
    restrictions = {}
    for name in cast("tuple[RuleName, ...]", rows.version.steps):
        if name not in RESTRICTING_STEPS:
            raise Unavailable("This version was made by a later release; upgrade cssvm.")
        if restriction := RESTRICTING_STEPS[name](rows):
            restrictions[name] = restriction
    return restrictions


def ceiling_of(allowed_by_step: Iterable[NDArray]) -> NDArray | None:
    """The most favourable action that all the steps allow each row, or None if there are none."""
    ceiling = None
    for allowed in allowed_by_step:
        ceiling = allowed if ceiling is None else stricter(ceiling, allowed)
    return ceiling


def joined(several: Iterable[Grounds]) -> Grounds:
    reasons = []
    blames_risk = False
    inputs: frozenset[str] = frozenset()
    for grounds in several:
        reasons += grounds.reasons
        blames_risk |= grounds.blames_risk
        inputs |= grounds.inputs
    return Grounds(reasons, blames_risk, inputs)


def _doubt_reason(version: Artefact, doubt: _Doubt) -> GivenReason:
    if doubt.cause == "missing":
        return given_reason("policy", None, TOO_LITTLE_KNOWN, OUT_OF_RANGE)
    if doubt.cause == "no_loss":
        return given_reason("costs", None, NO_LOSS, OUT_OF_RANGE)
    shown = shown_value(version, doubt.feature, doubt.value)
    text = f"{feature_label(version, doubt.feature)} ({shown}) {FAR_OUTSIDE}"
    return given_reason(doubt.feature, as_number(doubt.value), text, OUT_OF_RANGE)


def _without_loss(rows: ScoredRows) -> dict[int, _Doubt]:
    if rows.version.training_range.has_zero_loss:
        return {}
    stated = rows.costs_before_adjust
    is_zero = stated[:, APPROVE_BAD] == stated[:, DECLINE_BAD]
    if rows.version.overlay.adjust:
        adjusted = np.asarray(rows.cases.costs)
        is_zero |= adjusted[:, APPROVE_BAD] == adjusted[:, DECLINE_BAD]
    return dict.fromkeys(is_zero.nonzero()[0].tolist(), WITHOUT_LOSS)


def _far_numbers(rows: ScoredRows) -> dict[int, _Doubt]:
    found = rows.version.feature_ranges.far_numbers(rows.features.numbers)
    return {row: _Doubt("far_number", feature, value) for row, feature, value in found}


def _mostly_missing(rows: ScoredRows) -> dict[int, _Doubt]:
    names = rows.version.model_inputs
    if not names:
        return {}
    usual = max(len(names) // 2, rows.version.training_range.most_missing)
    missing = rows.version.feature_ranges.missing_inputs(rows.features.numbers)
    is_too_empty = missing > min(usual, len(names) - 1)
    return dict.fromkeys(is_too_empty.nonzero()[0].tolist(), MOSTLY_MISSING)
