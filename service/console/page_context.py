"""One request to the console: who makes it, its form, and the page or error that answers it."""

import base64
import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from anyio import from_thread, to_thread
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import Field, ValidationError
from sqlalchemy import Connection

from service.console.forms import Form, given
from service.console.rendering import render_template
from service.console.wording import wording
from service.core.callers import ANONYMOUS, Caller
from service.core.errors import ServiceError
from service.core.fields import new_id
from service.core.notices import Notices, Warned
from service.identity.keys import sha256_of
from service.models.registry import Registry
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.idempotency import (
    IdempotencyHeader,
    Reply,
    earlier_replies,
    write_idempotently,
)
from service.platform.http.dependencies import own_path, root_path
from service.platform.http.offload import WorkLimits, offload
from service.platform.http.problems import as_service_error
from service.platform.processes.work import Result
from service.settings import Settings

INPUT_ERRORS = (ServiceError, ValidationError)
OWN_ADDRESS = re.compile(r' (href|action|formaction|src)="(?=/)')
# Keys count per caller and route. A form's key already differs by the address that it is sent to.
ROUTE = "console"


class Done(Warned):
    """What the page after a form says. It is stored, so it must name no applicant."""

    message: str
    warnings: list[str] = Field([])
    notices: Notices = Field([])


@dataclass
class PageContext:
    request: Request
    # Every browser has one, signed in or not, since the forms' protection derives from it.
    token: str
    # It lasts until the browser signs out or closes, and so outlasts a sign-in that merely ends.
    visit: str = ""
    caller: Caller | None = None
    form: Form = field(default_factory=Form)
    # The form came from our own page, but from another session.
    is_stale: bool = False
    # The caller may not use this page, as when another tab has signed in with a weaker key.
    lacks_scope: bool = False

    @property
    def database(self) -> Database:
        return self.request.app.state.database

    @property
    def registry(self) -> Registry:
        return self.request.app.state.registry

    @property
    def settings(self) -> Settings:
        return self.request.app.state.settings

    @property
    def context(self) -> Context:
        """For operations. Only a page that needs a sign-in has one."""
        assert self.caller
        return Context(self.database, self.caller, self.settings)

    @property
    def caller_name(self) -> str:
        return self.context.caller.name

    @property
    def is_open(self) -> bool:
        return self.caller is ANONYMOUS

    @property
    def csrf(self) -> str:
        return sha256_of(f"csrf {self.token}")

    @property
    def draft_key(self) -> str:
        """`drafts.js` encrypts what was typed with it. It changes with each sign-in."""
        return base64.b64encode(hashlib.sha256(f"drafts {self.token}".encode()).digest()).decode()

    @property
    def answers_form(self) -> bool:
        return self.request.method == "POST" and bool(self.form)

    @cached_property
    def idempotency(self) -> IdempotencyHeader:
        """Each showing of a form has its own `form_key`. Sending it again unchanged is a repeat."""
        unique = "" if self.form.text("form_key") else new_id()
        key = sha256_of(f"{self.address} {self.form.digest()} {unique}")[:32]
        return IdempotencyHeader(self.context.caller.credential, ROUTE, key)

    @property
    def address(self) -> str:
        return f"{own_path(self.request.scope)}?{self.request.url.query}".removesuffix("?")

    @property
    def query(self) -> Form:
        return Form(self.request.query_params.multi_items())

    def write(self, change: Callable[[Connection], Done]) -> None:
        """Make the form's change, unless it is a repeat."""
        write_idempotently(self.database, self.idempotency.key_for(), Done, change)

    def is_repeat(self) -> bool:
        """For a change of several transactions, which ends with `write`."""
        with self.database.read() as connection:
            return bool(earlier_replies(connection, [self.idempotency.key_for()]))

    def done(self, path: str, **query: object) -> Response:
        """Go to a page that shows the form's stored reply. Reloading that one sends nothing."""
        return go_to(path, **query, done=self.idempotency.key)

    def reply(self, shape: type[Reply]) -> Reply | None:
        """The stored reply of the form which led here, if this caller sent it."""
        key = self.query.text("done")
        if not (self.caller and key):
            return None
        sent = IdempotencyHeader(self.context.caller.credential, ROUTE, key).key_for()
        with self.database.read() as connection, suppress(ValidationError):
            for row in earlier_replies(connection, [sent]).values():
                return shape.model_validate_json(row.reply)
        return None

    def may(self, *scopes: str) -> bool:
        return bool(self.caller and self.caller.may(*scopes))

    def offload(
        self, operation: Callable[..., Result], *arguments: object, limits: WorkLimits
    ) -> Result:
        """`offload`, from the thread in which a page runs."""
        queued = offload(self.request, operation, self.context, *arguments, limits=limits)
        return from_thread.run(_with_spare_thread, queued)

    def link(self, **changes: object) -> str:
        """This page's query, with some of it changed."""
        return f"?{urlencode(given({**self.request.query_params, 'done': None, **changes}))}"

    def render(self, template: str, error: Exception | None = None, /, **values: Any) -> Response:
        """With an `error`, the page shows it and has its status."""
        refusal = as_service_error(error) if error else None
        shared: dict[str, Any] = {
            "form": self.form,
            "refusal": refusal,
            "done": not error and self.reply(Done),
        }
        shared["problems"] = _problems_by_input(refusal)
        html = render_template(template, page=self, **shared, **values)
        # Users' text has its quotes escaped, so only our own addresses match.
        html = OWN_ADDRESS.sub(lambda start: start[0] + root_path(self.request.scope), html)
        return HTMLResponse(html, refusal.status if refusal else 200)


def _problems_by_input(refusal: ServiceError | None) -> dict[str, str]:
    """What to say beside each input. A fault about one feature is under `OPTION.FEATURE` too."""
    problems = {}
    for fault in refusal.faults if refusal else ():
        if fault.field and not fault.row:
            text = wording().text(fault.notice)
            problems[fault.field] = text
            if fault.notice.subject:
                problems[f"{fault.field}.{fault.notice.subject}"] = text
    return problems


async def _with_spare_thread(queued: Awaitable[Result]) -> Result:
    """While a page's thread only waits, another may take its place among the shared threads."""
    limiter = to_thread.current_default_thread_limiter()
    limiter.total_tokens += 1
    try:
        return await queued
    finally:
        limiter.total_tokens -= 1


def go_to(path: str, **query: object) -> Response:
    return RedirectResponse(f"{path}?{urlencode(query)}" if query else path, 303)
