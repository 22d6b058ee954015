"""Making, revoking and recognising API keys."""

import hashlib
import secrets

from sqlalchemy import ColumnElement, Connection, Row, select, update

from service.core.callers import ANONYMOUS, COMMAND_LINE, Caller, Scope
from service.core.errors import Conflict, InvalidInput, NotFound, Unauthenticated
from service.platform.audit.chain import append_event
from service.platform.audit.row_digests import cover_rows
from service.platform.db.engine import Database, insert_if_new
from service.platform.db.tables import api_keys, now, signing_keys
from service.settings import Settings

MIN_KEY_LENGTH = 32
NO_KEYS = (
    "A key was sent, but this service's database has no keys, so the service is open. If you made "
    "one, it went to another database: run `cssvm keys create` in the service's folder, or with "
    "its CSSVM_DATABASE_URL. To use the open service, send no key."
)


def create_key(
    connection: Connection,
    name: str,
    scopes: list[Scope],
    key: str | None = None,
    owner: str | None = None,
) -> str:
    """Store a key's hash and return the key, which cannot be shown again."""
    key = key or f"cssvm_{secrets.token_urlsafe(32)}"
    if len(key) < MIN_KEY_LENGTH or not all("!" <= character <= "~" for character in key):
        raise InvalidInput(f"A key needs at least {MIN_KEY_LENGTH} ASCII characters and no spaces.")
    granted = sorted({*scopes})
    key_id = insert_if_new(
        connection, api_keys, name=name, sha256=sha256_of(key), scopes=granted, owner=owner
    )
    if key_id is None:
        raise Conflict(
            f"The name {name!r} is taken. Names stay in the records, so choose a new one."
        )
    views = ["keys", "key_owners"] if owner else ["keys"]
    covers = [cover_rows(connection, view, key_id) for view in views]
    details = {"name": name, "owner": owner or name, "scopes": granted}
    append_event(connection, "key.created", COMMAND_LINE, **details, covers=covers)
    return key


def revoke_key(connection: Connection, name: str) -> None:
    key = connection.execute(select(api_keys).filter_by(name=name).with_for_update()).first()
    if key is None:
        raise NotFound(f"There is no key named {name!r}; see `cssvm keys list`.")
    if key.revoked_at is None:
        connection.execute(update(api_keys).filter_by(id=key.id).values(revoked_at=now()))
        covers = [cover_rows(connection, "revocations", key.id)]
        append_event(connection, "key.revoked", COMMAND_LINE, name=name, covers=covers)


def list_keys(connection: Connection) -> list[Row]:
    return list(connection.execute(select(api_keys).order_by(api_keys.c.id)))


def any_key_exists(connection: Connection) -> bool:
    """Whether a key was ever made. Revoked keys count, so the service never reopens."""
    return connection.scalar(select(api_keys.c.id).limit(1)) is not None


def is_open(connection: Connection, settings: Settings) -> bool:
    """Whether the service is in the keyless mode, which a key or an issuer ends for good."""
    return not (settings.oidc_issuer or any_key_exists(connection) or _has_had_issuer(connection))


def _has_had_issuer(connection: Connection) -> bool:
    """So that a process which lacks the setting does not open the same database to everybody."""
    return connection.scalar(select(signing_keys.c.issuer).limit(1)) is not None


def is_closed(database: Database, settings: Settings) -> bool:
    with database.read() as connection:
        return not is_open(connection, settings)


def caller_of(connection: Connection, which: ColumnElement[bool]) -> Caller | None:
    """The caller whose key meets the condition, unless that key is revoked."""
    row = connection.execute(select(api_keys).where(which, api_keys.c.revoked_at.is_(None))).first()
    if row is None:
        return None
    return Caller(row.owner or row.name, frozenset(map(Scope, row.scopes)), row.name)


def identify(connection: Connection, key: str | None, settings: Settings) -> Caller:
    caller = caller_of(connection, api_keys.c.sha256 == sha256_of(key)) if key else None
    if caller:
        return caller
    if is_open(connection, settings):
        if key:  # accepting it would make the open service look protected
            raise Unauthenticated(NO_KEYS)
        return ANONYMOUS
    if settings.oidc_issuer:
        problem = "This is no known key and no signed token" if key else "This route is not open"
        raise Unauthenticated(
            f"{problem}. Send an API key or a JWT access token as 'Authorization: Bearer ...'."
        )
    problem = "This key is unknown or revoked" if key else "This route needs an API key"
    raise Unauthenticated(f"{problem}. Send a valid one as 'Authorization: Bearer KEY'.")


def sha256_of(key: str) -> str:
    # Keys are long and random, so a slow password hash would add only latency.
    return hashlib.sha256(key.encode()).hexdigest()
