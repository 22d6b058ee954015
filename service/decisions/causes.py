"""Finding what caused a decline or a referral: a rule, the applicant's risk, or the loan's terms.

To tell the last two apart, the decision rule is asked about cases that differ in one of them.
So costs, cut-offs, surcharges and the score's sign are all judged in the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, Cases
from cssvm.scoring import Assessment, FeatureRows
from service.core.overlay import APPROVE_BAD, DECLINE_BAD
from service.decisions.reasons import GivenReason, given_reason, risk_reasons
from service.decisions.rule_reasons import (
    AS_REQUESTED,
    RISK,
    RISK_TOO_HIGH,
    RISK_TOO_HIGH_BECAUSE,
    TERMS,
    Grounds,
)
from service.models.artefacts import Artefact
from service.models.principal_reasons import MAX_REASONS
from service.models.yardsticks import COSTS, PROBABILITY, SCORE

# A loan is large if its loss is over this many times the usual one.
LARGE_LOSS = 1.1
TOO_SMALL = "The loan requested is too small to be offered on these terms."
TOO_LITTLE = f"{AS_REQUESTED}, the loan would earn too little for what could be lost."
RISK_NOT_COVERED = f"{AS_REQUESTED}, the loan would earn too little to cover its risk."
MUCH_AT_STAKE = "The amount at stake in this loan calls for a review."
LITTLE_EARNED = f"{AS_REQUESTED}, the loan's low return calls for a review."


class ModelChoices(NamedTuple):
    """The declines and referrals that the model chose by itself."""

    rows: list[int]
    # These are of all the rows.
    cases: Cases
    actions: NDArray
    decided_by: Sequence[str]


class _Blame(NamedTuple):
    """Why the model chose one row's action."""

    on_risk: bool = False
    # What is said of the terms, if they are a cause.
    terms: str | None = None
    terms_come_first: bool = False


class _Facts(NamedTuple):
    """All that the blame for one row's action depends on."""

    is_declined: bool
    is_by_limits: bool
    terms_fired_a_rule: bool
    is_large: bool
    is_risky: bool
    # Whether the model would approve in each of `Yardsticks.what_ifs`.
    without_review: bool
    on_usual_loan: bool
    on_largest_loan: bool
    on_well_priced_loan: bool
    of_median_applicant: bool
    of_safe_applicant: bool
    of_flawless_applicant: bool
    of_safe_applicant_on_usual_loan: bool
    of_flawless_applicant_on_usual_loan: bool


NO_GROUNDS = Grounds([])
NO_BLAME = _Blame()


def true_reasons(
    artefact: Artefact,
    features: FeatureRows,
    assessment: Assessment,
    choices: ModelChoices,
    grounds: Mapping[int, Grounds],
) -> dict[int, list[GivenReason]]:
    """By row. `grounds` are those of the restrictions that give a row its action."""
    blame = _find_blame(artefact, choices, grounds)
    risky_rows = {row for row in blame if blame[row].on_risk}
    risky_rows |= {row for row in grounds if grounds[row].blames_risk}
    of_risk = risk_reasons(artefact, features, assessment, sorted(risky_rows))
    return {
        row: _in_order(grounds.get(row, NO_GROUNDS), of_risk.get(row, []), blame.get(row, NO_BLAME))
        for row in blame.keys() | grounds.keys()
    }


def _in_order(grounds: Grounds, of_risk: list[GivenReason], blame: _Blame) -> list[GivenReason]:
    """All of the steps' reasons, and then as many of the model's as there is room for."""
    of_steps = grounds.reasons
    # Once a feature has fired a rule, the model need not repeat it, and must not contradict it.
    named = grounds.inputs | {reason["feature"] for reason in of_steps}
    of_risk = [reason for reason in of_risk if reason["feature"] not in named]
    of_terms = []
    if blame.terms and TERMS not in named:
        of_terms.append(given_reason(TERMS, None, blame.terms, TERMS))
    room = max(MAX_REASONS - len(of_steps), 0)

    if RISK in named and of_risk:
        return _with_lead_in(of_steps) + of_risk[: max(room, 1)]
    of_risk = of_risk[: max(room - len(of_terms), 1)]
    of_model = of_terms + of_risk if blame.terms_come_first else of_risk + of_terms
    # No feature can be named if the applicant has the best value of every one.
    return of_steps + of_model[:room] or [given_reason(RISK, None, RISK_TOO_HIGH, RISK)]


