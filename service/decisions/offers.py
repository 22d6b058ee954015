"""The engine's step that finds other terms on which a declined application would be approved.

Each candidate is decided by the engine itself, so an offer passes every rule, limit and step.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE
from cssvm.scoring import Columns
from service.core.columnwise import as_array, as_values
from service.core.compiler import Values
from service.core.iteration import chunks
from service.core.offers import MAX_OFFERS
from service.core.overlay import APPROVE_BAD, APPROVE_GOOD, DECLINE_BAD, DECLINE_GOOD
from service.core.values import Value, as_number
from service.models.artefacts import Artefact
from service.models.candidates import Candidates

if TYPE_CHECKING:
    from service.decisions.engine import Decisions, Inputs

# Bounds the memory that a wide encoding takes.
CANDIDATES_AT_ONCE = 1500
# How many of each applicant's candidates are decided first. Each later round takes twice as many.
FIRST_ROUND = 5
# So few candidates are decided together, since another round would cost more than it saves.
ONE_ROUND = 300
BOOLEANS = {"true": True, "false": False}

# The engine, given the columns, the policy's rows and the four costs of some applications.
Decide = Callable[[Columns, Sequence[Values], NDArray], "Decisions"]


class GivenOffer(TypedDict):
    changes: dict[str, Value]
    costs: dict[str, float]
    probability_bad: float
    expected_cost: float


def find_offers(
    version: Artefact, inputs: "Inputs", first: "Decisions", decide: Decide
) -> dict[int, list[GivenOffer]]:
    """For each declined row, the first few combinations that the version approves."""
    is_declined = first.actions == NEGATIVE
    offers: dict[int, list[GivenOffer]] = {row: [] for row in is_declined.nonzero()[0].tolist()}
    if not offers:
        return offers
    is_hopeless = (first.verdicts.allowed[version.rules_beyond_offers] != POSITIVE).any(axis=0)
    hopeful = (is_declined & ~is_hopeless).nonzero()[0].tolist()
    for rows in chunks(hopeful, CANDIDATES_AT_ONCE // len(version.overlay.offers.combinations)):
        for row, offer in _search(version, inputs, rows, decide):
            offers[row].append(offer)
    return offers


def _search(
    version: Artefact, inputs: "Inputs", rows: list[int], decide: Decide
) -> Iterator[tuple[int, GivenOffer]]:
    """Decide the rows' candidates in rounds. A row that has all its offers leaves the search."""
    waiting = _candidates(version, inputs, rows)
    wanted = np.full(len(rows), MAX_OFFERS)
    round_size = FIRST_ROUND
    while len(waiting.applicants):
        is_due = (_ranks(waiting.applicants) < round_size) | (len(waiting.applicants) <= ONE_ROUND)
        due = waiting.take(is_due)
        decisions = decide(
            _columns(version, inputs.columns, rows, due),
            _policy_rows(version, inputs.policy_rows, rows, due),
            _four_costs(due.stakes),
        )
        chosen = _first_approved(due.applicants, decisions, wanted)
        their_rows = [rows[applicant] for applicant in due.applicants[chosen].tolist()]
        yield from zip(their_rows, _as_offers(version, due, decisions, chosen), strict=True)

        wanted -= np.bincount(due.applicants[chosen], minlength=len(rows))
        waiting = waiting.take(~is_due & (wanted[waiting.applicants] > 0))
        round_size *= 2


def _ranks(applicants: NDArray) -> NDArray:
    """Each candidate's place among those of its applicant, from 0."""
    return np.arange(len(applicants)) - np.searchsorted(applicants, applicants)


def _candidates(version: Artefact, inputs: "Inputs", rows: list[int]) -> Candidates:
    assert inputs.read_for_offers
    read = inputs.read_for_offers(rows)
    own = {name: as_array(read[name], kind) for name, kind in version.overlay.offers.types.items()}
    costs = inputs.costs[rows]
    stakes = costs[:, [DECLINE_GOOD, APPROVE_BAD]] - costs[:, [APPROVE_GOOD, DECLINE_BAD]]
    return version.candidate_builder.build(own, stakes)


def _columns(version: Artefact, sent: Columns, rows: list[int], candidates: Candidates) -> Columns:
    """The model's features. Those that no offer moves are repeated, and not read again."""
    types = version.scorer.encoder.types
    columns = dict(version.respelled(candidates.moved))
    for name in types.keys() - columns.keys():
        own = as_array([sent[name][row] for row in rows], types[name])[candidates.applicants]
        columns[name] = own if types[name] == "number" else own.tolist()
    return columns


def _policy_rows(
    version: Artefact, sent: Sequence[Values], rows: list[int], candidates: Candidates
) -> list[Values]:
    if not version.for_candidates.overlay:
        return []
    policy_rows = [dict(sent[rows[applicant]]) for applicant in candidates.applicants.tolist()]
    for name in candidates.moved.keys() & version.overlay.types.keys():
        for features, value in zip(policy_rows, as_values(candidates.moved[name]), strict=True):
            # A feature that was not sent stays so, unless the offer gives it a value.
            if value is not None or name in features:
                features[name] = value
    return list(policy_rows)


def _four_costs(stakes: NDArray) -> NDArray:
    costs = np.zeros((len(stakes), 4))
    costs[:, APPROVE_GOOD] -= stakes[:, 0]
    costs[:, APPROVE_BAD] = stakes[:, 1]
    return costs


def _first_approved(applicants: NDArray, decisions: "Decisions", wanted: NDArray) -> NDArray:
    """The places of each applicant's first approved candidates, as many as are `wanted`."""
    is_approved = decisions.actions == POSITIVE
    is_approved[list(decisions.errors)] = False
    approved = is_approved.nonzero()[0]
    their_applicants = applicants[approved]
    return approved[_ranks(their_applicants) < wanted[their_applicants]]


def _as_offers(
    version: Artefact, candidates: Candidates, decisions: "Decisions", chosen: NDArray
) -> list[GivenOffer]:
    if not len(chosen):
        return []
    offered = candidates.take(chosen)
    risks = decisions.assessment.probability_negative[chosen].tolist()
    expected = decisions.cases.expected_costs(version.rule.referral)[chosen, POSITIVE].tolist()
    changes = _changes(version.overlay.offers.names, offered.moved, offered.places)
    return [
        {
            "changes": changes[place],
            "costs": {"gain": gain, "loss": loss},
            "probability_bad": risks[place],
            "expected_cost": expected[place],
        }
        for place, (gain, loss) in enumerate(offered.stakes.tolist())
    ]


def _changes(
    names: list[str], moved: Mapping[str, NDArray], places: NDArray
) -> list[dict[str, Value]]:
    """For each offer, the values that differ from the applicant's own, as JSON would send them."""
    changes: list[dict[str, Value]] = [{} for _ in range(len(places))]
    for name, its_places in zip(names, places.T, strict=True):
        changed = its_places.nonzero()[0]
        for offer, value in zip(changed.tolist(), moved[name][changed].tolist(), strict=True):
            is_level = isinstance(value, str)
            changes[offer][name] = BOOLEANS.get(value, value) if is_level else as_number(value)
    return changes
