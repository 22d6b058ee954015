"""Finding what caused a decline or a referral: a rule, the applicant's risk, or the loan's terms.

To tell the last two apart, the decision rule is asked about cases that differ in one of them.
So costs, cut-offs, surcharges and the score's sign are all judged in the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, Cases
from cssvm.scoring import FeatureRows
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
    # The reason that names the terms, if they are a cause.
    terms: GivenReason | None = None
    terms_come_first: bool = False


class _Approvals(NamedTuple):
    """For each row, whether the model would approve if one thing were different."""

    without_review: NDArray
    on_usual_loan: NDArray
    on_largest_loan: NDArray
    on_well_priced_loan: NDArray
    of_median_applicant: NDArray
    of_safe_applicant: NDArray
    of_flawless_applicant: NDArray
    # Here both are different.
    of_safe_applicant_on_usual_loan: NDArray
    of_flawless_applicant_on_usual_loan: NDArray


NO_GROUNDS = Grounds([])
NO_BLAME = _Blame()


def true_reasons(
    artefact: Artefact, features: FeatureRows, choices: ModelChoices, grounds: Mapping[int, Grounds]
) -> dict[int, list[GivenReason]]:
    """By row. `grounds` are those of the restrictions that give a row its action."""
    blame = _find_blame(artefact, choices, grounds)
    risky_rows = {row for row in blame if blame[row].on_risk}
    risky_rows |= {row for row in grounds if grounds[row].blames_risk}
    of_risk = risk_reasons(artefact, features, choices.cases.checked_scores, sorted(risky_rows))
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
    of_terms = [blame.terms] if blame.terms and TERMS not in named else []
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
    probability = np.asarray(cases.probability)[rows]
    costs = np.asarray(cases.costs)[rows]
    is_declined = actions[rows] == NEGATIVE
    approved = _approvals(artefact, probability, costs, cases.checked_scores[rows], is_declined)
    yardsticks = artefact.yardsticks

    is_large = _loss(costs) > LARGE_LOSS * _loss(yardsticks.usual_costs)
    # A smaller loan would not be worth the fee of a review.
    is_reviewed_for_size = is_large & approved.without_review
    other_terms_would_do = approved.on_usual_loan | approved.on_largest_loan | is_reviewed_for_size

    terms_bar_the_safe = approved.of_safe_applicant_on_usual_loan & ~approved.of_safe_applicant
    # A strict cut-off bars a safe applicant from any loan, so a flawless one is asked too.
    terms_bar_the_safe |= (
        approved.of_flawless_applicant_on_usual_loan & ~approved.of_flawless_applicant
    )
    terms_fired_a_rule = [TERMS in grounds.get(row, NO_GROUNDS).inputs for row in rows]
    # Mending the features would not win this loan, so they must clearly bar an ordinary one too.
    terms_are_hopeless = terms_bar_the_safe | terms_fired_a_rule
    other_terms_would_do |= terms_are_hopeless & approved.on_well_priced_loan

    is_risky = probability < yardsticks.median_applicant.probability
    less_risk_would_do = approved.of_median_applicant | (is_risky & approved.of_safe_applicant)
    on_risk = (less_risk_would_do & ~terms_are_hopeless) | ~other_terms_would_do
    on_terms = other_terms_would_do | terms_bar_the_safe
    terms_come_first = terms_bar_the_safe | (other_terms_would_do & ~approved.of_median_applicant)

    def text(place: int, row: int) -> str:
        if not is_declined[place]:
            is_for_size = is_large[place] and not approved.on_largest_loan[place]
            return MUCH_AT_STAKE if is_for_size else LITTLE_EARNED
        if decided_by[row] == "limits":
            # The loan's expected profit grows with its size, and the surcharge does not.
            return TOO_SMALL
        return RISK_NOT_COVERED if on_risk[place] and not terms_bar_the_safe[place] else TOO_LITTLE

    blame = dict.fromkeys(rows, _Blame(on_risk=True))
    for place in on_terms.nonzero()[0].tolist():
        reason = given_reason(TERMS, None, text(place, rows[place]), TERMS)
        blame[rows[place]] = _Blame(on_risk.item(place), reason, terms_come_first.item(place))
    return blame


def _approvals(
    artefact: Artefact, probability: NDArray, costs: NDArray, scores: NDArray, is_declined: NDArray
) -> _Approvals:
    usual, largest, well_priced, median, safe, flawless = artefact.yardsticks
    own = (probability, scores)
    what_ifs: list[tuple[tuple, NDArray]] = [
        (own, costs),
        (own, usual),
        (own, largest),
        (own, well_priced),
        (median, costs),
        (safe, costs),
        (flawless, costs),
        (safe, usual),
        (flawless, usual),
    ]

    shape = (len(what_ifs), len(costs))
    probabilities = np.empty(shape)
    all_scores = np.empty(shape)
    all_costs = np.empty((*shape, 4))
    for place, (applicant, loan) in enumerate(what_ifs):
        probabilities[place], all_scores[place] = applicant
        all_costs[place] = loan
    cases = Cases(probabilities.ravel(), all_costs.reshape(-1, 4), all_scores.ravel())

    rule = artefact.rule
    approves = rule.decide(cases).reshape(shape) == POSITIVE
    if rule.referral:
        unreviewed = replace(rule, referral=None).decide(cases).reshape(shape) == POSITIVE
        # For a decline, it is enough that the loan would be worth granting, if only after a review.
        approves[:, is_declined] = unreviewed[:, is_declined]
        approves[0] = unreviewed[0]
    return _Approvals(*approves)


def _loss(costs: NDArray) -> NDArray:
    return costs[:, APPROVE_BAD] - costs[:, DECLINE_BAD]
