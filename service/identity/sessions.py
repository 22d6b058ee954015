"""Signing in to the console. The browser holds a token of its own, and never the key."""

import secrets
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select

from service.core.callers import ANONYMOUS, Caller
from service.core.errors import Unauthenticated
from service.identity.keys import NO_KEYS, any_key_exists, caller_of, sha256_of
from service.platform.db.tables import api_keys, now, sessions

LIFETIME = timedelta(hours=12)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def sign_in(connection: Connection, key: str) -> str:
    """The new session's token."""
    caller = caller_of(connection, api_keys.c.sha256 == sha256_of(key))
    if caller is None:
        is_open = not any_key_exists(connection)
        raise Unauthenticated(NO_KEYS if is_open else "This key is unknown or revoked.")
    token = new_token()
    connection.execute(delete(sessions).where(sessions.c.ends_at < now()))
    connection.execute(
        insert(sessions).values(
            sha256=sha256_of(token), key_name=caller.key_name, ends_at=now() + LIFETIME
        )
    )
    return token


def sign_out(connection: Connection, token: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.sha256 == sha256_of(token)))


def signed_in(connection: Connection, token: str) -> Caller | None:
    """A session ends with its key. Until there is a key, everybody is signed in."""
    current = (sessions.c.sha256 == sha256_of(token)) & (sessions.c.ends_at > now())
    caller = caller_of(connection, api_keys.c.name.in_(select(sessions.c.key_name).where(current)))
    return caller or (None if any_key_exists(connection) else ANONYMOUS)
