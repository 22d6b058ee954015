"""The middleware that gives every request an id, a line in the log and a place in the metrics."""

import logging
import random
import re
import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.platform.http.problems import internal_error
from service.platform.metrics import count_request
from service.platform.processes.logs import log_request, request_id

USABLE_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
METHODS = frozenset(HTTPMethod)

logger = logging.getLogger(__name__)


class RequestLogMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        own_id = _id_for(scope)
        scope["request_id"] = own_id
        token = request_id.set(own_id)
        start = time.perf_counter()
        status = 0

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", own_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except Exception:
            logger.exception("The request failed")
            if not status:
                await internal_error(scope)(scope, receive, send_marked)
        finally:
            _log_and_count(scope, status, time.perf_counter() - start)
            request_id.reset(token)


def _id_for(scope: Scope) -> str:
    """The caller's X-Request-ID if it is safe to log, or else a new one."""
    given = dict(scope["headers"]).get(b"x-request-id", b"").decode("latin-1")
    if given and USABLE_ID.fullmatch(given):
        return given
    return f"{random.getrandbits(96):024x}"


def _log_and_count(scope: Scope, status: int, seconds: float) -> None:
    """Only the route's pattern is recorded, since a path or query may hold an applicant's id."""
    route = getattr(scope.get("route"), "path", "(other)")
    method = scope["method"] if scope["method"] in METHODS else "(other)"
    count_request(method, route, status, seconds)
    caller = scope.get("caller")
    who = {"caller": caller and caller.name}
    if caller and caller.key_to_record:
        who["key_name"] = caller.key_to_record
    took = round(1000 * seconds, 1)
    log_request(method=method, route=route, status=status, **who, milliseconds=took)
