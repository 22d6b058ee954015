"""Finding the callers behind access tokens, so that the event loop never waits for the provider."""

import time

from service.core.callers import Caller
from service.core.errors import ServiceError
from service.identity.provider import TIMEOUT_SECONDS, Provider
from service.identity.tokens import (
    UnknownSigningKey,
    Verified,
    is_token,
    verify_access_token,
    verify_with_fetched_keys,
)
from service.platform.batcher import Batcher

MAX_CACHED = 5000


class TokenLookup(Batcher[str, Verified]):
    """Only a token with an unknown signing key goes to its thread, which asks the provider."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(self._fetch_and_verify, 3 * TIMEOUT_SECONDS)
        self._provider = provider
        self._cache: dict[str, Verified] = {}

    async def identify(self, credential: str) -> Caller | None:
        """None if the credential is no token."""
        cached = self._cache.get(credential)
        if cached and cached.keys is self._provider.keys and time.time() < cached.expires_at:
            return cached.caller
        if not is_token(credential):
            return None
        try:
            verified = verify_access_token(self._provider, credential)
        except UnknownSigningKey:
            verified = await self.submit(credential)
        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        self._cache[credential] = verified
        return verified.caller

    def _fetch_and_verify(self, tokens: list[str]) -> list[Verified | Exception]:
        """One fetch serves the whole batch."""
        unknown = [key_id for key_id in map(self._unknown_key_id, tokens) if key_id]
        if unknown:
            self._provider.refresh_for(unknown[0])
        return [self._verified_or_error(token) for token in tokens]

    def _unknown_key_id(self, token: str) -> str | None:
        """The last batch's fetch may have brought its key."""
        try:
            verify_access_token(self._provider, token)
        except UnknownSigningKey as unknown:
            return unknown.key_id
        except ServiceError:
            return None
        return None

    def _verified_or_error(self, token: str) -> Verified | Exception:
        try:
            return verify_with_fetched_keys(self._provider, token)
        except ServiceError as error:
            return error
