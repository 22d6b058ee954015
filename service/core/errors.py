"""The errors that users see, over HTTP and on the command line alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from service.core.notices import API_WORDING, Notice, Wording, as_notice, notice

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
    problem: Notice | str

    @property
    def notice(self) -> Notice:
        return as_notice(self.problem, "invalid_value")

    @property
    def message(self) -> str:
        return str(self.problem)

    def __str__(self) -> str:
        return API_WORDING.fault(self.row, self.field, self.notice)


class ServiceError(Exception):
    status = 500
    # For a problem that is given as bare text.
    general_code = "internal_error"

    def __init__(
        self, problem: Notice | str, faults: Sequence[Fault] = (), more: Sequence[Notice] = ()
    ) -> None:
        """`more` are further sentences, such as advice."""
        self.notices = [as_notice(problem, self.general_code), *more]
        self.code = self.notices[0].code
        self.detail = " ".join(sentence.text for sentence in self.notices)
        self.faults = list(faults[:LISTED_FAULTS])
        super().__init__(self.detail)

    def __reduce__(self) -> tuple[Any, ...]:
        """Keeps the notices and faults when a child process pickles the error."""
        return type(self), (self.notices[0], self.faults, self.notices[1:])

    def with_advice(self, advice: Notice) -> Self:
        return type(self)(self.notices[0], self.faults, [*self.notices[1:], advice])

    def lines(self, wording: Wording) -> list[str]:
        """The detail, which has the first fault, and then the further faults."""
        detail = " ".join(map(wording.text, self.notices))
        further = [
            wording.fault(fault.row, fault.field, fault.notice)
            for fault in self.faults[1:]
            if fault.notice not in self.notices
        ]
        return [detail, *further]


class Unreadable(ServiceError):
    status = 400
    general_code = "unreadable"


class Unauthenticated(ServiceError):
    status = 401
    general_code = "unauthenticated"


class Forbidden(ServiceError):
    status = 403
    general_code = "forbidden"


class NotFound(ServiceError):
    status = 404
    general_code = "not_found"


class Conflict(ServiceError):
    status = 409
    general_code = "conflict"


class TooLarge(ServiceError):
    status = 413
    general_code = "too_large"


class UnsupportedFormat(ServiceError):
    status = 415
    general_code = "unsupported_format"


class InvalidInput(ServiceError):
    status = 422
    general_code = "invalid_input"


class Unavailable(ServiceError):
    status = 503
    general_code = "unavailable"


def invalid(faults: Sequence[Fault]) -> InvalidInput:
    """The error for some faults. Its message gives the first, and counts the others."""
    row, field, _ = faults[0]
    first = {"row": row, "field": field, "problem": faults[0].notice.to_stored()}
    if len(faults) == 1:
        return InvalidInput(notice("invalid_fields", field, first=first), faults)
    more = f"{len(faults) - 1:,}" if len(faults) < MAX_FAULTS else "many"
    return InvalidInput(notice("invalid_fields.several", field, first=first, more=more), faults)


def validation_faults(errors: Iterable[Mapping[str, Any]]) -> list[Fault]:
    """Pydantic's errors as faults. The input is left out: it may not even be valid JSON."""
    faults = []
    for error in errors:
        row, field = _row_and_field(error["loc"])
        faults.append(Fault(row, field, _problem(error)))
    return faults


def _row_and_field(location: Sequence[int | str]) -> tuple[int | None, str | None]:
    """("applications", 2, "features", "age") is the field age of row 3."""
    path = [part for part in location if part != "[key]"]
    row = None
    if len(path) > 1 and path[0] in ("applications", "outcomes") and isinstance(path[1], int):
        row = path[1] + 1
        path = path[2:]
    if len(path) > 1 and path[0] in ("features", "costs"):
        path = path[1:]
    return row, ".".join(map(str, path)) or None


def _problem(error: Mapping[str, Any]) -> Notice | str:
    if error["type"] == "value_error":  # one of our validators raised it
        cause = error["ctx"]["error"].args[0]
        return cause if isinstance(cause, Notice) else str(error["ctx"]["error"])
    if error["type"] == "too_long":
        return f"must have at most {error['ctx']['max_length']:,} entries"
    return PLAIN_MESSAGES.get(error["type"], error["msg"])
