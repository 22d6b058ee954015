"""The history of a model's challengers."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, insert, select, update

from service.data.application_ids import naming_nobody
from service.models.schemas import Challenge, ChallengeRequest
from service.platform.audit.chain import append_event
from service.platform.audit.row_digests import cover_rows
from service.platform.db.tables import challenges, models


def start_challenge(
    connection: Connection,
    name: str,
    request: ChallengeRequest,
    caller: str,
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
    connection: Connection, name: str, number: int, caller: str, reason: str | None
) -> None:
    """The history shows this as a share of 0. The model's row must be locked."""
    _set_challenger(connection, name, None, None)
    change = {"model": name, "version": number, "share": 0}
    details, covers = _add_to_history(connection, change, reason, caller)
    append_event(connection, "challenger.ended", caller, **details, covers=covers)


def current_challenge(connection: Connection, name: str) -> Challenge | None:
    row = connection.execute(_latest_first(name).limit(1)).mappings().first()
    return Challenge.model_validate(row) if row and row["share"] else None


def challenge_history(connection: Connection, name: str) -> list[Challenge]:
    """Oldest first."""
    rows = connection.execute(_latest_first(name)).mappings()
    return [Challenge.model_validate(row) for row in rows][::-1]


def _latest_first(name: str) -> Select:
    return select(challenges).where(challenges.c.model == name).order_by(challenges.c.id.desc())


def _set_challenger(
    connection: Connection, name: str, number: int | None, share: float | None
) -> None:
    change = update(models).values(challenger_version=number, challenger_share=share)
    connection.execute(change.where(models.c.name == name))


def _add_to_history(
    connection: Connection, change: dict[str, Any], reason: str | None, caller: str
) -> tuple[dict[str, Any], list[Any]]:
    """Store the change. Return it as stored, and the digests that cover its row."""
    row = change | {"reason": naming_nobody(connection, reason)}
    store = insert(challenges).values(**row, created_by=caller)
    row_id = connection.execute(store.returning(challenges.c.id)).scalar_one()
    return row, [cover_rows(connection, "challenges", row_id)]
