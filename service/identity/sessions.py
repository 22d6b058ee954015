"""Signing in to the console. The browser holds a token of its own, and never the key."""

import secrets
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from service.core.callers import ANONYMOUS, BY_TOKEN, Caller, Scope
from service.core.errors import Unauthenticated
from service.identity.keys import NO_KEYS, caller_of, is_open, sha256_of
from service.platform.db.tables import api_keys, now, sessions
from service.settings import Settings

LIFETIME = timedelta(hours=12)


class PendingSignIn(NamedTuple):
    """What a browser keeps while it is at the identity provider."""

    state: str
    nonce: str
    verifier: str
    # The page that was asked for.
    then: str


def new_token() -> str:
    return secrets.token_urlsafe(32)


def sign_in(connection: Connection, key: str, settings: Settings) -> str:
    """The new session's token."""
    caller = caller_of(connection, api_keys.c.sha256 == sha256_of(key))
    if caller is None:
        problem = NO_KEYS if is_open(connection, settings) else "This key is unknown or revoked."
        raise Unauthenticated(problem)
    return _start_session(connection, LIFETIME, key_name=caller.key_name)


def sign_in_person(connection: Connection, caller: Caller, settings: Settings) -> str:
    """For somebody whom the provider vouches for. They keep these scopes until the session ends."""
    lifetime = timedelta(minutes=settings.oidc_session_minutes)
    return _start_session(connection, lifetime, person=caller.name, scopes=sorted(caller.scopes))


def _start_session(connection: Connection, lifetime: timedelta, **who: object) -> str:
    token = new_token()
    connection.execute(delete(sessions).where(sessions.c.ends_at < now()))
    session = {"sha256": sha256_of(token), "ends_at": now() + lifetime, **who}
    connection.execute(insert(sessions).values(session))
    return token


def sign_out(connection: Connection, token: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.sha256 == sha256_of(token)))


def signed_in(connection: Connection, token: str, settings: Settings) -> Caller | None:
    """A session ends with its key or its provider. In the keyless mode, everybody is signed in."""
    is_current = (sessions.c.sha256 == sha256_of(token)) & (sessions.c.ends_at > now())
    session = connection.execute(select(sessions).where(is_current)).first()
    if session and session.key_name:
        return caller_of(connection, api_keys.c.name == session.key_name)
    if session and settings.oidc_client_id:
        return Caller(session.person, frozenset(map(Scope, session.scopes)), BY_TOKEN)
    return ANONYMOUS if is_open(connection, settings) else None
