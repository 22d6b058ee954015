"""Making a version live or the challenger, and what governed mode demands for that."""

from dataclasses import dataclass

from sqlalchemy import Connection

from service.access.keys import Caller, Scope
from service.domain.errors import Conflict, Fault, Forbidden, NotFound, invalid
from service.models import versions
from service.models.challenges import current_challenge, record_challenge
from service.models.registry import Registry
from service.models.schemas import Activation, ActivationRequest, Challenge, ChallengeRequest


@dataclass(frozen=True)
class Approver:
    """A caller, under the service's setting `governed`."""

    caller: Caller
    governed: bool = False

    def activate_when_made(self, asked: bool | None) -> bool | None:
        """The option `activate` for a training or a revision that this caller asks for."""
        if Scope.APPROVE in self.caller.scopes and not self.governed:
            return asked
        if asked and self.governed:
            raise Forbidden(
                "In governed mode another key must activate a version; leave `activate` out."
            )
        if asked:
            raise Forbidden("Activating needs a key with the scope approve; leave `activate` out.")
        return False

    def activate(
        self, connection: Connection, name: str, number: int, request: ActivationRequest
    ) -> Activation:
        self._check(connection, name, number, request)
        return versions.activate(connection, name, number, self.caller.name, request.reason)

    def set_challenger(
        self, connection: Connection, registry: Registry, name: str, request: ChallengeRequest
    ) -> Challenge:
        """Setting the same version and share again changes nothing."""
        model, number = versions.find_model(connection, name, lock=True), request.version
        versions.check_can_decide(connection, model, number)
        if model.active_version is None:
            raise Conflict(f"{name!r} has no live version to challenge; activate one first.")
        if model.active_version == number:
            raise Conflict(f"Version {number} is live, so it cannot be the challenger too.")
        self._check(connection, name, number, request)
        live, challenger = (registry.load(name, each) for each in (model.active_version, number))
        if (model.challenger_version, model.challenger_share) != (number, request.share):
            record_challenge(
                connection, name, number, request.share, self.caller.name, request.reason
            )
        challenge = get_challenger(connection, name)
        challenge.warnings = [
            f"Version {number} needs {each!r}, which the live version does not. "
            "Applications without it will be refused when they fall to the challenger."
            for each in sorted(challenger.needed_names - live.needed_names)
        ]
        challenge.warnings += [
            f"A rule of version {number} reads {each!r}, which callers need not send. "
            "An application without it passes that rule."
            for each in sorted(challenger.overlay.types.keys() - challenger.needed_names)
        ]
        return challenge

    def _check(
        self, connection: Connection, name: str, number: int, request: ActivationRequest
    ) -> None:
        if not self.governed:
            return
        version = versions.get_version(connection, name, number)
        if not (request.reason or "").strip():
            raise invalid([Fault(None, "reason", "is required in governed mode")])
        if not self.caller.has_key:
            raise Forbidden(
                "In governed mode this needs a key with the scope approve. "
                "On the command line, put yours in CSSVM_KEY."
            )
        if self.caller.name == version.created_by:
            raise Forbidden(
                f"This key made version {number}, so in governed mode another must approve it."
            )
        if version.warnings and not request.accept_warnings:
            raise Conflict(
                f"Version {number} has warnings; read them, and then accept them with "
                "accept_warnings. " + " ".join(version.warnings)
            )


def get_challenger(connection: Connection, name: str) -> Challenge:
    versions.find_model(connection, name)
    if challenge := current_challenge(connection, name):
        return challenge
    raise NotFound(f"{name!r} has no challenger.")


def end_challenger(connection: Connection, name: str, caller: str) -> None:
    """The live version then decides everything. That needs no second pair of eyes."""
    versions.find_model(connection, name, lock=True)
    record_challenge(connection, name, get_challenger(connection, name).version, 0, caller, None)
