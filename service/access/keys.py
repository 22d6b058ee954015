"""Making, revoking and recognising API keys."""

import hashlib
import secrets
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection, Row, select, update

from service.audit.chain import record
from service.audit.covers import cover
from service.database import Database, insert_if_new
from service.errors import Conflict, InvalidInput, NotFound, Unauthenticated
from service.tables import api_keys, now

SHORTEST_KEY = 32


class Scope(StrEnum):
    PREDICT = "predict"
    TRAIN = "train"
    APPROVE = "approve"
    REVIEW = "review"
    AUDIT = "audit"


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: frozenset[Scope]


# No key's name has brackets, so these cannot be impersonated in a record.
ANONYMOUS = Caller("(no key)", frozenset(Scope))
COMMAND_LINE = Caller("(command line)", frozenset(Scope))


def create_key(
    connection: Connection, name: str, scopes: list[Scope], key: str | None = None
) -> str:
    """Store a key's hash and return the key, which cannot be shown again."""
    key = key or f"cssvm_{secrets.token_urlsafe(32)}"
    if len(key) < SHORTEST_KEY or not all("!" <= character <= "~" for character in key):
        raise InvalidInput(f"A key needs at least {SHORTEST_KEY} ASCII characters and no spaces.")
    granted = sorted({*scopes})
    key_id = insert_if_new(connection, api_keys, name=name, sha256=_hash(key), scopes=granted)
    if key_id is None:
        raise Conflict(
            f"The name {name!r} is taken. Names stay in the records, so choose a new one."
        )
    covers = [cover(connection, "keys", key_id)]
    record(connection, "key.created", COMMAND_LINE.name, name=name, scopes=granted, covers=covers)
    return key


def revoke_key(connection: Connection, name: str) -> None:
    key = connection.execute(select(api_keys).filter_by(name=name).with_for_update()).first()
    if key is None:
        raise NotFound(f"There is no key named {name!r}; see `cssvm keys list`.")
    if key.revoked_at is None:
        connection.execute(update(api_keys).filter_by(id=key.id).values(revoked_at=now()))
        covers = [cover(connection, "revocations", key.id)]
        record(connection, "key.revoked", COMMAND_LINE.name, name=name, covers=covers)


def list_keys(connection: Connection) -> list[Row]:
    return list(connection.execute(select(api_keys).order_by(api_keys.c.id)))


def is_locked(connection: Connection) -> bool:
    """Whether a key was ever made. Revoked keys count, so the service never reopens."""
    return connection.scalar(select(api_keys.c.id).limit(1)) is not None


def has_keys(database: Database) -> bool:
    with database.read() as connection:
        return is_locked(connection)


def identify(connection: Connection, key: str | None) -> Caller:
    if key:
        valid = select(api_keys).where(
            api_keys.c.sha256 == _hash(key), api_keys.c.revoked_at.is_(None)
        )
        if row := connection.execute(valid).first():
            return Caller(row.name, frozenset(map(Scope, row.scopes)))
    if not is_locked(connection):
        return ANONYMOUS
    problem = "This key is unknown or revoked" if key else "This route needs an API key"
    raise Unauthenticated(f"{problem}. Send a valid one as 'Authorization: Bearer KEY'.")


def _hash(key: str) -> str:
    # Keys are long and random, so a slow password hash would add only latency.
    return hashlib.sha256(key.encode()).hexdigest()