def _with_lead_in(of_steps: list[GivenReason]) -> list[GivenReason]:
    """A rule's word on the risk goes last, where it leads in to the features that raise it."""
    others = [reason for reason in of_steps if reason["text"] != RISK_TOO_HIGH]
    codes = [reason["code"] for reason in of_steps if reason["text"] == RISK_TOO_HIGH]
    return others + [given_reason(RISK, None, RISK_TOO_HIGH_BECAUSE, code) for code in codes]


def _find_blame(
    artefact: Artefact, choices: ModelChoices, grounds: Mapping[int, Grounds]
) -> dict[int, _Blame]:
    rows, cases, actions, decided_by = choices
    if not rows:
        return {}
    own = _as_table(cases).take(rows, axis=0)
    is_declined = [actions.item(row) == NEGATIVE for row in rows]
    approvals = _approvals(artefact, own, is_declined)

    yardsticks = artefact.yardsticks
    large_loss = LARGE_LOSS * _loss(yardsticks.usual_costs[0].tolist())
    blame = {}
    for place, (row, case) in enumerate(zip(rows, own.tolist(), strict=True)):
        is_by_limits = decided_by[row] == "limits"
        terms_fired_a_rule = TERMS in grounds.get(row, NO_GROUNDS).inputs
        is_large = _loss(case[COSTS]) > large_loss
        is_risky = case[PROBABILITY] < yardsticks.median_applicant.probability
        blame[row] = _blame_given(
            is_declined[place],
            is_by_limits,
            terms_fired_a_rule,
            is_large,
            is_risky,
            *approvals[place],
        )
    return blame


def _as_table(cases: Cases) -> NDArray:
    table = np.empty((len(cases), COSTS.stop))
    table[:, PROBABILITY] = cases.probability
    table[:, SCORE] = cases.scores
    table[:, COSTS] = cases.costs
    return table


def _approvals(artefact: Artefact, own: NDArray, is_declined: list[bool]) -> list[list[bool]]:
    """For each case in the table, whether the model would approve in each of the what-ifs."""
    what_ifs = artefact.yardsticks.what_ifs
    table = np.where(np.isnan(what_ifs), own[:, None], what_ifs).reshape(-1, own.shape[1])
    cases = Cases(table[:, PROBABILITY], table[:, COSTS], table[:, SCORE])

    rule = artefact.rule
    actions = rule.decide(cases).reshape(len(own), -1)
    if rule.referral:
        unreviewed = replace(rule, referral=None).decide(cases).reshape(len(own), -1)
        # For a decline, it is enough that the loan would be worth granting, if only after a review.
        actions[is_declined] = unreviewed[is_declined]
        actions[:, 0] = unreviewed[:, 0]
    return (actions == POSITIVE).tolist()


@cache
def _blame_given(*truths: bool) -> _Blame:
    """Takes the fields of `_Facts`. Few of their combinations ever occur."""
    facts = _Facts(*truths)
    # A smaller loan would not be worth the fee of a review.
    is_reviewed_for_size = facts.is_large and facts.without_review
    terms_bar_the_safe = facts.of_safe_applicant_on_usual_loan and not facts.of_safe_applicant
    # A strict cut-off bars a safe applicant from any loan, so a flawless one is asked too.
    if facts.of_flawless_applicant_on_usual_loan and not facts.of_flawless_applicant:
        terms_bar_the_safe = True
    # Mending the features would not win this loan, so they must clearly bar an ordinary one too.
    terms_are_hopeless = terms_bar_the_safe or facts.terms_fired_a_rule
    other_terms_would_do = (
        facts.on_usual_loan
        or facts.on_largest_loan
        or is_reviewed_for_size
        or (terms_are_hopeless and facts.on_well_priced_loan)
    )
    if not (other_terms_would_do or terms_bar_the_safe):
        return _Blame(on_risk=True)

    less_risk_would_do = facts.of_median_applicant or (facts.is_risky and facts.of_safe_applicant)
    on_risk = (less_risk_would_do and not terms_are_hopeless) or not other_terms_would_do
    terms = _fault_of_terms(facts, is_beside_risk=on_risk and not terms_bar_the_safe)
    terms_come_first = terms_bar_the_safe or not facts.of_median_applicant
    return _Blame(on_risk, terms, terms_come_first)


def _fault_of_terms(facts: _Facts, is_beside_risk: bool) -> str:
    if not facts.is_declined:
        is_for_size = facts.is_large and not facts.on_largest_loan
        return MUCH_AT_STAKE if is_for_size else LITTLE_EARNED
    if facts.is_by_limits:
        # The loan's expected profit grows with its size, and the surcharge does not.
        return TOO_SMALL
    return RISK_NOT_COVERED if is_beside_risk else TOO_LITTLE


def _loss(costs: list[float]) -> float:
    return costs[APPROVE_BAD] - costs[DECLINE_BAD]
