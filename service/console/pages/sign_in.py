"""Signing in and out, with an API key or through the identity provider."""

import base64
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Response
from fastapi.responses import RedirectResponse

from service.console.page_context import PageContext, go_to
from service.console.page_route import page_context, page_router
from service.core.callers import Caller, Scope
from service.core.errors import Forbidden, Unauthenticated, Unavailable
from service.identity import sessions
from service.identity.sessions import PendingSignIn
from service.platform.http.dependencies import root_path

router = page_router()
Anybody = Annotated[PageContext, page_context(signed_in=False)]
OWN_PAGE = re.compile(r"/console/[^\x00-\x20\\]*")
CALLBACK = "/console/sign-in/callback"
# Starts the token of a browser that has signed out, which the provider must not let in unasked.
SIGNED_OUT = "signed-out."
# Each sign-in under way has a cookie, named by its state. So any process can finish it.
PENDING_COOKIE = "cssvm_sign_in_"
PENDING_SECONDS = 1800
# A longer address would not fit into that cookie.
MAX_THEN_BYTES = 2000
NOT_STARTED = "This sign-in took too long, was already used, or began in another browser."
# A provider that hangs must not take the threads that everything else runs in.
PROVIDER_THREADS = CapacityLimiter(8)


@router.get("/console/sign-in")
async def sign_in_form(page: Anybody, then: str = "/") -> Response:
    then = _own_page(then)
    if page.caller:
        return go_to(then)
    if not page.settings.oidc_client_id or page.token.startswith(SIGNED_OUT):
        return page.render("sign_in", then=then)
    # One of our forms may have led here, and `form-action` lets no redirect take it elsewhere.
    if "referer" in page.request.headers:
        return page.render("sign_in", then=then, goes_on=True)
    return await _with_provider(_go_to_provider, page, then)


@router.post("/console/sign-in")
def sign_in(page: Anybody, then: str = "/") -> Response:
    """`page_context` has signed in, as it does for any form that brings a key."""
    return go_to(_own_page(then))


@router.get("/console/sign-in/start")
async def start_sign_in(page: Anybody, then: str = "/") -> Response:
    return await _with_provider(_go_to_provider, page, _own_page(then))


@router.get(CALLBACK)
async def finish_sign_in(page: Anybody, state: str = "") -> Response:
    pending = _pending_sign_in(page, state)
    if pending is None and page.caller:  # as after Back
        return go_to("/")
    if pending is None:
        return page.render("sign_in", Unauthenticated(NOT_STARTED), then="/")
    response = await _with_provider(partial(_come_back, pending), page, _own_page(pending.then))
    response.delete_cookie(PENDING_COOKIE + state, path=_callback_path(page))
    return response


@router.post("/console/sign-out")
def sign_out(page: Anybody) -> Response:
    _end_session(page)
    page.visit = sessions.new_token()
    return go_to("/console/sign-in")


def _own_page(address: str) -> str:
    return address if OWN_PAGE.fullmatch(address) else "/"


def _end_session(page: PageContext) -> None:
    with page.database.write() as connection:
        sessions.sign_out(connection, page.token)
    page.token = SIGNED_OUT + sessions.new_token()
    page.caller = None


async def _with_provider(
    step: Callable[[PageContext, str], Response], page: PageContext, then: str
) -> Response:
    """A step that fails ends on a page that waits, so that no browser goes round in circles."""
    if not page.settings.oidc_client_id:
        return go_to("/console/sign-in", then=then)
    try:
        return await to_thread.run_sync(step, page, then, limiter=PROVIDER_THREADS)
    except (Unauthenticated, Forbidden, Unavailable) as error:
        return page.render("sign_in", error, then=then)


def _go_to_provider(page: PageContext, then: str) -> Response:
    from service.identity import code_flow  # only here, since it loads Authlib

    provider = page.request.app.state.provider
    kept_then = then if len(json.dumps(then)) <= MAX_THEN_BYTES else "/"
    asks_who = page.token.startswith(SIGNED_OUT)
    address, pending = code_flow.start(provider, _redirect_uri(page), kept_then, asks_who)
    response = RedirectResponse(address, 303)
    response.set_cookie(
        PENDING_COOKIE + pending.state,
        base64.urlsafe_b64encode(json.dumps(pending).encode()).decode(),
        max_age=PENDING_SECONDS,
        path=_callback_path(page),
        secure=page.request.url.scheme == "https",
        httponly=True,
        samesite="lax",  # a strict one would not come back from the provider's site
    )
    return response


def _pending_sign_in(page: PageContext, state: str) -> PendingSignIn | None:
    """None unless this browser began a sign-in with that state."""
    cookie = page.request.cookies.get(PENDING_COOKIE + state, "")
    try:
        pending = PendingSignIn(*map(str, json.loads(base64.urlsafe_b64decode(cookie))))
    except (ValueError, TypeError):
        return None
    return pending if pending.state == state and pending.nonce else None


def _come_back(pending: PendingSignIn, page: PageContext, then: str) -> Response:
    from service.identity import code_flow  # only here, since it loads Authlib

    code = page.query.text("code")
    if not code:
        reason = page.query.text("error")[:100] or "it sent no code"
        raise Unauthenticated(f"The identity provider did not sign you in: {reason}.")
    provider = page.request.app.state.provider
    caller = code_flow.finish(provider, _redirect_uri(page), pending, code)
    _end_session(page)
    if not caller.scopes:
        raise _no_role(caller)
    with page.database.write() as connection:
        page.token = sessions.sign_in_person(connection, caller, page.settings)
    return go_to(then)


def _no_role(caller: Caller) -> Forbidden:
    roles = ", ".join(scope.role for scope in Scope)
    return Forbidden(
        f"The identity provider knows you as {caller.name}, but gives you no role here. "
        f"Ask an administrator for one of these, and then sign in again: {roles}."
    )


def _callback_path(page: PageContext) -> str:
    return root_path(page.request.scope) + CALLBACK


def _redirect_uri(page: PageContext) -> str:
    return str(page.request.url.replace(path=_callback_path(page), query=""))
