"""The engine: the one function that decides. It reads no database, clock or request.

Serving, replay, back-tests and a training's evaluation all call `decide`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, REFER, Cases, stricter
from cssvm.scoring import Assessment, Columns, Scorecard
from service.core.compiler import Values
from service.core.formulas import FormulaError
from service.core.overlay import Verdicts
from service.decisions.doubts import Doubt, find_doubts
from service.decisions.reasons import GivenReason, ModelChoices, model_reasons, policy_reasons
from service.models.artefacts import Artefact

Action = Literal["approve", "decline", "refer"]
RuleName = Literal["expected_cost", "svm_sign", "limits", "policy_rule", "out_of_range"]
# How much to say of each decision. Each takes longer than the one before.
Detail = Literal["actions", "reasons", "contributions"]

ACTIONS: dict[int, Action] = {POSITIVE: "approve", NEGATIVE: "decline", REFER: "refer"}


@dataclass(frozen=True)
class Inputs:
    """Some applications, as the version reads them. A row is an application's place, from 0."""

    # The model's features. A missing value is None, or NaN in an array of numbers.
    columns: Columns
    # For each row, the features that the rules and adjustments read.
    policy_rows: Sequence[Values]
    # Four for each row, and NaN where they are to be estimated.
    costs: NDArray
    # If the rows were scored before, as by a fit that never saw them.
    assessment: Assessment | None = None


@dataclass(frozen=True)
class Decisions:
    assessment: Assessment
    costs_before_adjust: NDArray
    # At the adjusted costs. Their ceiling is what the rules and the doubts allow.
    cases: Cases
    verdicts: Verdicts
    doubts: dict[int, Doubt]
    # By row, why `adjust` had no result. Such a row's decision is void.
    errors: dict[int, FormulaError]
    actions: NDArray
    # The step that chose each action.
    decided_by: list[RuleName]
    # By row. An approval has none.
    reasons: dict[int, list[GivenReason]] = field(default_factory=dict)
    contributions: dict[int, dict[str, float]] = field(default_factory=dict)

    def without_rule(self, place: int) -> Cases:
        others = np.delete(self.verdicts.allowed, place, axis=0)
        return replace(self.cases, ceiling=_ceiling(others, self.doubts))


class _Scored(NamedTuple):
    assessment: Assessment
    # None if scoring had no need of the encoded rows.
    encoded: NDArray | None


def decide(version: Artefact, inputs: Inputs, detail: Detail = "actions") -> Decisions:
    assessment, encoded = _score(version, inputs)
    risks = assessment.probability_negative

    stated = np.where(np.isnan(inputs.costs), assessment.estimated_costs, inputs.costs)
    costs, errors = version.overlay.adjusted(stated, inputs.policy_rows)

    cases = Cases(1 - risks, costs, assessment.score)
    choices = version.rule.decide(cases)

    verdicts = version.overlay.verdicts(inputs.policy_rows, costs, risks)
    doubts = find_doubts(version, inputs.columns, stated, costs)
    ceiling = _ceiling(verdicts.allowed, doubts)
    actions = choices if ceiling is None else stricter(choices, ceiling)

    decisions = Decisions(
        assessment=assessment,
        costs_before_adjust=stated,
        cases=cases if ceiling is None else replace(cases, ceiling=ceiling),
        verdicts=verdicts,
        doubts=doubts,
        errors=errors,
        actions=actions,
        decided_by=_decided_by(version, cases, choices, actions, verdicts),
    )
    if detail == "actions":
        return decisions
    return _explained(version, inputs, encoded, decisions, detail == "contributions")


def _score(version: Artefact, inputs: Inputs) -> _Scored:
    if inputs.assessment:
        return _Scored(inputs.assessment, None)
    scorer = version.scorer
    needs_estimates = np.isnan(inputs.costs).any() or scorer.calibration.log_ratio
    if isinstance(scorer.svm, Scorecard) and not needs_estimates:
        scores = scorer.svm.score(inputs.columns)
        log_odds = scorer.calibration.log_odds(scores, np.ones(1))
        return _Scored(Assessment(scores, log_odds, inputs.costs), None)
    encoded = scorer.encoder.encode(inputs.columns)
    return _Scored(scorer.assess_columns(inputs.columns, encoded), encoded)


def _ceiling(allowed: NDArray, doubts: dict[int, Doubt]) -> NDArray | None:
    """The most favourable action for each row, or None if nothing bars an approval."""
    if not doubts and (allowed == POSITIVE).all():
        return None
    ceiling = np.full(allowed.shape[1], POSITIVE)
    ceiling[list(doubts)] = REFER
    barring = allowed[(allowed != POSITIVE).any(axis=1)]
    return reduce(stricter, barring, ceiling)


def _decided_by(
    version: Artefact, cases: Cases, choices: NDArray, actions: NDArray, verdicts: Verdicts
) -> list[RuleName]:
    rule = version.rule
    names = np.where(rule.by_sign & (choices != REFER), "svm_sign", "expected_cost")
    if rule.limited:
        names[choices != rule.without_limits().decide(cases)] = "limits"
    for row in np.flatnonzero(actions != choices):
        by_rule = (verdicts.allowed[:, row] == actions[row]).any()
        names[row] = "policy_rule" if by_rule else "out_of_range"
    return names.tolist()


def _explained(
    version: Artefact,
    inputs: Inputs,
    encoded: NDArray | None,
    decisions: Decisions,
    with_contributions: bool,
) -> Decisions:
    actions = {
        row: ACTIONS[action]
        for row, action in enumerate(decisions.actions.tolist())
        if action != POSITIVE
    }
    # The model's reasons are true only of an action that it would have taken by itself.
    own = {
        row: action
        for row, action in actions.items()
        if decisions.decided_by[row] not in ("policy_rule", "out_of_range")
    }
    choices = ModelChoices(own, decisions.decided_by, decisions.cases)
    of_model, contributions = model_reasons(
        version, inputs.columns, encoded, choices, with_contributions
    )
    reasons = {
        row: policy_reasons(
            version, row, action, decisions.verdicts, decisions.doubts, of_model.get(row, [])
        )
        for row, action in actions.items()
    }
    return replace(decisions, reasons=reasons, contributions=contributions)
