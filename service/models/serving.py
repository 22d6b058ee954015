"""Which version decides an application."""

import hashlib
from typing import NamedTuple

from sqlalchemy import Connection

from service.core.errors import Conflict
from service.core.notices import notice
from service.models.blockers import check_may_be_named
from service.models.versions import check_can_decide, find_model


class Asked(NamedTuple):
    """The arguments of `find_serving`: all that the choice of versions takes from a request."""

    model: str
    version: int | None
    dry_run: bool
    governed: bool


class Serving(NamedTuple):
    """The version that was named, or else the live one with its challenger."""

    model: str
    version: int
    challenger: int | None = None
    share: float = 0.0

    @property
    def versions(self) -> list[int]:
        """All that may decide, with the challenger last."""
        return [self.version] if self.challenger is None else [self.version, self.challenger]

    def version_for(self, application_id: str) -> int:
        """An id always gets the same version, and stays with a challenger whose share grows."""
        if self.challenger is None:
            return self.version
        key = f"{self.model}\0{self.challenger}\0{application_id}".encode()
        draw = int.from_bytes(hashlib.sha256(key).digest()[:8])
        return self.challenger if draw < self.share * 2**64 else self.version


def find_serving(
    connection: Connection, name: str, number: int | None, dry_run: bool, governed: bool = False
) -> Serving:
    """A dry run may name any version. A stored decision may not name one that is blocked."""
    model = find_model(connection, name)
    if number is None:
        if model.active_version is None:
            may_name = dry_run or not governed
            key = "no_live_version" if may_name else "no_live_version.governed"
            raise Conflict(notice(key, name))
        share = model.challenger_share or 0.0
        return Serving(name, model.active_version, model.challenger_version, share)
    check_can_decide(connection, model, number)
    if dry_run or number in (model.active_version, model.challenger_version):
        return Serving(name, number)
    if governed:
        raise Conflict(
            f"Version {number} is neither live nor the challenger, "
            "so in governed mode it may only decide a dry run."
        )
    check_may_be_named(connection, model, number)
    return Serving(name, number)
