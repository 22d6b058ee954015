"""Deciding a stored application again, with the version that first decided it."""

import math
from typing import Any

import msgspec

from service.core.application import Application
from service.core.errors import Conflict, InvalidInput, invalid
from service.decisions.replies import decide_applications
from service.decisions.schemas import Decision, Replay
from service.decisions.store import get_decision
from service.models.registry import Registry
from service.platform.db.engine import Database

COMPARED = (
    *("decision", "rule", "probability_bad", "score", "points"),
    *("expected_cost", "expected_costs", "costs", "costs_before_adjust", "cost_source"),
)
# Sums round differently in another batch, or on another processor.
TOLERANCE = 1e-6


def replay(database: Database, registry: Registry, decision_id: str) -> Replay:
    """Stores nothing."""
    with database.read() as connection:
        stored = get_decision(connection, decision_id)
    if stored.erased:
        raise Conflict("This decision's inputs were erased, so it can no longer be replayed.")
    _, artefact = registry.get(stored.model, stored.version)
    try:
        sent = Application.from_stored(stored.application).to_stored()
        # It may carry names that only the other version of the split knew.
        also_known = sent["features"] if stored.split else ()
        [decided], faults = decide_applications(
            artefact,
            stored.version,
            [sent],
            [stored.application_id],
            True,
            stored.reading,
            also_known,
        )
        if faults:
            raise invalid(faults)
    except (ValueError, InvalidInput):
        return Replay(matches=False, differences=["application"], stored=stored, replayed=None)
    again = Decision(**msgspec.to_builtins(decided) | {"decision_id": stored.decision_id})
    differences = _differences(stored, again)
    return Replay(matches=not differences, differences=differences, stored=stored, replayed=again)


def _differences(then: Decision, now: Decision) -> list[str]:
    stake = max(map(abs, now.costs.values()))
    names = [
        name
        for name in COMPARED
        if not _same(getattr(then, name), getattr(now, name), stake if "cost" in name else 1)
    ]
    # Reasons with equal effects may come in either order. Early releases gave no reasons.
    given, found = ({reason.code for reason in each.reasons} for each in (then, now))
    return [*names, "reasons"] if given and given != found else names


def _same(then: Any, now: Any, unit: float) -> bool:
    if isinstance(now, dict) and then is not None:
        return then.keys() == now.keys() and all(_same(then[k], now[k], unit) for k in now)
    if isinstance(now, float):
        return math.isclose(then, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE * unit)
    return then == now
