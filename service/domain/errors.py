"""The errors that users see, over HTTP and on the command line alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

LISTED_FAULTS = 20
# Reading stops after this many faults.
MAX_FAULTS = 1000
PLAIN_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "is not a field that this release knows",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "string_pattern_mismatch": "holds a NUL character; remove it",
    "string_unicode": "holds a character that is not valid Unicode",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
}


class Fault(NamedTuple):
    """One thing wrong with the input. `row` is a file's line, or a list's place from 1."""

    row: int | None
    field: str | None
    message: str

    def __str__(self) -> str:
        place = [f"row {self.row}"] if self.row else []
        place += [self.field] if self.field else []
        return f"{', '.join(place)}: {self.message}" if place else self.message


class ServiceError(Exception):
    status = 500

    def __init__(self, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail, self.faults = detail, list(faults[:LISTED_FAULTS])

    def __reduce__(self) -> tuple[Any, ...]:
        """Keeps the faults when a child process pickles the error."""
        return type(self), (self.detail, self.faults)


class Unreadable(ServiceError):
    status = 400


class Unauthenticated(ServiceError):
    status = 401


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class Conflict(ServiceError):
    status = 409


class TooLarge(ServiceError):
    status = 413


class UnsupportedFormat(ServiceError):
    status = 415


class InvalidInput(ServiceError):
    status = 422


class Unavailable(ServiceError):
    status = 503


def invalid(faults: Sequence[Fault]) -> InvalidInput:
    more = f"{len(faults) - 1:,}" if len(faults) < MAX_FAULTS else "many"
    others = f" and {more} more" if len(faults) > 1 else ""
    return InvalidInput(f"Correct this{others}: {faults[0]}.", faults)


def validation_faults(errors: Iterable[Mapping[str, Any]]) -> list[Fault]:
    """Pydantic's errors as faults. The input is left out: it may not even be valid JSON."""
    faults = []
    for error in errors:
        path, row = [part for part in error["loc"] if part != "[key]"], None
        if len(path) > 1 and path[0] in ("applications", "outcomes") and isinstance(path[1], int):
            row, path = path[1] + 1, path[2:]
        if len(path) > 1 and path[0] in ("features", "costs"):
            path = path[1:]
        message = PLAIN_MESSAGES.get(error["type"], error["msg"].removeprefix("Value error, "))
        if error["type"] == "too_long":
            message = f"must have at most {error['ctx']['max_length']:,} entries"
        faults.append(Fault(row, ".".join(map(str, path)) or None, message))
    return faults
