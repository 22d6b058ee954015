"""Scoring applications, and choosing an action for each."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from cssvm.limits import NEGATIVE, POSITIVE, REFER, Cases, stricter
from cssvm.scoring import Assessment, Scorecard
from service.decisions.inputs import Inputs, Sent, read_inputs
from service.decisions.reasons import add_reasons, add_rule_reasons
from service.decisions.schemas import READING, Action
from service.domain.costs import COST_NAMES
from service.domain.errors import Fault
from service.domain.fields import new_ids
from service.domain.overlay import Applied
from service.models.artefacts import Artefact

ACTIONS: dict[int, Action] = {POSITIVE: "approve", NEGATIVE: "decline", REFER: "refer"}
# Bounds the memory that a wide encoding takes.
ROWS_AT_ONCE = 500
# Costs this far outside the range of training are no longer an ordinary large or small loan's.
COST_FACTOR = 2
OTHER_COSTS = {
    "stated": "These costs are estimated, but the limits were set with each gain and loss known",
    "estimated": "These costs were sent, but the limits were set with estimated ones",
    "size": "These costs are far outside the range that the limits were set with",
}

# A `Decision` as a plain dict, which is far quicker to build and to serialise.
Decided = dict[str, Any]


class Scored(NamedTuple):
    encoded: NDArray
    assessment: Assessment
    # The four costs of each row, before the policy's `adjust`.
    costs: NDArray
    applied: Applied


def score(artefact: Artefact, inputs: Inputs) -> Scored:
    """An adjustment that has no result is added to the inputs' faults."""
    scorer, overlay = artefact.scorer, artefact.overlay
    if isinstance(scorer.svm, Scorecard) and all(inputs.costs) and not scorer.calibration.log_ratio:
        # A table of points needs the encoding only to estimate costs.
        scores, costs, encoded = (
            scorer.svm.score(inputs.columns),
            np.array(inputs.costs, float),
            np.empty(0),
        )
        found = Assessment(scores, scorer.calibration.log_odds(scores, np.ones(1)), costs)
    else:
        found = scorer.assess_columns(
            inputs.columns, encoded := scorer.encoder.encode(inputs.columns)
        )
        estimates = zip(inputs.costs, found.estimated_costs.tolist(), strict=True)
        costs = np.array([own or estimated for own, estimated in estimates], float)
    features = inputs.rows_of(overlay.types, range(len(costs)) if overlay else ())
    applied = overlay.apply(found.probability_negative, found.score, costs, features)
    failed = applied.errors.keys() - {fault.row for fault in inputs.faults}
    inputs.faults += [
        Fault(row, e.field, str(e)) for row, e in applied.errors.items() if row in failed
    ]
    return Scored(encoded, found, costs, applied)


def decide(
    artefact: Artefact,
    version: int,
    applications: Sequence[Sent],
    ids: list[str],
    explain: bool = False,
    reading: int = READING,
    also_known: Container[str] = (),
) -> tuple[list[Decided], list[Fault]]:
    """A decision for each application. It is void if a fault has its row, counted from 0."""
    decisions, faults = list[Decided](), list[Fault]()
    for low in range(0, len(applications), ROWS_AT_ONCE):
        part = slice(low, low + ROWS_AT_ONCE)
        inputs = read_inputs(artefact, applications[part], reading, also_known)
        decisions += _decisions(artefact, version, ids[part], inputs, explain)
        faults += [Fault(low + (row or 0), *rest) for row, *rest in inputs.faults]  # type: ignore[arg-type]
    return decisions, faults


