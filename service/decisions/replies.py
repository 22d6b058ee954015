"""From applications as they were sent to the decisions that are answered and stored."""

from collections.abc import Container, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from cssvm.limits import REFER
from cssvm.scoring import Scorecard
from service.core.costs import COST_NAMES
from service.core.errors import Fault
from service.core.fields import new_ids
from service.core.notices import Notice, notice
from service.decisions.engine import ACTIONS, Action, Decisions, RuleName, decide
from service.decisions.inputs import Read, Sent, read_inputs
from service.decisions.reasons import GivenReason
from service.decisions.schemas import READING, CostSource
from service.models.artefacts import Artefact

# Bounds the memory that a wide encoding takes.
ROWS_AT_ONCE = 500
# Costs this far outside the range of training are no longer an ordinary large or small loan's.
COST_FACTOR = 2


class Decided(msgspec.Struct, omit_defaults=True):
    """A `Decision` that is far quicker to build and to serialise."""

    decision_id: str
    application_id: str
    version: int
    decision: Action
    rule: RuleName
    probability_bad: float
    score: float
    expected_cost: float
    expected_costs: dict[str, float]
    costs: dict[str, float]
    cost_source: CostSource
    reasons: list[GivenReason]
    warnings: list[str]
    notices: list[Notice] | None = None
    costs_before_adjust: dict[str, float] | None = None
    points: float | None = None
    # Only a reply that asked for them has these, since replay gives them again.
    base_points: float | None = None
    contributions: dict[str, float] | None = None
    # Only the stored form has these. See `StoredDecision`.
    reading: int | None = None
    split: bool | None = None

    def unexplained(self) -> "Decided":
        if self.contributions is None:
            return self
        return msgspec.structs.replace(self, base_points=None, contributions=None)

    def as_stored(self, split: bool) -> "Decided":
        return msgspec.structs.replace(self.unexplained(), reading=READING, split=split)


def decide_applications(
    artefact: Artefact,
    version: int,
    applications: Sequence[Sent],
    ids: list[str],
    explain: bool = False,
    reading: int = READING,
    also_known: Container[str] = (),
    most_faults: int | None = None,
) -> tuple[list[Decided], list[Fault]]:
    """A decision for each application. It is void if a fault has its row, counted from 0.

    Only a replay gives an earlier `reading`. After `most_faults`, the rest get no decision.
    """
    if reading < READING:
        artefact = artefact.as_earlier_releases_decided
    decided: list[Decided] = []
    faults: list[Fault] = []
    for low in range(0, len(applications), ROWS_AT_ONCE):
        part = slice(low, low + ROWS_AT_ONCE)
        read = read_inputs(artefact, applications[part], reading, also_known)
        decisions = decide(artefact, read.inputs, "contributions" if explain else "reasons")
        decided += _as_replies(artefact, version, ids[part], read, decisions)
        faults += [each._replace(row=low + (each.row or 0)) for each in read.faults_with(decisions)]
        if most_faults and len(faults) >= most_faults:
            break
    return decided, faults


def _as_replies(
    artefact: Artefact, version: int, ids: list[str], read: Read, decisions: Decisions
) -> list[Decided]:
    actions = decisions.actions.tolist()
    risks = decisions.assessment.probability_negative.tolist()
    scores = decisions.assessment.score.tolist()
    expected = decisions.cases.expected_costs(artefact.rule.referral).tolist()
    costs = _by_name(np.asarray(decisions.cases.costs))
    replies = [
        Decided(
            decision_id=decision_id,
            application_id=ids[row],
            version=version,
            decision=ACTIONS[actions[row]],
            rule=decisions.decided_by[row],
            probability_bad=risks[row],
            score=scores[row],
            expected_cost=expected[row][actions[row]],
            expected_costs=_offered(expected[row], artefact.refers or actions[row] == REFER),
            costs=costs[row],
            cost_source=read.cost_sources[row],
            reasons=decisions.reasons.get(row, []),
            warnings=[],
        )
        for row, decision_id in enumerate(new_ids(len(ids)))
    ]
    for row, notices in _notices(artefact, read, decisions).items():
        replies[row].notices = notices
        replies[row].warnings = [each.text for each in notices]
    if artefact.overlay.adjust:
        for reply, stated in zip(replies, _by_name(decisions.costs_before_adjust), strict=True):
            reply.costs_before_adjust = stated
    for row, contributions in decisions.contributions.items():
        replies[row].contributions = contributions
    if isinstance(artefact.scorer.svm, Scorecard):
        _add_points(replies, artefact.scorer.svm, decisions)
    return replies


def _offered(expected: list[float], may_refer: bool) -> dict[str, float]:
    decline, approve, refer = expected
    if may_refer:
        return {"approve": approve, "decline": decline, "refer": refer}
    return {"approve": approve, "decline": decline}


def _by_name(costs: NDArray) -> list[dict[str, float]]:
    return [dict(zip(COST_NAMES, row)) for row in costs.tolist()]  # noqa: B905  # twice as quick


def _add_points(replies: list[Decided], card: Scorecard, decisions: Decisions) -> None:
    points = (card.origin + card.scale * decisions.assessment.score).round(9).tolist()
    for reply, own in zip(replies, points, strict=True):
        reply.points = own
        if reply.contributions is not None:
            reply.base_points = card.base_points


def _notices(artefact: Artefact, read: Read, decisions: Decisions) -> dict[int, list[Notice]]:
    """By row, for the rows that have any."""
    notices = dict(read.notices)
    for row, found in _other_costs(artefact, decisions.costs_before_adjust, read.cost_sources):
        notices[row] = [*notices.get(row, ()), found]
    for (place, row), unknown in decisions.verdicts.unknown.items():
        rule = artefact.overlay.rules[place]
        found = notice(f"rule_unknown.{rule.response_to(unknown)}", rule.name, cause=str(unknown))
        notices[row] = [*notices.get(row, ()), found]
    return notices


def _other_costs(
    artefact: Artefact, costs: NDArray, sources: list[CostSource]
) -> list[tuple[int, Notice]]:
    """Limits may not hold for costs that are unlike those with which they were set."""
    kind = artefact.limit_costs
    if not kind:
        return []
    stakes = reduce_costs(costs)
    seen = artefact.scorer.cost_model
    outside = (stakes > COST_FACTOR * seen.highest).any(axis=1)
    outside |= COST_FACTOR * stakes.sum(axis=1) < seen.lowest.sum()
    found = []
    for row, source in enumerate(sources):
        if (source == "estimated") != (kind == "estimated"):
            found.append((row, notice(f"other_costs.{kind}")))
        elif outside[row]:
            found.append((row, notice("other_costs.size")))
    return found
