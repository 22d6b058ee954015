"""Making a version live or the challenger, and what governed mode demands for that."""

from collections.abc import Sequence

from sqlalchemy import Connection

from service.core.callers import Caller, Scope
from service.core.errors import Conflict, Fault, Forbidden, NotFound, invalid
from service.core.notices import notice
from service.identity.keys import is_open
from service.models import versions
from service.models.blockers import blockers_beside_live, check_accepted
from service.models.challenges import (
    challenge_periods,
    current_challenge,
    end_challenge,
    start_challenge,
)
from service.models.safeguards import lost_safeguards, outdated_rules
from service.models.schemas import (
    Activation,
    ActivationRequest,
    Challenge,
    ChallengePeriod,
    ChallengeRequest,
)
from service.platform.context import Context
from service.platform.db.paging import Page, Paging


def activate_when_made(context: Context, asked: bool | None) -> bool | None:
    """The option `activate` for a training or a revision that this caller asks for."""
    if context.caller.may(Scope.APPROVE) and not context.settings.governed:
        return asked
    if asked and context.settings.governed:
        raise Forbidden(
            "In governed mode another person must activate a version; leave `activate` out."
        )
    if asked:
        raise Forbidden(
            f"Activating needs {context.caller.wording_of(Scope.APPROVE)}; leave `activate` out."
        )
    return False


def check_maker_is_named(context: Context, connection: Connection) -> None:
    """Whoever made a version under no name could approve it under their own."""
    if not context.settings.governed or context.caller.is_identified:
        return
    if not is_open(connection, context.settings):
        raise Forbidden(
            "In governed mode a version must name its maker. Put your key or token in CSSVM_KEY."
        )


def activate(
    context: Context, connection: Connection, name: str, number: int, request: ActivationRequest
) -> Activation:
    model = versions.find_model(connection, name, lock=True)
    versions.check_can_decide(connection, model, number)
    _check_governed(context, connection, name, number, request)
    accepted = check_accepted(connection, model, number, request.accept).codes
    return make_live(connection, name, number, context.caller, request.reason, accepted)


def set_challenger(
    context: Context, connection: Connection, name: str, request: ChallengeRequest
) -> Challenge:
    """Start a challenge, which ends that of any other version, or change the running one's share.

    Setting the same version and share again changes nothing, unless it accepts more.
    """
    number = request.version
    model = versions.find_model(connection, name, lock=True)
    versions.check_can_decide(connection, model, number)
    if model.active_version is None:
        raise Conflict(f"{name!r} has no live version to challenge; activate one first.")
    if model.active_version == number:
        raise Conflict(f"Version {number} is live, so it cannot be the challenger too.")
    running = current_challenge(connection, name)
    _check_is_running(running, request.if_running)
    _check_governed(context, connection, name, number, request)
    acceptance = check_accepted(connection, model, number, request.accept)
    replaced = None
    notices = []
    if running and running.version != number:
        caller = context.caller
        end_challenge(connection, name, running.version, caller, "It was replaced", number)
        replaced = running.number
        notices.append(notice("challenge_replaced", number=replaced, version=running.version))
    is_change = (model.challenger_version, model.challenger_share) != (number, request.share)
    if is_change or acceptance.is_new:
        start_challenge(connection, name, request, context.caller, acceptance.codes)
    # A version that was once live is not blocked, but may lack what the live one has.
    record = versions.stored_record(connection, name, number)
    notices += blockers_beside_live(connection, model, record)
    challenge = get_challenger(connection, name).model_copy(update={"replaced": replaced})
    return challenge.with_notices(notices)


def _check_is_running(running: Challenge | None, expected: int | None) -> None:
    """`expected` is the number of the challenge that the caller saw running, or 0 for none."""
    if running and expected not in (None, running.number):
        raise Conflict(notice("other_challenge", number=running.number, version=running.version))
    if expected and not running:
        raise Conflict(notice("other_challenge.none", number=expected))


def _check_governed(
    context: Context, connection: Connection, name: str, number: int, request: ActivationRequest
) -> None:
    if not context.settings.governed:
        return
    version = versions.get_version(connection, name, number)
    if not (request.reason or "").strip():
        raise invalid([Fault(None, "reason", "is required in governed mode")])
    if not context.caller.is_identified:
        raise Forbidden(
            "In governed mode this needs a key with the scope approve, or a token with its role. "
            "On the command line, put yours in CSSVM_KEY."
        )
    if refusal := own_work_refusal(connection, context.caller, name, number):
        raise Forbidden(refusal)
    if version.warnings and not request.accept_warnings:
        raise Conflict(notice("warnings_not_accepted", version=number), more=version.notices)


def own_work_refusal(connection: Connection, caller: Caller, name: str, number: int) -> str | None:
    """Why governed mode does not let this person approve the version, if they had a hand in it."""
    ancestor: int | None = number
    while ancestor:
        version = versions.get_version(connection, name, ancestor)
        if caller.is_person(version.created_by):
            link = "" if ancestor == number else f", from which version {number} derives"
            return (
                f"You made version {ancestor}{link}, so in governed mode another must approve it."
            )
        ancestor = version.derived_from or version.like
    return None


def make_live(
    connection: Connection,
    name: str,
    number: int,
    caller: Caller,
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


def list_challenges(connection: Connection, name: str, paging: Paging) -> Page[ChallengePeriod]:
    versions.find_model(connection, name)
    remaining = challenge_periods(connection, name)[paging.position() :]
    items = remaining[: paging.limit]
    return Page(items=items, next=str(items[-1].number) if len(remaining) > len(items) else None)


def end_challenger(
    context: Context, connection: Connection, name: str, if_running: int | None
) -> Challenge:
    """The live version then decides everything. Even governed mode needs nobody else for that."""
    versions.find_model(connection, name, lock=True)
    challenger = get_challenger(connection, name)
    _check_is_running(challenger, if_running)
    end_challenge(connection, name, challenger.version, context.caller, None)
    return challenger
