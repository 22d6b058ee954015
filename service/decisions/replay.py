"""Deciding a stored application again, with the version that first decided it."""

import math
from typing import Any

import msgspec

from service.core.application import Application
from service.core.errors import Conflict, InvalidInput, invalid
from service.decisions.replies import Decision, Offer, ReadOptions, decide_applications
from service.decisions.schemas import Replay, StoredDecision
from service.decisions.store import get_decision
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.platform.db.engine import Database

# Ids are given, warnings may be reworded, explanations are not stored, and reasons go by code.
# Offers are compared at their own stakes.
NOT_COMPARED = {
    "decision_id",
    "application_id",
    "version",
    "warnings",
    "notices",
    "base_points",
    "contributions",
    "reasons",
    "offers",
}
COMPARED = [name for name in Decision.model_fields if name not in NOT_COMPARED]
# Sums round differently in another batch, or on another processor.
TOLERANCE = 1e-6


def replay(database: Database, registry: Registry, decision_id: str) -> Replay:
    """Decide again, and compare with the stored decision. Nothing is stored."""
    with database.read() as connection:
        stored = get_decision(connection, decision_id)
    if stored.erased:
        raise Conflict("This decision's inputs were erased, so it can no longer be replayed.")
    _, artefact = registry.get(stored.model, stored.version)
    try:
        again = _decide_again(artefact, stored)
    except (ValueError, InvalidInput):
        return Replay(matches=False, differences=["application"], stored=stored, replayed=None)
    differences = _differences(stored, again)
    return Replay(matches=not differences, differences=differences, stored=stored, replayed=again)


def _decide_again(artefact: Artefact, stored: StoredDecision) -> Decision:
    sent = Application.from_stored(stored.application).to_stored()
    # It may carry names that only the other version of the split knew.
    options = ReadOptions(stored.reading, also_known=sent["features"] if stored.split else ())
    [decided], faults = decide_applications(
        artefact, stored.version, [sent], [stored.application_id], explain=True, options=options
    )
    if faults:
        raise invalid(faults)
    return Decision(**msgspec.to_builtins(decided) | {"decision_id": stored.decision_id})


def _differences(then: Decision, now: Decision) -> list[str]:
    """The names of the fields that differ."""
    stake = max(map(abs, now.costs.values()))
    names = []
    for name in COMPARED:
        unit = stake if "cost" in name else 1
        if not _same(getattr(then, name), getattr(now, name), unit):
            names.append(name)
    # Reasons with equal effects may come in either order. Early releases gave no reasons.
    if then.reasons and _reason_codes(then) != _reason_codes(now):
        names.append("reasons")
    if not _same_offers(then.offers or [], now.offers or []):
        names.append("offers")
    return names


def _same_offers(then: list[Offer], now: list[Offer]) -> bool:
    return len(then) == len(now) and all(map(_same_offer, then, now))


def _same_offer(then: Offer, now: Offer) -> bool:
    stake = max(now.costs.values())
    return (
        _same(then.changes, now.changes, 0)
        and _same(then.probability_bad, now.probability_bad, 1)
        and _same(then.costs, now.costs, stake)
        and _same(then.expected_cost, now.expected_cost, stake)
    )


def _reason_codes(decision: Decision) -> set[str]:
    return {reason.code for reason in decision.reasons}


def _same(then: Any, now: Any, unit: float) -> bool:
    """Whether they are equal but for rounding. `unit` is the size of a typical number."""
    if then is None:
        return now is None
    if isinstance(now, dict):
        return then.keys() == now.keys() and all(_same(then[key], now[key], unit) for key in now)
    if isinstance(now, float) and not isinstance(then, str):
        return math.isclose(then, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE * unit)
    return then == now
