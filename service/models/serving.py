"""Which version decides an application."""

import hashlib
from typing import NamedTuple

from sqlalchemy import Connection

from service.core.errors import Conflict
from service.core.notices import notice
from service.models.blockers import check_may_be_named
from service.models.versions import check_can_decide, find_model
from service.platform.db.engine import run_sql

LIVE = (
    "SELECT active_version, challenger_version, coalesce(challenger_share, 0.0) FROM models"
    " WHERE name = ? AND active_version IS NOT NULL"
)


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
    live = _live_serving(connection, name)
    if live and number is None:
        return live
    if live and number in live.versions:
        return Serving(name, number)
    model = find_model(connection, name)
    if number is None:
        may_name = dry_run or not governed
        raise Conflict(notice("no_live_version" if may_name else "no_live_version.governed", name))
    check_can_decide(connection, model, number)
    if dry_run:
        return Serving(name, number)
    if governed:
        raise Conflict(
            f"Version {number} is neither live nor the challenger, "
            "so in governed mode it may only decide a dry run."
        )
    check_may_be_named(connection, model, number)
    return Serving(name, number)


def _live_serving(connection: Connection, name: str) -> Serving | None:
    rows = run_sql(connection, LIVE, [name])
    return Serving(name, *rows[0]) if rows else None
