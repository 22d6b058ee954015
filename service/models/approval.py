"""Making a version live or the challenger, and what governed mode demands for that."""

from collections.abc import Sequence

from sqlalchemy import Connection

from service.core.callers import Scope
from service.core.errors import Conflict, Fault, Forbidden, NotFound, invalid
from service.core.notices import notice
from service.models import versions
from service.models.blockers import blockers_beside_live, check_accepted
from service.models.challenges import current_challenge, end_challenge, start_challenge
from service.models.safeguards import lost_safeguards, outdated_rules
from service.models.schemas import Activation, ActivationRequest, Challenge, ChallengeRequest
from service.platform.context import Context


def activate_when_made(context: Context, asked: bool | None) -> bool | None:
    """The option `activate` for a training or a revision that this caller asks for."""
    if context.caller.may(Scope.APPROVE) and not context.settings.governed:
        return asked
    if asked and context.settings.governed:
        raise Forbidden(
            "In governed mode another key must activate a version; leave `activate` out."
        )
    if asked:
        raise Forbidden("Activating needs a key with the scope approve; leave `activate` out.")
    return False


def activate(
    context: Context, connection: Connection, name: str, number: int, request: ActivationRequest
) -> Activation:
    model = versions.find_model(connection, name, lock=True)
    versions.check_can_decide(connection, model, number)
    _check_governed(context, connection, name, number, request)
    accepted = check_accepted(connection, model, number, request.accept).codes
    return make_live(connection, name, number, context.caller.name, request.reason, accepted)


def set_challenger(
    context: Context, connection: Connection, name: str, request: ChallengeRequest
) -> Challenge:
    """Setting the same version and share again changes nothing, unless it accepts more."""
    number = request.version
    model = versions.find_model(connection, name, lock=True)
    versions.check_can_decide(connection, model, number)
    if model.active_version is None:
        raise Conflict(f"{name!r} has no live version to challenge; activate one first.")
    if model.active_version == number:
        raise Conflict(f"Version {number} is live, so it cannot be the challenger too.")
    _check_governed(context, connection, name, number, request)
    acceptance = check_accepted(connection, model, number, request.accept)
    is_change = (model.challenger_version, model.challenger_share) != (number, request.share)
    if is_change or acceptance.is_new:
        start_challenge(connection, name, request, context.caller.name, acceptance.codes)
    # A version that was once live is not blocked, but may lack what the live one has.
    record = versions.stored_record(connection, name, number)
    doubts = blockers_beside_live(connection, model, record)
    return get_challenger(connection, name).with_notices(doubts)


def _check_governed(
    context: Context, connection: Connection, name: str, number: int, request: ActivationRequest
) -> None:
    if not context.settings.governed:
        return
    version = versions.get_version(connection, name, number)
    if not (request.reason or "").strip():
        raise invalid([Fault(None, "reason", "is required in governed mode")])
    if not context.caller.has_key:
        raise Forbidden(
            "In governed mode this needs a key with the scope approve. "
            "On the command line, put yours in CSSVM_KEY."
        )
    if context.caller.name == version.created_by:
        raise Forbidden(
            f"This key made version {number}, so in governed mode another must approve it."
        )
    if version.warnings and not request.accept_warnings:
        raise Conflict(notice("warnings_not_accepted", version=number), more=version.notices)


def make_live(
    connection: Connection,
    name: str,
    number: int,
    caller: str,
    reason: str | None,
    accepted: Sequence[str] = (),
) -> Activation:
    """Activate a version, and end a challenge that would let applicants past its safeguards."""
    before = versions.find_model(connection, name, lock=True)
    activation = versions.activate(connection, name, number, caller, reason, accepted)
    if before.challenger_version in (None, number) or before.active_version == number:
        return activation
    challenger = versions.stored_record(connection, name, before.challenger_version)
    was_live = versions.stored_record(connection, name, before.active_version)
    now_live = versions.stored_record(connection, name, number)
    lost = lost_safeguards(now_live, challenger) + outdated_rules(challenger, was_live, now_live)
    if not lost:
        return activation
    ended = notice("challenge_ended", challenger=before.challenger_version, live=number, lost=lost)
    end_challenge(connection, name, before.challenger_version, caller, ended.text)
    return activation.with_notices([ended])


def get_challenger(connection: Connection, name: str) -> Challenge:
    versions.find_model(connection, name)
    if challenge := current_challenge(connection, name):
        return challenge
    raise NotFound(f"{name!r} has no challenger.")


def end_challenger(context: Context, connection: Connection, name: str) -> None:
    """The live version then decides everything. Even governed mode needs no other key for that."""
    versions.find_model(connection, name, lock=True)
    challenger = get_challenger(connection, name)
    end_challenge(connection, name, challenger.version, context.caller.name, None)
