"""The history of a model's challengers."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, insert, select, update

from service.core.callers import Caller
from service.data.application_ids import naming_nobody
from service.models.schemas import Challenge, ChallengePeriod, ChallengeRequest
from service.platform.audit.chain import append_event
from service.platform.audit.row_digests import cover_rows
from service.platform.db.tables import challenges, models


def start_challenge(
    connection: Connection,
    name: str,
    request: ChallengeRequest,
    caller: Caller,
    accepted: Sequence[str],
) -> None:
    """Make a version the challenger, or change its share. The model's row must be locked.

    `accepted` are the codes of the version's blockers.
    """
    _set_challenger(connection, name, request.version, request.share)
    change = {"model": name, "version": request.version, "share": request.share}
    details, covers = _add_to_history(connection, change, request.reason, caller)
    if accepted:
        details["accepted"] = list(accepted)
    append_event(connection, "challenger.set", caller, **details, covers=covers)


def end_challenge(
    connection: Connection,
    name: str,
    number: int,
    caller: Caller,
    reason: str | None,
    replaced_by: int | None = None,
) -> None:
    """The history shows this as a share of 0. The model's row must be locked."""
    _set_challenger(connection, name, None, None)
    change = {"model": name, "version": number, "share": 0}
    details, covers = _add_to_history(connection, change, reason, caller)
    if replaced_by:
        details["replaced_by"] = replaced_by
    append_event(connection, "challenger.ended", caller, **details, covers=covers)


def current_challenge(connection: Connection, name: str) -> Challenge | None:
    history = challenge_history(connection, name)
    return history[-1] if history and history[-1].share else None


def challenge_history(connection: Connection, name: str) -> list[Challenge]:
    """Every start, change of share and end, oldest first."""
    query = select(challenges).where(challenges.c.model == name).order_by(challenges.c.id)
    history = []
    number = 0
    running_version = None
    for row in connection.execute(query).mappings():
        if row["version"] != running_version:
            number += 1
        running_version = row["version"] if row["share"] else None
        history.append(Challenge(**row, number=number))
    return history


def challenge_periods(connection: Connection, name: str) -> list[ChallengePeriod]:
    """Every challenge, oldest first."""
    history = challenge_history(connection, name)
    by_challenge = [list(steps) for _, steps in groupby(history, attrgetter("number"))]
    next_starts = [steps[0] for steps in by_challenge[1:]]
    return [_period(steps, start) for steps, start in zip_longest(by_challenge, next_starts)]


def _period(steps: list[Challenge], next_start: Challenge | None) -> ChallengePeriod:
    start = steps[0]
    # Earlier releases stored no end for a challenge that another one replaced.
    end = next_start if steps[-1].share else steps[-1]
    return ChallengePeriod(
        number=start.number,
        version=start.version,
        shares=[share for share, _ in groupby(step.share for step in steps) if share],
        since=start.created_at,
        until=end.created_at if end else None,
        started_by=start.created_by,
        ended_by=end.created_by if end else None,
        reason=start.reason,
    )


def _set_challenger(
    connection: Connection, name: str, number: int | None, share: float | None
) -> None:
    change = update(models).values(challenger_version=number, challenger_share=share)
    connection.execute(change.where(models.c.name == name))


def _add_to_history(
    connection: Connection, change: dict[str, Any], reason: str | None, caller: Caller
) -> tuple[dict[str, Any], list[Any]]:
    """Store the change. Return its event's details, and the digests that cover its row."""
    row = change | {"reason": naming_nobody(connection, reason)}
    store = insert(challenges).values(**row, created_by=caller.name)
    row_id = connection.execute(store.returning(challenges.c.id)).scalar_one()
    number = challenge_history(connection, change["model"])[-1].number
    return row | {"challenge": number}, [cover_rows(connection, "challenges", row_id)]
