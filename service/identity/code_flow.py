"""Signing a person in at the provider: the authorisation code flow with PKCE, through Authlib."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from authlib.integrations.base_client import OAuthError

from service.core.callers import Caller
from service.core.errors import Unauthenticated, Unavailable
from service.identity.provider import DOWN, PROVIDER_ERRORS, Client, Provider
from service.identity.sessions import PendingSignIn
from service.identity.tokens import UnknownSigningKey, caller_from, decode, find_claim

# Asked for where the provider has them, since the person's name and roles may depend on them.
USUAL_SCOPES = ("profile", "email", "roles")

logger = logging.getLogger(__name__)


def start(
    provider: Provider, redirect_uri: str, then: str, asks_who: bool
) -> tuple[str, PendingSignIn]:
    """The provider's address to go to, and what the browser must bring back.

    With `asks_who`, the provider must ask for a login even if it remembers one.
    """
    provider.refresh_for("sign-in")  # or the browser might be sent to a provider that is down
    if not provider.is_up:
        raise Unavailable(DOWN)
    client = provider.client()
    options = {"prompt": "login"} if asks_who else {}
    with _as_service_errors():
        made = client.create_authorization_url(redirect_uri, scope=_scope(provider), **options)
    return made["url"], PendingSignIn(made["state"], made["nonce"], made["code_verifier"], then)


def finish(provider: Provider, redirect_uri: str, pending: PendingSignIn, code: str) -> Caller:
    """Exchange the code for tokens, and read from them who has signed in."""
    settings = provider.settings
    client = provider.client()
    with _as_service_errors():
        tokens = client.fetch_access_token(redirect_uri, code=code, code_verifier=pending.verifier)
        identity = _id_token_claims(provider, client, tokens, pending.nonce)
    # The access token is first, so that a person has the same name here as in the API.
    sources = [_access_token_claims(provider, tokens), identity]
    needed = settings.oidc_person_claim, settings.oidc_roles_claim
    if any(all(find_claim(claims, name) is None for claims in sources) for name in needed):
        sources.append(_user_info(client, {**tokens, "userinfo": identity}))
    return caller_from(sources, settings)


def _scope(provider: Provider) -> str:
    supported = provider.metadata.get("scopes_supported") or []
    usual = [scope for scope in USUAL_SCOPES if scope in supported]
    return " ".join(dict.fromkeys(["openid", *usual, *provider.settings.oidc_scope.split()]))


def _id_token_claims(
    provider: Provider, client: Client, tokens: Mapping[str, Any], nonce: str
) -> Mapping[str, Any]:
    """Authlib checks it. Our own rules on algorithms and keys hold for it as well."""
    id_token = tokens["id_token"]
    client_id = provider.settings.oidc_client_id
    try:
        decode(id_token, provider.keys, provider.issuer, client_id)
    except UnknownSigningKey as unknown:
        provider.refresh_for(unknown.key_id)
        decode(id_token, provider.keys, provider.issuer, client_id)
        client = provider.client()
    return client.parse_id_token(tokens, nonce) or {}


def _access_token_claims(provider: Provider, tokens: Mapping[str, Any]) -> Mapping[str, Any]:
    """Empty if it is opaque. It came straight from the provider, so any audience will do."""
    with suppress(Unauthenticated, UnknownSigningKey):
        return decode(tokens.get("access_token", ""), provider.keys, provider.issuer, None).claims
    return {}


def _user_info(client: Client, tokens: Mapping[str, Any]) -> Mapping[str, Any]:
    """Some providers tell only there. Others have no such endpoint, or refuse this token at it."""
    with suppress(*PROVIDER_ERRORS):
        return client.userinfo(token=tokens)
    return {}


@contextmanager
def _as_service_errors() -> Iterator[None]:
    """Only an error's code is shown and logged. Its text might quote a code or a token."""
    try:
        yield
    except OAuthError as error:
        problem = f"The sign-in could not be completed: {error.error}."
        logger.warning(problem)
        raise Unauthenticated(problem) from None
    except UnknownSigningKey:
        raise Unauthenticated("The ID token is not signed by the identity provider.") from None
    except PROVIDER_ERRORS as error:
        logger.warning("A sign-in failed at the identity provider: %s", type(error).__name__)
        raise Unavailable(DOWN) from None
