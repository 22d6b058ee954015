"""Reading a request for decisions."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from service.core.callers import DRY_RUN, Caller, Scope
from service.core.costs import MAX_MONEY
from service.core.errors import Forbidden
from service.core.fields import MAX_INTEGER, NAME, trimmed
from service.core.json_parsing import parse_json
from service.core.size_limits import MAX_FEATURES, MAX_NAME_LENGTH, MAX_VALUE_LENGTH
from service.core.values import MAX_NUMBER, as_number
from service.decisions.schemas import MAX_APPLICATIONS, PredictionRequest
from service.models.serving import Asked, Serving
from service.platform.context import Context
from service.platform.db.idempotency import IdempotencyHeader, IdempotencyKey

NEEDS_PREDICT = "This route needs {}, unless it is a dry run."
NEEDS_MORE = "A dry run needs {}."
NUL = b"\\u0000"
NULL_FIELDS: dict[str, Any] = dict.fromkeys(
    ["application_id", "outcome", "costs", "applied_at", "realised_profit"]
)


class PredictRequest(NamedTuple):
    """One call for decisions, by API, console or command. `PredictionRequest` is a JSON body."""

    model: str
    version: int | None
    # As `Application.to_stored` gives them.
    applications: Sequence[dict[str, Any]]
    caller: Caller
    idempotency_key: IdempotencyKey | None = None
    # What a fault calls each application, if not its place from 1.
    rows: Sequence[int] | None = None
    explain: bool = False
    dry_run: bool = False
    governed: bool = False
    # For the parts of a file, which must all get the same versions.
    serving: Serving | None = None

    @property
    def asked(self) -> Asked:
        return Asked(self.model, self.version, self.dry_run, self.governed)


Whole = Annotated[int, Meta(gt=-(2**53), lt=2**53)]
PlainValue = (
    Whole
    | Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
    | Annotated[str, Meta(max_length=MAX_VALUE_LENGTH)]
    | bool
    | None
)
Stake = Annotated[int, Meta(ge=0, lt=2**53)] | Annotated[float, Meta(ge=0, le=MAX_MONEY)]


class PlainApplication(Struct, forbid_unknown_fields=True):
    # The names are checked later, against those that the version knows.
    features: Annotated[dict[str, PlainValue], Meta(min_length=1, max_length=MAX_FEATURES)]
    application_id: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    costs: Annotated[dict[Literal["gain", "loss"], Stake], Meta(min_length=2)] | None = None

    def __post_init__(self) -> None:
        if self.application_id and self.application_id != trimmed(self.application_id):
            raise ValueError("`Identifier` must trim this id")

    def to_stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"features": self.features}
        if self.application_id:
            stored["application_id"] = self.application_id
        if self.costs:
            stored["costs"] = self.costs
        return stored


class PlainRequest(Struct, forbid_unknown_fields=True):
    """The usual form of a `PredictionRequest`, for msgspec to parse in place of pydantic.

    With pydantic alone, deciding and storing a batch of 1,000 takes about 10 ms more CPU time,
    which is 15% to 35%. A lone decision takes 1% to 4% more.

    It accepts nothing that pydantic would refuse. Pydantic parses the rest, and words the errors.
    """

    applications: Annotated[list[PlainApplication], Meta(min_length=1, max_length=MAX_APPLICATIONS)]
    model: Annotated[str, Meta(pattern=rf"^{NAME.pattern}\Z")] = "default"
    version: Annotated[int, Meta(ge=1, le=MAX_INTEGER)] | None = None
    explain: bool = False
    dry_run: bool = False


read_plain = msgspec.json.Decoder(PlainRequest).decode


def parse_request(
    context: Context, idempotency: IdempotencyHeader | None, data: bytes
) -> PredictRequest:
    """Read a JSON body, and check that the caller may make this request."""
    caller = context.caller
    may_predict = caller.may(Scope.PREDICT)
    if not may_predict and b"dry_run" not in data:  # refused without the work of parsing
        raise Forbidden(NEEDS_PREDICT.format(caller.wording_of(Scope.PREDICT)))
    body = _parse_plain(data) or parse_json(data, PredictionRequest)
    # A key that may only predict must not be able to avoid the log.
    if body.dry_run and not caller.may(*DRY_RUN):
        raise Forbidden(NEEDS_MORE.format(caller.wording_of(*DRY_RUN)))
    if not body.dry_run and not may_predict:
        raise Forbidden(NEEDS_PREDICT.format(caller.wording_of(Scope.PREDICT)))
    applications = [application.to_stored() for application in body.applications]
    key = None
    if idempotency and not body.dry_run:
        key = idempotency.key_for(_content(body, applications))
    return PredictRequest(
        model=body.model,
        version=body.version,
        applications=applications,
        caller=caller,
        idempotency_key=key,
        explain=body.explain,
        dry_run=body.dry_run,
        governed=context.settings.governed,
    )


def _content(
    body: PlainRequest | PredictionRequest, applications: list[dict[str, Any]]
) -> dict[str, Any]:
    """What a repeat shares with its first request. Its digest is stored, so it must not change."""
    content = {
        "model": body.model,
        "version": body.version,
        "applications": [_in_one_spelling(application) for application in applications],
    }
    return content | {"explain": True} if body.explain else content


def _in_one_spelling(application: dict[str, Any]) -> dict[str, Any]:
    """1 and 1.0 are the same number, and a field that is left out is null."""
    spelled = NULL_FIELDS | application
    spelled["features"] = {
        name: as_number(value) if type(value) is float and value.is_integer() else value
        for name, value in application["features"].items()
    }
    if costs := application.get("costs"):
        spelled["costs"] = {name: amount + 0.0 for name, amount in costs.items()}
    return spelled


def _parse_plain(data: bytes) -> PlainRequest | None:
    """None unless the body has the usual form."""
    if NUL in data:
        return None
    try:
        return read_plain(data)
    except (msgspec.DecodeError, UnicodeError):
        return None
