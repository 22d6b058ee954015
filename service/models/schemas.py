"""The replies of the model routes."""

import operator
from datetime import datetime
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    NotRequired,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    StrictBool,
    WrapValidator,
    create_model,
)
from pydantic.fields import FieldInfo

from service.core.fields import MAX_INTEGER, Name, Strict, Text, VersionNumber, left_out_if_none
from service.core.notices import Notice, Notices, Warned
from service.core.options import option
from service.models.metrics import Metrics
from service.models.record import VersionRecord

IF_RUNNING = "Change nothing unless the challenge with this number is running. 0 means none."

Stored = TypeVar("Stored")
# OpenAPI describes the type, but the value passes unchecked. So a record is always shown exactly
# as it was written, by whichever release wrote it.
AsStored = Annotated[Stored, WrapValidator(lambda value, _: value), SerializeAsAny()]


class HoldsRecords(BaseModel):
    """Its schema is slow to build, and most commands need none. So that waits for its first use."""

    model_config = ConfigDict(defer_build=True)


class VersionSummary(HoldsRecords):
    version: int
    created_at: datetime
    created_by: str
    metrics: AsStored[Metrics]
    retired: bool = Field(
        False, exclude_if=operator.not_, description="Its artefact is gone, so it cannot decide."
    )
    erased_rows: int = Field(
        0, exclude_if=operator.not_, description="Loans of its training that were erased since."
    )


def _fields_of_record() -> dict[str, Any]:
    """A field for each key of `VersionRecord`. An absent key reads as None, and is not shown."""
    fields: dict[str, Any] = {}
    for name, hint in get_type_hints(VersionRecord, include_extras=True).items():
        is_optional = get_origin(hint) is NotRequired
        declared = FieldInfo.from_annotation(get_args(hint)[0] if is_optional else hint)
        stored = AsStored[declared.annotation]  # type: ignore[name-defined]
        if is_optional:
            fields[name] = (
                stored | None,
                Field(
                    None, description=declared.description, exclude_if=lambda value: value is None
                ),
            )
        else:
            fields[name] = (stored, Field(description=declared.description))
    return fields


class _VersionColumns(VersionSummary, Warned):
    model: str
    job_id: str
    artefact_sha256: str


if TYPE_CHECKING:

    class _VersionFields(_VersionColumns):
        def __getattr__(self, key_of_record: str) -> Any: ...
        def __setattr__(self, key_of_record: str, value: Any) -> None: ...
else:
    _VersionFields = create_model("VersionFields", __base__=_VersionColumns, **_fields_of_record())


class Version(_VersionFields):
    """A version's record. One from an earlier release lacks the fields that came later."""

    model_config = ConfigDict(extra="allow")

    # These two are read into objects, which a front end can word.
    notices: Notices = Field([])
    blockers: list[Notice] = Field([], description="What kept it from going live when it was made.")


class Challenge(Warned):
    """A version that decides a share of the applications. In a history, a share of 0 is its end."""

    model: str
    number: int = Field(description="Counts the model's challenges from 1. A new share keeps it.")
    version: int
    share: float
    reason: str | None
    created_at: datetime
    created_by: str
    replaced: int | None = left_out_if_none("In the reply to PUT: the challenge that it ended.")
    warnings: list[str] | None = left_out_if_none("Only in the reply to PUT.")
    notices: Notices = Field([])


class ChallengePeriod(BaseModel):
    """A challenge from its start to its end: an unbroken run of one version as the challenger."""

    number: int
    version: int
    shares: list[float] = Field(description="Each share that it has had, in order.")
    since: datetime
    until: datetime | None = Field(description="Null while it goes on.")
    started_by: str
    ended_by: str | None
    reason: str | None = Field(description="Why it was started.")


class ModelSummary(HoldsRecords):
    name: str
    active_version: int | None
    challenger: Challenge | None = Field(None, exclude_if=operator.not_)
    versions: list[VersionSummary]


class Model(HoldsRecords):
    name: str
    active_version: int | None
    challenger: Challenge | None = Field(None, exclude_if=operator.not_)
    versions: list[Version]


class ActivationRequest(Strict):
    reason: Text | None = Field(None, examples=["Approved by the credit committee"])
    accept_warnings: StrictBool = Field(
        False, description="In governed mode, a version with warnings needs this."
    )
    accept: list[Name] = Field([], max_length=20, description="The code of each of its blockers.")


class ChallengeRequest(ActivationRequest):
    version: VersionNumber
    share: float = Field(gt=0, le=1, strict=True, description="0.1 is 10%.", examples=[0.1])
    if_running: int | None = option(None, IF_RUNNING, ge=0, le=MAX_INTEGER, strict=True)


class Activation(Warned):
    model: str
    version: int
    previous_version: int | None
    reason: str | None
    activated_at: datetime
    activated_by: str
    warnings: list[str] = Field([], exclude_if=operator.not_, description="Only in a POST's reply.")
    notices: Notices = Field([])