def _decisions(
    artefact: Artefact, version: int, ids: list[str], inputs: Inputs, explain: bool
) -> list[Decided]:
    encoded, found, stated, applied = score(artefact, inputs)
    rule, costs, count = artefact.rule, np.asarray(applied.cases.costs), len(stated)
    cases = _with_what_ifs(artefact, found, costs)
    own, if_safe, at_usual_costs = rule.decide(cases).reshape(3, -1)
    actions = stricter(own, applied.cases.checked_ceiling) if artefact.overlay.rules else own
    rules = np.where(rule.by_sign & (actions != REFER), "svm_sign", "expected_cost")
    if rule.limited:
        rules[own != rule.without_limits().decide(cases)[:count]] = "limits"
    rules[actions != own] = "policy_rule"
    _warn_of_other_costs(artefact, stated, inputs)

    offered = [code for code in ACTIONS if code != REFER or artefact.refers]
    names, expected = (
        [ACTIONS[code] for code in offered],
        cases.expected_costs(rule.referral)[:count],
    )
    columns = {
        "decision_id": new_ids(count),
        "application_id": ids,
        "version": [version] * count,
        "decision": [ACTIONS[code] for code in actions.tolist()],
        "rule": rules.tolist(),
        "probability_bad": found.probability_negative.tolist(),
        "score": found.score.tolist(),
        "expected_cost": expected[np.arange(count), actions].tolist(),
        "expected_costs": _dicts(names, expected[:, offered].tolist()),
        "costs": _dicts(COST_NAMES, costs.tolist()),
        "cost_source": inputs.cost_sources,
        "reasons": [()] * count,
        "warnings": [inputs.warnings[row] for row in range(count)],
    }
    if artefact.overlay.adjust:
        columns["costs_before_adjust"] = _dicts(COST_NAMES, stated.tolist())
    if isinstance(card := artefact.scorer.svm, Scorecard):
        columns["points"] = (card.origin + card.scale * found.score).round(9).tolist()
    decisions = _dicts(columns, zip(*columns.values(), strict=True))

    # The model's reasons are true only of an action that it would have taken by itself.
    by_model = (actions == own) & (own != POSITIVE)
    costs_matter = (if_safe != POSITIVE) | (at_usual_costs == POSITIVE)
    add_reasons(artefact, decisions, inputs, encoded, by_model, costs_matter, explain)
    if artefact.overlay.rules:
        add_rule_reasons(decisions, artefact.overlay.rules, applied)
    return decisions


def _dicts(names: Any, rows: Any) -> list[dict[str, Any]]:
    return [dict(zip(names, row)) for row in rows]  # noqa: B905  # checking lengths doubles the time


def _with_what_ifs(artefact: Artefact, own: Assessment, costs: NDArray) -> Cases:
    """Three blocks of rows. The last two tell whether the costs are part of a decline's cause.

    1. Each application at its own costs. This gives the decision.
    2. A safe applicant at each application's costs.
    3. Each application at the usual costs.
    """
    safe, count = artefact.safe_applicant, len(costs)
    scores = [own.score, safe.score.repeat(count), own.score]
    risks = [
        own.probability_negative,
        safe.probability_negative.repeat(count),
        own.probability_negative,
    ]
    all_costs = [costs, costs, artefact.usual_costs.repeat(count, axis=0)]
    return Cases(1 - np.concatenate(risks), np.concatenate(all_costs), np.concatenate(scores))


def _warn_of_other_costs(artefact: Artefact, costs: NDArray, inputs: Inputs) -> None:
    """Limits may not hold for costs that are unlike those with which they were set."""
    if not (kind := artefact.limit_costs):
        return
    stakes, seen = reduce_costs(costs), artefact.scorer.cost_model
    outside = (stakes > COST_FACTOR * seen.highest).any(axis=1)
    outside |= COST_FACTOR * stakes.sum(axis=1) < seen.lowest.sum()
    for row, source in enumerate(inputs.cost_sources):
        is_other_kind = (source == "estimated") != (kind == "estimated")
        if is_other_kind or outside[row]:
            cause = OTHER_COSTS[kind if is_other_kind else "size"]
            inputs.warnings[row].append(
                f"{cause}, so the limits may not hold for such applications."
            )
