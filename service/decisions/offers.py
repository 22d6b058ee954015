"""The engine's step that finds other terms on which a declined application would be approved.

Each candidate is decided by the engine itself, so an offer passes every rule, limit and step.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE
from cssvm.scoring import Columns, KernelModel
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
# How many of each applicant's candidates are decided first. Later rounds grow by this factor.
ROUND_SIZE = MAX_OFFERS
# So few candidates are decided together, since another pass would cost more than it saves.
ONE_PASS = 100
BOOLEANS = {"true": True, "false": False}

# The engine.
Decide = Callable[[Artefact, "Inputs"], "Decisions"]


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
        search = _Search(version, inputs, rows, decide)
        candidates = search.screened(search.candidates(), first.decided_by)
        for row, offer in search.approved(candidates):
            offers[row].append(offer)
    return offers


@dataclass(frozen=True)
class _Search:
    """For some declined `rows` of the `inputs`. A candidate's applicant is a place among those."""

    version: Artefact
    inputs: "Inputs"
    rows: list[int]
    decide: Decide

    def candidates(self) -> Candidates:
        assert self.inputs.read_for_offers
        read = self.inputs.read_for_offers(self.rows)
        types = self.version.overlay.offers.types
        own = {name: as_array(read[name], kind) for name, kind in types.items()}
        costs = self.inputs.costs[self.rows]
        stakes = costs[:, [DECLINE_GOOD, APPROVE_BAD]] - costs[:, [APPROVE_GOOD, DECLINE_BAD]]
        return self.version.candidate_builder.build(own, stakes)

    def screened(self, candidates: Candidates, decided_by: Sequence[str]) -> Candidates:
        """Without those that a kernel model declines even at a rough score in their favour.

        Rules take no part, since one may bar a lower risk and pass a higher one. Where a rule
        alone declined the application, a screen would drop too few to pay.
        """
        scorer = self.version.scorer
        if not isinstance(scorer.svm, KernelModel) or len(candidates.applicants) <= ONE_PASS:
            return candidates
        is_by_model = np.array([decided_by[row] != "policy_rule" for row in self.rows])
        doubtful = is_by_model[candidates.applicants].nonzero()[0]
        if len(doubtful) <= ONE_PASS:
            return candidates
        judge = self.version.without_rules
        tried = self._as_inputs(judge, candidates.take(doubtful))
        at_best = scorer.svm.assess_at_best(scorer, scorer.rows(tried.columns))
        is_kept = np.ones(len(candidates.applicants), bool)
        is_kept[doubtful] = (
            self.decide(judge, replace(tried, assessment=at_best)).actions != NEGATIVE
        )
        return candidates.take(is_kept)

    def approved(self, waiting: Candidates) -> Iterator[tuple[int, GivenOffer]]:
        """Each offer with its row. A row that has all its offers is left out of later rounds."""
        judge = self.version.for_candidates
        wanted = np.full(len(self.rows), MAX_OFFERS)
        round_size = ROUND_SIZE
        while len(waiting.applicants):
            is_last_round = len(waiting.applicants) <= ONE_PASS
            is_due = (_ranks(waiting.applicants) < round_size) | is_last_round
            due = waiting.take(is_due)
            decisions = self.decide(judge, self._as_inputs(judge, due))
            chosen = _first_approved(due.applicants, decisions, wanted)
            their_rows = [self.rows[applicant] for applicant in due.applicants[chosen].tolist()]
            yield from zip(their_rows, _as_offers(judge, due, decisions, chosen), strict=True)

            wanted -= np.bincount(due.applicants[chosen], minlength=len(self.rows))
            waiting = waiting.take(~is_due & (wanted[waiting.applicants] > 0))
            round_size *= ROUND_SIZE

    def _as_inputs(self, judge: Artefact, candidates: Candidates) -> "Inputs":
        sent = self.inputs
        return replace(
            sent,
            columns=_columns(judge, sent.columns, self.rows, candidates),
            policy_rows=_policy_rows(judge, sent.policy_rows, self.rows, candidates),
            costs=_four_costs(candidates.stakes),
            assessment=None,
            read_for_offers=None,
            numbers=None,
        )


def _ranks(applicants: NDArray) -> NDArray:
    """Each candidate's place among those of its applicant, from 0."""
    return np.arange(len(applicants)) - np.searchsorted(applicants, applicants)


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
    if not version.overlay:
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
    expected = decisions.cases.answer_costs[chosen, POSITIVE].tolist()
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
