"""Logs as one JSON object a line, with no applicant's data."""

import json
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

from service.database import OUTAGES

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        fields = _described(error) if error else {}
        return _line(record.levelname.lower(), record.getMessage().strip(), fields)


def log_request(fields: dict[str, object]) -> None:
    """Written directly: the logging module would add a tenth to the time of a decision."""
    with suppress(OSError):  # a full disk must not fail a request that was answered
        sys.stderr.write(_line("info", "request", fields) + "\n")


def log_to_stderr() -> None:
    """Does nothing where the program that runs the service has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(logging.INFO)


def _line(level: str, message: str, fields: dict[str, object]) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = {"time": time, "level": level, "message": message, **fields}
    if current := request_id.get():
        line["request_id"] = current
    return json.dumps(line)


def _described(error: BaseException) -> dict[str, object]:
    """An error's message may quote the value that caused it, so only an outage's is given."""
    if isinstance(error, OUTAGES):
        cause = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines quote rows
        return {"error": type(error).__name__, "cause": cause}
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return {"error": type(error).__name__, "stack": places}
