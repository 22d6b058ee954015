"""Logs as one JSON object a line, with no applicant's data."""

import asyncio
import json
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache

from service.db.engine import OUTAGE_ERRORS

# It holds only characters that need no escaping in JSON.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_unwritten: list[str] = []


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _time(), "level": record.levelname.lower()}
        line |= {"message": record.getMessage().strip()}
        if current := request_id.get():
            line["request_id"] = current
        error = record.exc_info[1] if record.exc_info else None
        return json.dumps(line | (_described(error) if error else {}))


def log_request(method: str, route: str, status: int, caller: str | None, seconds: float) -> None:
    """Written directly: the logging module would add a tenth to the time of a decision."""
    line = (
        f'{{"time": "{_time()}", {_request_fields(method, route, status, caller)}, '
        f'"milliseconds": {1000 * seconds:.1f}, "request_id": "{request_id.get()}"}}\n'
    )
    if not _unwritten:
        asyncio.get_running_loop().call_soon(_write_requests)
    _unwritten.append(line)


def _write_requests() -> None:
    """The lines of one turn of the event loop, with one system call."""
    text, _unwritten[:] = "".join(_unwritten), []
    with suppress(OSError):  # a full disk must not stop the service
        sys.stderr.write(text)


def log_to_stderr() -> None:
    """Does nothing where the program that runs the service has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(logging.INFO)


@lru_cache(1000)
def _request_fields(method: str, route: str, status: int, caller: str | None) -> str:
    fields = {"method": method, "route": route, "status": status, "caller": caller}
    return json.dumps({"level": "info", "message": "request", **fields})[1:-1]


def _time() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _described(error: BaseException) -> dict[str, object]:
    """An error's message may quote the value that caused it, so only an outage's is given."""
    if isinstance(error, OUTAGE_ERRORS):
        cause = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines quote rows
        return {"error": type(error).__name__, "cause": cause}
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return {"error": type(error).__name__, "stack": places}
