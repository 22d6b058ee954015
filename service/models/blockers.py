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


class Acceptance(NamedTuple):
    codes: list[str]
    # Whether one of them had not been accepted before.
    is_new: bool


def blockers_beside_live(connection: Connection, model: Row, record: Record) -> list[Notice]:
    """Those of a version's own, and those that it has beside the model's live version."""
    stored = (Notice(**each) for each in record.get("blockers", ()))
    blockers = [each for each in stored if each.code not in COMPARING]
    number = model.active_version
    if number is None:
        return blockers
    live = stored_record(connection, model.name, number)
    for safeguard in lost_safeguards(live, record):
        blockers.append(notice("drops_safeguard", safeguard.subject, live=number, lost=safeguard))
    for name in new_inputs(live, record):
        blockers.append(notice("needs_new_input", name, live=number))
    return blockers


def _current_blockers(connection: Connection, model: Row, number: int) -> list[Notice]:
    """None for a version that was once live, so that a rollback is never blocked."""
    own = (activations.c.model == model.name) & (activations.c.version == number)
    if connection.scalar(select(exists().where(own))):
        return []
    return blockers_beside_live(connection, model, stored_record(connection, model.name, number))


def unaccepted_blockers(connection: Connection, model: Row, number: int) -> list[Notice]:
    """Without those whose codes were accepted when the version became the challenger."""
    return _unaccepted(connection, model.name, number, _current_blockers(connection, model, number))


def blocked_versions(connection: Connection, name: str) -> dict[int, list[str]]:
    """By version, the codes that activating it now would need."""
    model = find_model(connection, name)
    numbers = connection.scalars(select(versions.c.version).where(versions.c.model == name)).all()
    found = {number: unaccepted_blockers(connection, model, number) for number in numbers}
    return {number: codes_of(blockers) for number, blockers in found.items() if blockers}


def check_accepted(
    connection: Connection, model: Row, number: int, accept: Collection[str]
) -> Acceptance:
    blockers = _current_blockers(connection, model, number)
    standing = _unaccepted(connection, model.name, number, blockers)
    if not set(codes_of(standing)) <= set(accept):
        raise _refusal("version_blocked", number, standing)
    return Acceptance(codes_of(blockers), is_new=bool(standing))


def check_may_be_named(connection: Connection, model: Row, number: int) -> None:
    """For a stored decision. A caller who names a version and lacks an input hears so at once."""
    standing = unaccepted_blockers(connection, model, number)
    if any(each.code != "needs_new_input" for each in standing):
        raise _refusal("version_blocked.named", number, standing)


def codes_of(blockers: list[Notice]) -> list[str]:
    return list(dict.fromkeys(each.code for each in blockers))


def _refusal(key: str, number: int, blockers: list[Notice]) -> Conflict:
    faults = [Fault(None, each.subject, each) for each in blockers]
    return Conflict(notice(key, version=number, codes=codes_of(blockers)), faults, blockers)


def _unaccepted(
    connection: Connection, name: str, number: int, blockers: list[Notice]
) -> list[Notice]:
    accepted = _accepted_as_challenger(connection, name, number) if blockers else set()
    return [each for each in blockers if each.code not in accepted]


def _accepted_as_challenger(connection: Connection, name: str, number: int) -> set[str]:
    """The audit log is the record of it."""
    events = select(audit_events.c.details).where(audit_events.c.action == "challenger.set")
    return {
        code
        for details in connection.scalars(events)
        if (details["model"], details["version"]) == (name, number)
        for code in details.get("accepted", ())
    }
