"""The history of a model's challengers."""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, insert, select, update

from service.data.application_ids import naming_nobody
from service.models.schemas import Challenge
from service.platform.audit.chain import append_event
from service.platform.audit.row_digests import cover_rows
from service.platform.db.tables import challenges, models


def record_challenge(
    connection: Connection,
    name: str,
    number: int,
    share: float,
    caller: str,
    reason: str | None,
    accepted: Sequence[str] = (),
) -> None:
    """A share of 0 ends the challenge. The caller has locked the model's row.

    `accepted` are the codes of the version's blockers.
    """
    in_force = {"challenger_version": number if share else None, "challenger_share": share or None}
    connection.execute(update(models).where(models.c.name == name).values(in_force))
    reason = naming_nobody(connection, reason)
    change = {"model": name, "version": number, "share": share, "reason": reason}
    store = insert(challenges).values(**change, created_by=caller)
    row_id = connection.execute(store.returning(challenges.c.id)).scalar_one()
    covers = [cover_rows(connection, "challenges", row_id)]
    details = change | ({"accepted": list(accepted)} if accepted else {})
    action = "challenger.set" if share else "challenger.ended"
    append_event(connection, action, caller, **details, covers=covers)


def current_challenge(connection: Connection, name: str) -> Challenge | None:
    row = connection.execute(_latest_first(name).limit(1)).mappings().first()
    return Challenge.model_validate(row) if row and row["share"] else None


def challenge_history(connection: Connection, name: str) -> list[Challenge]:
    """Oldest first."""
    rows = connection.execute(_latest_first(name)).mappings()
    return [Challenge.model_validate(row) for row in rows][::-1]


def _latest_first(name: str) -> Select:
    return select(challenges).where(challenges.c.model == name).order_by(challenges.c.id.desc())
