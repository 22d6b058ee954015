"""The engine: the one function that decides. It reads no database, clock or request.

Serving, replay, back-tests and a training's evaluation all call `decide`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, REFER, Cases, DecisionRule, stricter
from cssvm.scoring import Assessment, Columns, FeatureRows
from service.core.compiler import Values
from service.core.formulas import FormulaError
from service.core.overlay import Verdicts
from service.decisions.causes import ModelChoices, true_reasons
from service.decisions.earlier_reasons import earlier_reasons
from service.decisions.offers import GivenOffer, find_offers
from service.decisions.reasons import GivenReason
from service.decisions.restrictions import (
    Restriction,
    RuleName,
    ScoredRows,
    ceiling_of,
    find_restrictions,
    joined,
)
from service.decisions.rule_reasons import Grounds
from service.models.artefacts import Artefact

Action = Literal["approve", "decline", "refer"]
# How much to say of each decision. Each takes longer than the one before. Offers come with reasons.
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
    # Gives some rows' values of the features that offers need. Only declined rows are asked for.
    read_for_offers: Callable[[list[int]], Columns] | None = None
    # `Encoder.as_numbers` of the columns, if it is already known.
    numbers: NDArray | None = None


@dataclass(slots=True)
class Decisions:
    """What the engine made of some `Inputs`."""

    assessment: Assessment
    costs_before_adjust: NDArray
    # At the adjusted costs. Their ceiling is what the restrictions allow.
    cases: Cases
    verdicts: Verdicts
    restrictions: dict[RuleName, Restriction]
    # By row, why `adjust` had no result. Such a row's decision is void.
    errors: dict[int, FormulaError]
    actions: NDArray
    # The step that chose each action.
    decided_by: list[RuleName]
    # By row. An approval has none.
    reasons: dict[int, list[GivenReason]] = field(default_factory=dict)
    contributions: dict[int, dict[str, float]] = field(default_factory=dict)
    # By row, for every decline of a version whose policy has offers.
    offers: dict[int, list[GivenOffer]] = field(default_factory=dict)

    def without_rules(self, places: list[int]) -> Cases:
        """The cases as they would be if the policy lacked the rules at these places."""
        other_rules = np.delete(self.verdicts.allowed, places, axis=0)
        barring = [allowed for allowed in other_rules if (allowed != POSITIVE).any()]
        other_steps = [
            restriction.allowed
            for name, restriction in self.restrictions.items()
            if name != "policy_rule"
        ]
        return replace(self.cases, ceiling=ceiling_of([*barring, *other_steps]))


def decide(version: Artefact, inputs: Inputs, detail: Detail = "actions") -> Decisions:
    # Score.
    rows = version.scorer.rows(inputs.columns, inputs.numbers)
    assessment = inputs.assessment or version.scorer.assess_rows(rows, inputs.costs)
    risks = assessment.probability_negative

    # Complete the costs, and adjust them.
    stated = np.where(np.isnan(inputs.costs), assessment.estimated_costs, inputs.costs)
    costs, errors = version.overlay.adjusted(stated, inputs.policy_rows)

    # Let the model choose.
    cases = Cases(1.0 - risks, costs, assessment.score)
    choices = version.rule.decide(cases)

    # Apply the policy's rules, and the other steps that can make a choice stricter.
    verdicts = version.overlay.verdicts(inputs.policy_rows, costs, risks)
    scored = ScoredRows(version, rows, risks, stated, cases, verdicts)
    restrictions = find_restrictions(scored)
    ceiling = ceiling_of(restriction.allowed for restriction in restrictions.values())
    actions = choices if ceiling is None else stricter(choices, ceiling)

    decisions = Decisions(
        assessment=assessment,
        costs_before_adjust=stated,
        cases=cases if ceiling is None else replace(cases, ceiling=ceiling),
        verdicts=verdicts,
        restrictions=restrictions,
        errors=errors,
        actions=actions,
        decided_by=_decided_by(version.rule, cases, choices, actions, restrictions),
    )
    if detail == "actions":
        return decisions

    # Look for other terms on which a decline would be approved.
    if version.overlay.offers:
        decisions.offers = find_offers(version, inputs, decisions, decide)

    # Explain.
    decisions.reasons = _reasons(version, rows, decisions)
    if detail == "contributions":
        decisions.contributions = _contributions(version, rows, assessment.score)
    return decisions


def _decided_by(
    rule: DecisionRule,
    cases: Cases,
    choices: NDArray,
    actions: NDArray,
    restrictions: dict[RuleName, Restriction],
) -> list[RuleName]:
    """The step that chose each action. `choices` are the model's, before the restrictions."""
    own_name: RuleName = "svm_sign" if rule.by_sign else "expected_cost"
    names: list[RuleName] = [
        "expected_cost" if choice == REFER else own_name for choice in choices.tolist()
    ]
    if rule.limited:
        for row in _rows_where(choices != rule.without_limits().decide(cases)):
            names[row] = "limits"
    # In reverse, so that the first step to give an action is the one that is named.
    for name, restriction in reversed(restrictions.items()):
        for row in _rows_where((actions != choices) & (actions == restriction.allowed)):
            names[row] = name
    return names


def _reasons(
    version: Artefact, features: FeatureRows, decisions: Decisions
) -> dict[int, list[GivenReason]]:
    """A row's reasons are those of every restriction that gives its action, then the model's."""
    grounds = _grounds_of_restrictions(decisions)
    # The model's reasons are true only of an action that it would have taken by itself.
    own_rows = [
        row
        for row, action in enumerate(decisions.actions.tolist())
        if action != POSITIVE and decisions.decided_by[row] not in decisions.restrictions
    ]
    if not (own_rows or grounds):
        return {}
    choices = ModelChoices(own_rows, decisions.cases, decisions.actions, decisions.decided_by)
    if version.gives_earlier_reasons:
        return earlier_reasons(version, features, choices, grounds)
    return true_reasons(version, features, decisions.assessment, choices, grounds)


def _grounds_of_restrictions(decisions: Decisions) -> dict[int, Grounds]:
    by_row: dict[int, list[Grounds]] = {}
    for restriction in decisions.restrictions.values():
        gives_action = (restriction.allowed == decisions.actions) & (decisions.actions != POSITIVE)
        for row in _rows_where(gives_action):
            by_row.setdefault(row, []).append(restriction.grounds(row))
    return {row: joined(several) for row, several in by_row.items()}


def _contributions(
    version: Artefact, features: FeatureRows, scores: NDArray
) -> dict[int, dict[str, float]]:
    by_row = version.explainer.explain(features, scores).contributions.tolist()
    return {
        row: dict(zip(version.required, amounts, strict=True)) for row, amounts in enumerate(by_row)
    }


def _rows_where(mask: NDArray) -> list[int]:
    return mask.nonzero()[0].tolist()
