"""Logs as one JSON object a line, with no applicant's data."""

import asyncio
import json
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

from service.platform.db.engine import OUTAGE_ERRORS

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_unwritten: list[str] = []


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        details = _described(error) if error else {}
        return _line(record.levelname.lower(), record.getMessage().strip(), details)


def log_request(**details: object) -> None:
    """It bypasses the logging module, which would add a tenth to the time of a decision."""
    if not _unwritten:
        asyncio.get_running_loop().call_soon(_write_requests)
    _unwritten.append(f"{_line('info', 'request', details)}\n")


def _line(level: str, message: str, details: dict[str, object]) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line: dict[str, object] = {"time": time, "level": level}
    line |= {"message": message, **details}
    if current_id := request_id.get():
        line["request_id"] = current_id
    return json.dumps(line)


def _write_requests() -> None:
    """The lines of one turn of the event loop, with one system call."""
    text = "".join(_unwritten)
    _unwritten.clear()
    with suppress(OSError):  # a full disk must not stop the service
        sys.stderr.write(text)


def log_to_stderr() -> None:
    """Does nothing where the program that runs the service has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(logging.INFO)


def _described(error: BaseException) -> dict[str, object]:
    """An error's message may quote the value that caused it, so only an outage's is given."""
    if isinstance(error, OUTAGE_ERRORS):
        cause = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines quote rows
        return {"error": type(error).__name__, "cause": cause}
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return {"error": type(error).__name__, "stack": places}
