"""The OpenID Connect provider: its endpoints and signing keys, kept fresh and kept while it's down.

Import this module only when an issuer is set, since Authlib is slow to load.
"""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.discovery import get_well_known_url
from joserfc.errors import JoseError
from joserfc.jwk import JWKRegistry, Key
from sqlalchemy import delete, exc, insert, select

from service.core.errors import Unavailable
from service.platform.db.engine import Database
from service.platform.db.tables import signing_keys
from service.settings import Settings, is_private_channel

TIMEOUT_SECONDS = 4
# Requests can cause this many fetches at once, and then one in every SECONDS_PER_FETCH.
FETCH_BURST = 3
SECONDS_PER_FETCH = 5
ENDPOINTS = ("jwks_uri", "authorization_endpoint", "token_endpoint", "userinfo_endpoint")
# What the libraries raise for a token, a key or a document that is out of shape.
MALFORMED = (JoseError, ValueError, TypeError, LookupError, AttributeError)
# Authlib raises RuntimeError for a missing endpoint.
PROVIDER_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL, AuthlibBaseError, RuntimeError, *MALFORMED)
DOWN = "The identity provider cannot be reached, or is set up wrongly. The service's log says why."

logger = logging.getLogger(__name__)


class Client(OAuth2Mixin, OpenIDMixin, BaseApp):
    """Authlib's client, without a web framework's sessions."""

    client_cls = OAuth2Client


class Provider:
    def __init__(self, settings: Settings, database: Database) -> None:
        """It starts with the keys that were stored, and does not call the provider."""
        assert settings.oidc_issuer
        self.settings = settings
        self.issuer = settings.oidc_issuer
        self._database = database
        with database.read() as connection:
            stored = select(signing_keys.c.key_set).filter_by(issuer=self.issuer)
            self._stored = connection.scalar(stored)
        self._key_set = self._stored or {"keys": []}
        # Replaced only when the provider's keys change.
        self.keys = _usable_keys(self._key_set)
        self.metadata: dict[str, Any] = {}
        # Whether the latest fetch succeeded.
        self.is_up = False
        self._failures = 0
        self._fetching = threading.Lock()
        self._budget = _FetchBudget()

    def client(self) -> Client:
        """For one sign-in. Raises `Unavailable` until the provider has answered once."""
        if not self.metadata:
            self.refresh_for("sign-in")
        if not self.metadata:
            raise Unavailable(DOWN)
        client = self._new_client(metadata_url=None)
        client.server_metadata.update(self.metadata, jwks=self._key_set)
        return client

    def keep_fresh(self, stop: threading.Event) -> None:
        """This is what ends a key that the provider has withdrawn."""
        while not stop.is_set():
            self.refresh()
            stop.wait(self.settings.oidc_refresh_seconds)

    def refresh(self) -> None:
        with self._fetching:
            self._fetch()

    def refresh_for(self, reason: str) -> None:
        """Refresh because of a request, unless requests have caused too many fetches lately."""
        failures = self._failures
        with self._fetching:
            has_just_failed = self._failures > failures
            if not has_just_failed and self._budget.allows(reason):
                self._fetch()

    def _fetch(self) -> None:
        try:
            client = self._new_client(get_well_known_url(self.issuer, external=True))
            metadata = client.load_server_metadata()
            _check_endpoints(metadata)
            keys = _usable_keys(client.fetch_jwk_set(force=True))
        except Exception as error:  # whatever it sends, the next refresh must still happen
            self.is_up = False
            self._failures += 1
            cause = f"{type(error).__name__}: {error}"
            logger.warning("The identity provider's keys could not be fetched. %s", cause)
            return
        key_set = {"keys": [key.as_dict(private=False) for key in keys]}
        if key_set != self._key_set:
            self._key_set = key_set
            self.keys = keys
        self.metadata = metadata
        self.is_up = True
        if key_set != self._stored:
            self._store(key_set)

    def _store(self, key_set: dict[str, Any]) -> None:
        # The next refresh tries again. Until then, only a restart would miss the keys.
        with suppress(exc.SQLAlchemyError):
            with self._database.write() as connection:
                connection.execute(delete(signing_keys))
                connection.execute(insert(signing_keys).values(issuer=self.issuer, key_set=key_set))
            self._stored = key_set

    def _new_client(self, metadata_url: str | None) -> Client:
        secret = self.settings.oidc_client_secret
        return Client(
            FrameworkIntegration("provider"),
            client_id=self.settings.oidc_client_id,
            client_secret=secret and secret.get_secret_value(),
            server_metadata_url=metadata_url,
            issuer=self.issuer,
            client_kwargs={"timeout": TIMEOUT_SECONDS, "code_challenge_method": "S256"},
        )


class _FetchBudget:
    """A token bucket, so that a flood of made-up key ids does not become one at the provider."""

    def __init__(self) -> None:
        self._left: float = FETCH_BURST
        self._counted_at = time.monotonic()
        self._recent_reasons: deque[str] = deque(maxlen=100)

    def allows(self, reason: str) -> bool:
        now = time.monotonic()
        self._left = min(FETCH_BURST, self._left + (now - self._counted_at) / SECONDS_PER_FETCH)
        self._counted_at = now
        # A caller who keeps sending a withdrawn key leaves one fetch for the next rotation.
        reserved = 1 if reason in self._recent_reasons else 0
        if self._left < 1 + reserved:
            return False
        self._left -= 1
        self._recent_reasons.append(reason)
        return True


def _check_endpoints(metadata: dict[str, Any]) -> None:
    for name in ENDPOINTS:
        if metadata.get(name) and not is_private_channel(metadata[name]):
            raise ValueError(f"its {name} is neither HTTPS nor on loopback")


def _usable_keys(key_set: Any) -> list[Key]:
    """One key of an unknown kind must not spoil the others. A published secret proves nothing."""
    keys = []
    for published in key_set["keys"]:
        with suppress(*MALFORMED):
            keys.append(JWKRegistry.import_key(published))
    return [key for key in keys if key.key_type != "oct" and key.get("use", "sig") == "sig"]
