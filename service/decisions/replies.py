"""A decision as it is answered and stored: its fields, and how the engine's results fill them.

A new field is declared in `Decision` and set in `_as_replies`. The log, the OpenAPI document and
replay take it from there.
"""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from cssvm import reduce_costs
from cssvm.limits import NEGATIVE, POSITIVE, REFER
from cssvm.scoring import Scorecard
from service.core.costs import COST_NAMES
from service.core.errors import Fault
from service.core.fields import left_out_if_none, new_ids
from service.core.grades import grade_each
from service.core.notices import Notice, Notices, Warned, notice
from service.core.overlay import Overlay
from service.decisions.engine import ACTIONS, Action, Decisions, decide
from service.decisions.inputs import READING, CostSource, Read, Sent, read_inputs
from service.decisions.restrictions import RuleName
from service.models.artefacts import Artefact

# Bounds the memory that a wide encoding takes.
ROWS_AT_ONCE = 500
# Costs this far outside the range of training are no longer an ordinary large or small loan's.
COST_FACTOR = 2


class Reason(BaseModel):
    feature: str = Field(description="Or `costs`, `probability_bad` or `policy`.")
    value: int | float | str | None
    text: str
    code: str = Field(description="A rule's name, the code for the feature, or else its name.")

    @model_validator(mode="before")
    @classmethod
    def _code_of_an_earlier_release(cls, stored: Any) -> Any:
        """For a reply that was kept for a retry. Stored decisions come upgraded already."""
        return {"code": stored.get("feature"), **stored} if isinstance(stored, dict) else stored


class Offer(BaseModel):
    """The same version approves the application if it is sent with these `changes` and `costs`."""

    changes: dict[str, bool | int | float | str] = Field(
        description="The features that differ, with their new values.", examples=[{"amount": 6000}]
    )
    costs: dict[str, float] = Field(
        description="The gain and the loss, before the policy's `adjust`.",
        examples=[{"gain": 1070, "loss": 3900}],
    )
    probability_bad: float
    expected_cost: float = Field(description="Of approving it, after `adjust`.")


class Decision(Warned):
    decision_id: str
    application_id: str
    version: int = Field(0, description="The version that made this decision.")
    decision: Action
    rule: RuleName = Field(description="The step that chose the action.")
    probability_bad: float
    risk_grade: str | None = left_out_if_none("If the policy has `grades`.")
    score: float = Field(description="The SVM's output, high for good.")
    expected_cost: float
    expected_costs: dict[str, float]
    costs: dict[str, float] = Field(description="After the policy's `adjust`.")
    costs_before_adjust: dict[str, float] | None = left_out_if_none("If the policy has `adjust`.")
    cost_source: CostSource
    reasons: list[Reason] = Field(
        description="Policy rules first, and then the strongest. None for an approval."
    )
    offers: list[Offer] | None = left_out_if_none(
        "For a decline, if the policy has `offers`: up to three, the smallest change first."
    )
    warnings: list[str]
    notices: Notices = Field([])
    points: float | None = left_out_if_none("A scorecard's points, high for good.")
    base_points: float | None = left_out_if_none("With `explain`: those before any feature counts.")
    contributions: dict[str, float] | None = left_out_if_none(
        "With `explain`: each feature's points, or its effect on the log odds or score."
    )


def _struct_with_fields_of(model: type[BaseModel]) -> Any:
    """A msgspec struct whose JSON leaves out the fields that are None. Optional ones come last."""
    fields = model.model_fields
    names = sorted(fields, key=lambda name: fields[name].default is None)
    return msgspec.defstruct("Fields", [(name, Any, None) for name in names], omit_defaults=True)


class DecisionStruct(_struct_with_fields_of(Decision)):  # type: ignore[misc]
    """A `Decision` without validation, which is far quicker to build and to serialise."""

    # Only the stored form has these. See `StoredDecision`.
    reading: int | None = None
    split: bool | None = None

    def unexplained(self) -> Self:
        if self.contributions is None:
            return self
        return msgspec.structs.replace(self, base_points=None, contributions=None)

    def as_stored(self, split: bool) -> Self:
        """Contributions are not stored, since a replay gives them again."""
        return msgspec.structs.replace(self.unexplained(), reading=READING, split=split)


