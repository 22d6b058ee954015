"""Checking the provider's signed tokens with joserfc, and reading the person and their roles."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from joserfc import jws, jwt
from joserfc.errors import ClaimError, ExpiredTokenError
from joserfc.jwk import Key

from service.core.callers import BY_TOKEN, Caller, Scope, checked_person
from service.core.errors import ServiceError, Unauthenticated, Unavailable
from service.identity.provider import DOWN, MALFORMED, Provider
from service.settings import Settings

# Only those with a public key. With HS256, anybody could sign with that key as the secret.
ALGORITHMS = (
    *("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    *("ES256", "ES384", "ES512", "EdDSA", "Ed25519", "Ed448"),
)
# How far the provider's clock may run ahead. An expired token gets no grace.
CLOCK_SKEW_SECONDS = 60
ID_TOKEN_CLAIMS = ("nonce", "at_hash", "c_hash")
FORGED = "The token is not signed by the identity provider, or its signing key was withdrawn."
WRONG_CLAIMS = {
    "iss": "The token is not from the issuer in CSSVM_OIDC_ISSUER.",
    "aud": "The token is not meant for the audience in CSSVM_OIDC_AUDIENCE.",
}

# Providers add header fields of their own, and some put a certificate there.
REGISTRY = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
REGISTRY.max_header_length = 8192
REGISTRY.max_signature_length = 2048


class UnknownSigningKey(Exception):
    """The provider may have a key that we have not fetched yet."""

    def __init__(self, key_id: str) -> None:
        self.key_id = key_id


class Verified(NamedTuple):
    caller: Caller
    expires_at: float
    # The provider's keys at the time. The result holds only as long as they do.
    keys: Sequence[Key]


def is_token(credential: str) -> bool:
    """Whether it has the form of a signed token. Anything else is taken for an API key."""
    return credential.count(".") == 2 and _header_of(credential) is not None


def verify_access_token(provider: Provider, token: str) -> Verified:
    """By the keys that are known, so it never waits. It may raise `UnknownSigningKey`."""
    keys = provider.keys
    settings = provider.settings
    decoded = decode(token, keys, provider.issuer, settings.oidc_audience)
    if _is_id_token(decoded):
        raise Unauthenticated("This is an ID token. Send the access token instead.")
    return Verified(caller_from([decoded.claims], settings), decoded.claims["exp"], keys)


def verify_with_fetched_keys(provider: Provider, token: str) -> Verified:
    """For just after a refresh, when a key that is still unknown is the final answer."""
    try:
        return verify_access_token(provider, token)
    except UnknownSigningKey:
        raise _unknown_key_error(provider) from None


def decode(token: str, keys: Sequence[Key], issuer: str, audience: str | None) -> jwt.Token:
    """Check the signature and the claims. Without an `audience`, any will do."""
    decoded = _check_signature(token, keys)
    expected: dict[str, jwt.ClaimsOption] = {
        "iss": {"essential": True, "value": issuer},
        "exp": {"essential": True},
        "sub": {"essential": True},
    }
    if audience:
        expected["aud"] = {"essential": True, "value": audience}
    # The leeway counts both ways, so moving the clock forward by as much leaves none for `exp`.
    leeway = CLOCK_SKEW_SECONDS // 2
    claims_registry = jwt.JWTClaimsRegistry(int(time.time()) + leeway, leeway, **expected)
    try:
        claims_registry.validate(decoded.claims)
    except ExpiredTokenError:
        raise Unauthenticated("The token has expired. Get a new one.") from None
    except ClaimError as error:
        general = f"The token's claim {error.claim!r} is missing or not valid."
        raise Unauthenticated(WRONG_CLAIMS.get(error.claim, general)) from None
    return decoded


def caller_from(sources: Sequence[Mapping[str, Any]], settings: Settings) -> Caller:
    """From sets of checked claims. The first that names the person counts, and all their roles."""
    roles = [role for claims in sources for role in _roles(claims, settings.oidc_roles_claim)]
    scopes = frozenset(scope for scope in Scope if scope.role in roles)
    return Caller(_person(sources, settings.oidc_person_claim), scopes, BY_TOKEN)


def find_claim(claims: Any, name: str) -> Any:
    """A dot leads into an object, as in realm_access.roles, unless it is part of a claim's name."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    for outer, inner in claims.items():
        if name.startswith(f"{outer}."):
            found = find_claim(inner, name.removeprefix(f"{outer}."))
            if found is not None:
                return found
    return None


def _header_of(token: str) -> dict[str, Any] | None:
    with suppress(*MALFORMED, RecursionError):
        header = jws.extract_compact(token.encode(), registry=REGISTRY).headers()
        return header if isinstance(header, dict) else None
    return None


def _check_signature(token: str, keys: Sequence[Key]) -> jwt.Token:
    header = _header_of(token) or {}
    if header.get("alg") not in ALGORITHMS:
        raise Unauthenticated("The token must be signed with a public-key algorithm, as RS256 is.")
    key_id = header.get("kid")
    named = [key for key in keys if key_id and key.kid == key_id]
    # Where the token or a key has no id, only trying can tell.
    candidates = named or [key for key in keys if not (key_id and key.kid)]
    for key in candidates:
        with suppress(*MALFORMED):
            return jwt.decode(token, key, registry=REGISTRY)
    if named:
        raise Unauthenticated(FORGED)
    raise UnknownSigningKey(str(key_id))


def _unknown_key_error(provider: Provider) -> ServiceError:
    if provider.is_up:
        return Unauthenticated(FORGED)
    return Unavailable(f"The token's signing key is not known yet. {DOWN}")


def _is_id_token(token: jwt.Token) -> bool:
    """The audience tells the two apart, except where the API and the console share one name."""
    claims = token.claims
    # RFC 9068 marks an access token in its header, and Keycloak in a claim.
    if token.header.get("typ", "").lower().endswith("at+jwt") or claims.get("typ") == "Bearer":
        return False
    is_marked = claims.get("typ") == "ID" or claims.get("token_use") == "id"
    return is_marked or any(name in claims for name in ID_TOKEN_CLAIMS)


def _roles(claims: Mapping[str, Any], name: str) -> list[Any]:
    roles = find_claim(claims, name)
    if isinstance(roles, str):
        return list(roles.split())
    return roles if isinstance(roles, list) else []


def _person(sources: Sequence[Mapping[str, Any]], name: str) -> str:
    """There is no falling back on `sub`, since one person would then have two names."""
    for claims in sources:
        person = find_claim(claims, name)
        if type(person) not in (str, int):
            continue
        try:
            return checked_person(str(person))
        except ValueError as error:
            raise Unauthenticated(f"The token's claim {name!r} {error}.") from None
    raise Unauthenticated(f"The token lacks the claim {name!r}, which names the person.")
