"""One request to the console: who makes it, its form, and the page or error that answers it."""

import hmac
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from anyio import from_thread, to_thread
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from service.access import sessions
from service.access.keys import ANONYMOUS, Caller, Scope, sha256_of
from service.console.forms import Form
from service.console.rendering import render_template
from service.db.engine import OUTAGE_ERRORS, Database
from service.domain.errors import Forbidden, ServiceError, Unauthenticated, Unreadable
from service.http.auth import authorise
from service.http.bodies import Body, Queue, in_child, report_in_thread
from service.http.paths import own_path, root_path
from service.http.problems import as_service_error
from service.models.approval import Approver
from service.models.registry import Registry
from service.processes.limited import Result, Work

COOKIE = "cssvm_session"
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
INPUT_ERRORS = (ServiceError, ValidationError)
STALE_FORM = "This form is out of date, or came from another site. Load its page again, and resend."
OWN_ADDRESS = re.compile(r' (href|action|src)="(?=/)')
MAX_FIELDS = 4000


@dataclass
class PageContext:
    request: Request
    # Every browser has one, signed in or not, since the forms' protection derives from it.
    token: str
    caller: Caller | None = None
    form: Form = field(default_factory=Form)

    @property
    def database(self) -> Database:
        return self.request.app.state.database

    @property
    def registry(self) -> Registry:
        return self.request.app.state.registry

    @property
    def governed(self) -> bool:
        return self.request.app.state.settings.governed

    @property
    def approver(self) -> Approver:
        assert self.caller
        return Approver(self.caller, self.governed)

    @property
    def caller_name(self) -> str:
        assert self.caller
        return self.caller.name

    @property
    def is_open(self) -> bool:
        return self.caller is ANONYMOUS

    @property
    def csrf(self) -> str:
        return sha256_of(f"csrf {self.token}")

    def may(self, *scopes: str) -> bool:
        return bool(self.caller and self.caller.may(*scopes))

    def in_child(self, work: Work[Result], data: bytes = b"", queue: Queue = "others") -> Result:
        return from_thread.run(_aside, in_child(self.request, work, Body([data]), queue))

    def report_in_thread(self, work: Callable[[], Result]) -> Result:
        return from_thread.run(_aside, report_in_thread(work))

    def link(self, **changes: object) -> str:
        """This page's query, with some of it changed."""
        return f"?{urlencode({**self.request.query_params, **changes})}"

    def render(self, template: str, error: Exception | None = None, /, **values: Any) -> Response:
        """With an `error`, the page shows it and has its status."""
        refusal = as_service_error(error) if error else None
        html = render_template(template, page=self, form=self.form, refusal=refusal, **values)
        # Users' text has its quotes escaped, so only our own addresses match.
        html = OWN_ADDRESS.sub(lambda start: start[0] + root_path(self.request.scope), html)
        return HTMLResponse(html, refusal.status if refusal else 200)


async def _aside(queued: Awaitable[Result]) -> Result:
    """While a page's thread only waits, another may take its place among the shared threads."""
    limiter = to_thread.current_default_thread_limiter()
    limiter.total_tokens += 1
    try:
        return await queued
    finally:
        limiter.total_tokens -= 1


def go_to(path: str, **query: object) -> Response:
    return RedirectResponse(f"{path}?{urlencode(query)}" if query else path, 303)


def page_context(*scopes: Scope, signed_in: bool = True) -> Any:
    """A dependency that gives the PageContext. The caller needs one of the `scopes`, if any."""

    async def dependency(request: Request) -> PageContext:
        page: PageContext = request.state.page
        page.caller = await run_in_threadpool(_caller, page)
        if signed_in:
            if page.caller is None:
                raise Unauthenticated("Sign in first.")
            authorise(request, page.caller, scopes or tuple(Scope))
        if request.method == "POST":
            # Read only now, so that a stranger cannot make the service take a file.
            sent = await request.form(max_files=int(signed_in), max_fields=MAX_FIELDS)
            page.form = Form(sent.multi_items())
            is_ours = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
            if not (
                is_ours and hmac.compare_digest(page.form.text("csrf").encode(), page.csrf.encode())
            ):
                raise Forbidden(STALE_FORM)
        return page

    return Depends(dependency)


def _caller(page: PageContext) -> Caller | None:
    with page.database.read() as connection:
        return sessions.signed_in(connection, page.token)


class PageRoute(APIRoute):
    """Answers errors with a page too, and gives every reply the cookie and the headers."""

    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            sent = request.cookies.get(COOKIE)
            token = sent or sessions.new_token()
            request.state.page = page = PageContext(request, token)
            try:
                response = await answer(request)
            except Unauthenticated:
                wanted = f"{own_path(request.scope)}?{request.url.query}".removesuffix("?")
                response = go_to(
                    "/console/sign-in", then=wanted if request.method == "GET" else "/"
                )
            except HTTPException:
                response = page.render("error", Unreadable("The form could not be read."))
            except (*INPUT_ERRORS, RequestValidationError, *OUTAGE_ERRORS) as error:
                response = page.render("error", error)
            finally:
                await request.close()
            root = root_path(request.scope)
            if "location" in response.headers:
                response.headers["location"] = root + response.headers["location"]
            # Another site's form arrives without the cookie, and must not get it replaced.
            if page.token != token or (not sent and request.method == "GET"):
                is_secure = request.url.scheme == "https"
                response.set_cookie(
                    COOKIE, page.token, path=root or "/", httponly=True, secure=is_secure
                )
            response.headers.update(HEADERS)
            return response

        return handle


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)