class ReadOptions(NamedTuple):
    """How to read the applications."""

    # Only a replay gives an earlier one.
    reading: int = READING
    # Names that are no fault although the version lacks them, such as its challenger's.
    also_known: Container[str] = ()
    # After this many faults, the remaining applications get no decision.
    max_faults: int | None = None


DEFAULT_OPTIONS = ReadOptions()


def decide_applications(
    artefact: Artefact,
    version: int,
    applications: Sequence[Sent],
    ids: list[str],
    explain: bool = False,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> tuple[list[DecisionStruct], list[Fault]]:
    """A decision for each application. It is void if a fault has its row, counted from 0."""
    if options.reading < READING:
        artefact = artefact.as_earlier_releases_decided
    replies: list[DecisionStruct] = []
    faults: list[Fault] = []
    for start in range(0, len(applications), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        read = read_inputs(artefact, applications[part], options.reading, options.also_known)
        decisions = decide(artefact, read.inputs, "contributions" if explain else "reasons")
        replies += _as_replies(artefact, version, ids[part], read, decisions)
        for fault in read.faults_with(decisions):
            faults.append(fault._replace(row=start + (fault.row or 0)))
        if options.max_faults and len(faults) >= options.max_faults:
            break
    return replies, faults


def _as_replies(
    artefact: Artefact, version: int, ids: list[str], read: Read, decisions: Decisions
) -> list[DecisionStruct]:
    actions = decisions.actions.tolist()
    risks = decisions.assessment.probability_negative.tolist()
    scores = decisions.assessment.score.tolist()
    if artefact.refers or REFER in actions:
        expected = decisions.cases.expected_costs(artefact.rule.referral).tolist()
    else:
        expected = decisions.cases.answer_costs.tolist()
    costs = _by_name(np.asarray(decisions.cases.costs))
    replies = [
        DecisionStruct(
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
        replies[row].warnings = [warning.text for warning in notices]
    _add_policy_fields(replies, artefact.overlay, decisions)
    for row, contributions in decisions.contributions.items():
        replies[row].contributions = contributions
    if card := artefact.scorecard:
        _add_points(replies, card, decisions)
    return replies


def _add_policy_fields(
    replies: list[DecisionStruct], overlay: Overlay, decisions: Decisions
) -> None:
    if overlay.adjust:
        for reply, stated in zip(replies, _by_name(decisions.costs_before_adjust), strict=True):
            reply.costs_before_adjust = stated
    if overlay.grades:
        risks = decisions.assessment.probability_negative.tolist()
        for reply, grade in zip(replies, grade_each(overlay.grades, risks), strict=True):
            reply.risk_grade = grade
    for row, offers in decisions.offers.items():
        replies[row].offers = offers


def _offered(expected: list[float], may_refer: bool) -> dict[str, float]:
    """The expected cost of each action that was open to the decision."""
    offered = {"approve": expected[POSITIVE], "decline": expected[NEGATIVE]}
    if may_refer:
        offered["refer"] = expected[REFER]
    return offered


def _by_name(costs: NDArray) -> list[dict[str, float]]:
    return [dict(zip(COST_NAMES, row)) for row in costs.tolist()]  # noqa: B905  # twice as quick


def _add_points(replies: list[DecisionStruct], card: Scorecard, decisions: Decisions) -> None:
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
    for row, found in _lacking_for_offers(artefact, read, decisions):
        notices[row] = [*notices.get(row, ()), found]
    return notices


def _lacking_for_offers(
    artefact: Artefact, read: Read, decisions: Decisions
) -> list[tuple[int, Notice]]:
    """A caller who sends costs need not send the formula's inputs, and so may lose offers."""
    rows = [row for row, offers in decisions.offers.items() if not offers]
    if not (rows and read.inputs.read_for_offers):
        return []
    columns = read.inputs.read_for_offers(rows)
    return [
        (row, notice("offers_need_input", name))
        for name in sorted({*artefact.overlay.offers.inputs, *artefact.formula_inputs})
        for row, value in zip(rows, columns[name], strict=True)
        if value is None
    ]


def _other_costs(
    artefact: Artefact, costs: NDArray, sources: list[CostSource]
) -> list[tuple[int, Notice]]:
    """Warn of the rows whose costs are unlike those with which the limits were set."""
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
