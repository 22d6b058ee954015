"""Logs as one JSON object a line, with no applicant's data."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from service.database import OUTAGES

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Pass more fields as ``extra={"fields": {...}}``."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            line |= _described(error)
        return json.dumps(line)


def log_to_stderr() -> None:
    """Does nothing where the program that runs the service has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(logging.INFO)


def _described(error: BaseException) -> dict[str, object]:
    """An error's message may quote the value that caused it, so only an outage's is given."""
    if isinstance(error, OUTAGES):
        cause = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines quote rows
        return {"error": type(error).__name__, "cause": cause}
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return {"error": type(error).__name__, "stack": places}
