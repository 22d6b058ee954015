"""What surrounds every page: the session, the form's protection, and errors as pages."""

import hmac
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette import types
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from service.console.forms import CSRF, SIGN_IN_KEY, VISIT, Form
from service.console.page_context import INPUT_ERRORS, PageContext, go_to
from service.core.callers import Caller, Scope
from service.core.errors import Forbidden, ServiceError, Unauthenticated, Unreadable
from service.identity import sessions
from service.platform.db.engine import OUTAGE_ERRORS
from service.platform.http import problems
from service.platform.http.auth import authorise
from service.platform.http.bodies import declared_size
from service.platform.http.dependencies import own_path, root_path

COOKIE = "cssvm_session"
VISIT_COOKIE = "cssvm_visit"
# Plots and bars carry their own styles.
POLICY = (
    "default-src 'none'; style-src 'self' 'unsafe-inline'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
STALE_FORM = "This form is out of date, or came from another site, so nothing was done."
SIGNED_OUT = "Your sign-in has ended, so nothing was done yet."
# The training form has seven for each feature.
MAX_FIELDS = 8000
# A larger form is read only once its sender is known.
STRANGERS_BYTES = 16 * 2**20

logger = logging.getLogger(__name__)


def page_context(*scopes: Scope, signed_in: bool = True) -> Any:
    """A dependency that gives the PageContext. The caller needs one of the `scopes`, if any."""

    async def dependency(request: Request) -> PageContext:
        page: PageContext = request.state.page
        is_post = request.method == "POST"
        size = declared_size(request.scope)
        # Read first if it may be, so that what was typed is kept whatever goes wrong next.
        is_small = size is not None and size <= STRANGERS_BYTES
        if is_post and is_small:
            await _read_form(page)
        page.caller = await run_in_threadpool(_caller, page)
        if signed_in:
            if page.caller is None:
                raise Unauthenticated(SIGNED_OUT)
            enough = scopes or tuple(Scope)
            page.lacks_scope = not page.caller.may(*enough)
            authorise(request, page.caller, enough)
        if is_post and not is_small:
            await _read_form(page)
        if is_post and (page.is_stale or not page.form):
            raise Forbidden(STALE_FORM)
        return page

    return Depends(dependency)


async def _read_form(page: PageContext) -> None:
    """Another site's form is left out, so that no page can offer to send it again."""
    form = Form((await page.request.form(max_files=1, max_fields=MAX_FIELDS)).multi_items())
    site = page.request.headers.get("sec-fetch-site", "none")
    has_token = hmac.compare_digest(form.text(CSRF).encode(), page.csrf.encode())
    # The browser's history may keep what was posted, and the next person can resend it.
    has_signed_out = form.text(VISIT, page.visit) != page.visit
    if has_signed_out and not has_token:
        return
    if site == "same-origin" or (site == "none" and has_token):
        page.form = form
        page.is_stale = not has_token


def _caller(page: PageContext) -> Caller | None:
    """Any form may bring a key, and so sign in."""
    key = page.form.text(SIGN_IN_KEY)
    if key and not page.is_stale:
        with page.database.write() as connection:
            sessions.sign_out(connection, page.token)
            page.token = sessions.sign_in(connection, key, page.settings)
    with page.database.read() as connection:
        return sessions.signed_in(connection, page.token, page.settings)


class PageRoute(APIRoute):
    """Answers errors with a page too, and gives every reply the cookie and the headers."""

    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            token = request.cookies.get(COOKIE) or sessions.new_token()
            visit = request.cookies.get(VISIT_COOKIE) or sessions.new_token()
            page = PageContext(request, token, visit)
            request.state.page = page
            try:
                response = await answer(request)
            except Exception as error:
                response = _error_page(page, error)
            finally:
                await request.close()
            root = root_path(request.scope)
            if response.headers.get("location", "").startswith("/"):
                response.headers["location"] = root + response.headers["location"]
            # Another site's form arrives without the cookies, and must not get them replaced.
            if page.token != token or request.method == "GET" or page.form:
                _set_changed_cookies(page, response)
            response.headers.update(HEADERS)
            return response

        return handle


def _set_changed_cookies(page: PageContext, response: Response) -> None:
    request = page.request
    path = root_path(request.scope) or "/"
    is_secure = request.url.scheme == "https"
    for name, value in {COOKIE: page.token, VISIT_COOKIE: page.visit}.items():
        if value != request.cookies.get(name):
            is_secret = name == COOKIE
            response.set_cookie(name, value, path=path, httponly=is_secret, secure=is_secure)


def _error_page(page: PageContext, error: Exception) -> Response:
    if isinstance(error, Unauthenticated) and not page.form:
        return go_to("/console/sign-in", then=page.address if page.request.method == "GET" else "/")
    if isinstance(error, HTTPException):
        error = Unreadable("The form could not be read.")
    expected = (*INPUT_ERRORS, RequestValidationError, ClientDisconnect, *OUTAGE_ERRORS)
    if not isinstance(error, expected):
        logger.error("The request failed", exc_info=error)
        error = ServiceError(problems.FAILED.format(page.request.scope.get("request_id")))
    return page.render("error", error)


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


class ErrorPagesMiddleware:
    """Turns into a page what is refused before it reaches one, as a proxied request may be."""

    def __init__(self, app: types.ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope["type"] != "http" or own_path(scope).split("/")[1:2] not in ([""], ["console"]):
            return await self._app(scope, receive, send)
        problem = Headers()

        async def send_as_page(message: types.Message) -> None:
            nonlocal problem
            headers = Headers(raw=message.get("headers", []))
            if headers.get("content-type") == problems.MEDIA_TYPE:
                problem = headers
            elif problem:
                kept = {name: value for name, value in problem.items() if "content" not in name}
                await _as_page(scope, json.loads(message["body"]), kept)(scope, receive, send)
            else:
                await send(message)

        return await self._app(scope, receive, send_as_page)


def _as_page(scope: types.Scope, problem: dict[str, Any], headers: dict[str, str]) -> Response:
    error = ServiceError(problem["detail"])
    error.status = problem["status"]
    response = PageContext(Request(scope), "").render("error", error)
    response.headers.update(headers | HEADERS)
    return response
