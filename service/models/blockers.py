"""What keeps a version from deciding for real, until somebody accepts it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, Row, exists, select

from service.core.errors import Conflict, Fault
from service.core.notices import Notice, notice
from service.models.safeguards import Record, lost_safeguards, new_inputs
from service.models.versions import find_model, stored_record
from service.platform.db.tables import activations, audit_events, versions

# These compare with the live version, so they are judged anew each time.
COMPARING = ("drops_safeguard", "needs_new_input")
# For a row of `versions`.
WAS_LIVE = exists().where(
    activations.c.model == versions.c.model, activations.c.version == versions.c.version
)


class Acceptance(NamedTuple):
    codes: list[str]
    # Whether one of them had not been accepted before.
    is_new: bool


class _LiveVersion(NamedTuple):
    number: int
    record: Record


def blockers_beside_live(connection: Connection, model: Row, record: Record) -> list[Notice]:
    """A version's own blockers, and those that it has beside the model's live version."""
    return _blockers(record, _live_version(connection, model))


def unaccepted_blockers(connection: Connection, model: Row, number: int) -> list[Notice]:
    """Without those whose codes were accepted when the version became the challenger."""
    blockers = _current_blockers(connection, model, number)
    return _unaccepted(connection, model.name, number, blockers)


def blocked_versions(connection: Connection, name: str) -> dict[int, list[str]]:
    """By version, the codes that activating it now would need."""
    never_live = select(versions.c.version).where(versions.c.model == name, ~WAS_LIVE)
    live = _live_version(connection, find_model(connection, name))
    blocked = {}
    for number in connection.scalars(never_live).all():
        blockers = _blockers(stored_record(connection, name, number), live)
        if standing := _unaccepted(connection, name, number, blockers):
            blocked[number] = codes_of(standing)
    return blocked


def check_accepted(
    connection: Connection, model: Row, number: int, accept: Collection[str]
) -> Acceptance:
    """Raise `Conflict` unless every blocker's code is in `accept`, or was accepted before."""
    blockers = _current_blockers(connection, model, number)
    standing = _unaccepted(connection, model.name, number, blockers)
    if not set(codes_of(standing)) <= set(accept):
        raise _refusal("version_blocked", number, standing)
    return Acceptance(codes_of(blockers), is_new=bool(standing))


def check_may_be_named(connection: Connection, model: Row, number: int) -> None:
    """Raise `Conflict` if a request may not name this version for a stored decision.

    A new input is no obstacle, since a caller who names the version and lacks it hears so at once.
    """
    standing = unaccepted_blockers(connection, model, number)
    if any(blocker.code != "needs_new_input" for blocker in standing):
        raise _refusal("version_blocked.named", number, standing)


def codes_of(blockers: list[Notice]) -> list[str]:
    return list(dict.fromkeys(blocker.code for blocker in blockers))


def _live_version(connection: Connection, model: Row) -> _LiveVersion | None:
    number = model.active_version
    if number is None:
        return None
    return _LiveVersion(number, stored_record(connection, model.name, number))


def _blockers(record: Record, live: _LiveVersion | None) -> list[Notice]:
    blockers = [
        Notice(**stored) for stored in record["blockers"] if stored["code"] not in COMPARING
    ]
    if live is None:
        return blockers
    for lost in lost_safeguards(live.record, record):
        blockers.append(notice("drops_safeguard", lost.subject, live=live.number, lost=lost))
    for name in new_inputs(live.record, record):
        blockers.append(notice("needs_new_input", name, live=live.number))
    return blockers


def _current_blockers(connection: Connection, model: Row, number: int) -> list[Notice]:
    """A version that was once live has none, so that a rollback is never blocked."""
    was_live = select(WAS_LIVE).select_from(versions).filter_by(model=model.name, version=number)
    if connection.scalar(was_live):
        return []
    return blockers_beside_live(connection, model, stored_record(connection, model.name, number))


def _unaccepted(
    connection: Connection, name: str, number: int, blockers: list[Notice]
) -> list[Notice]:
    if not blockers:
        return []
    accepted = _accepted_as_challenger(connection, name, number)
    return [blocker for blocker in blockers if blocker.code not in accepted]


def _accepted_as_challenger(connection: Connection, name: str, number: int) -> set[str]:
    """The codes that were accepted when it became the challenger. Only the audit log has them."""
    events = select(audit_events.c.details).where(audit_events.c.action == "challenger.set")
    accepted = set()
    for details in connection.scalars(events):
        if details["model"] == name and details["version"] == number:
            accepted.update(details.get("accepted", ()))
    return accepted


def _refusal(key: str, number: int, blockers: list[Notice]) -> Conflict:
    faults = [Fault(None, blocker.subject, blocker) for blocker in blockers]
    return Conflict(notice(key, version=number, codes=codes_of(blockers)), faults, blockers)
