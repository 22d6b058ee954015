"""The middleware that keeps a service without API keys or an issuer to local callers."""

import ipaddress
import re
from functools import lru_cache

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from service.core.errors import Forbidden, ServiceError, Unauthenticated
from service.identity.keys import NO_KEYS, is_closed
from service.platform.http.dependencies import own_path
from service.platform.http.problems import EXPECTED_ERRORS, error_reply

HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:]+))(?::\d+)?")
FOREIGN = (
    "The service has no API key yet, so it answers only as localhost and not to other sites' "
    "pages. Call it at 127.0.0.1, or run `cssvm keys create NAME --scope SCOPE`."
)
PROXIED = (
    "The service has no API key yet, so it does not answer through a proxy. "
    "Call it directly at 127.0.0.1, with no Forwarded or X-Forwarded-* header, or run "
    "`cssvm keys create NAME --scope SCOPE`."
)


class LocalOnlyMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                await _check_source(scope)
            except EXPECTED_ERRORS as error:
                await error_reply(own_path(scope), error)(scope, receive, send)
                return
        await self._app(scope, receive, send)


async def _check_source(scope: Scope) -> None:
    """A service without keys answers only local programs that know it to be open."""
    state = scope["app"].state
    refusal = None if state.is_closed else _refusal_without_keys(scope)
    if refusal is None:
        return
    if not await run_in_threadpool(is_closed, state.database, state.settings):  # by a new key
        raise refusal
    state.is_closed = True


def _refusal_without_keys(scope: Scope) -> ServiceError | None:
    headers = Headers(scope=scope)
    if _is_proxied(scope, headers):
        return Forbidden(PROXIED)
    if _is_foreign(scope, headers):
        return Forbidden(FOREIGN)
    if _presents_key(headers):
        return Unauthenticated(NO_KEYS)
    return None


def _is_proxied(scope: Scope, headers: Headers) -> bool:
    if any(name == b"forwarded" or name.startswith(b"x-forwarded-") for name, _ in headers.raw):
        return True
    # A bare proxy_pass of nginx adds no header. But no client sends this, which HTTP/1.0 implies.
    return scope["http_version"] == "1.0" and headers.get("connection") == "close"


def _is_foreign(scope: Scope, headers: Headers) -> bool:
    """As when another site's page calls us from a browser."""
    host = headers.get("host", "").lower()
    origin = headers.get("origin")
    same_origin = origin is None or origin.lower() == f"{scope['scheme']}://{host}"
    return not (same_origin and _is_own_name(host, (scope.get("server") or [""])[0]))


def _presents_key(headers: Headers) -> bool:
    """In any scheme. A bare `Bearer` is what a script sends whose variable for the key is empty."""
    return headers.get("authorization", "").strip().lower() not in ("", "bearer")


@lru_cache(16)
def _is_own_name(host: str, listening_at: str) -> bool:
    parts = HOST.fullmatch(host)
    if not parts:
        return False
    name = parts["ipv6"] or parts["name"]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name in ("localhost", listening_at)
