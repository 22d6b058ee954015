"""The replies of the model routes."""

import operator
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SerializeAsAny, StrictBool, WrapValidator

from service.core.fields import Name, Strict, Text, VersionNumber, left_out_if_none
from service.core.notices import Notice, Notices, Warned
from service.models.evidence import Evidence
from service.models.fairness import Fairness
from service.models.metrics import Metrics
from service.models.record import (
    CalibrationCoefficients,
    Convergence,
    GuaranteeData,
    ModelFeature,
    Provenance,
    RequestedPolicy,
    SearchRecord,
    ServedRule,
)

Stored = TypeVar("Stored")
# OpenAPI describes the type, but the value passes unchecked. So a record is always shown exactly
# as it was written, by whichever release wrote it.
AsStored = Annotated[Stored, WrapValidator(lambda value, _: value), SerializeAsAny()]


class VersionSummary(BaseModel):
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


class Version(VersionSummary, Warned):
    """A version's record. One from an earlier release lacks the fields that came later."""

    model_config = ConfigDict(extra="allow")

    model: str
    job_id: str
    artefact_sha256: str
    data: AsStored[Provenance]
    features: AsStored[list[ModelFeature]]
    parameters: AsStored[SearchRecord]
    convergence: AsStored[Convergence]
    policy: AsStored[RequestedPolicy]
    software: dict[str, str]
    warnings: list[str]
    notices: Notices = Field([])
    blockers: list[Notice] = Field([], description="What kept it from going live when it was made.")
    protected_by_name: list[str] | None = left_out_if_none("Protected without being asked for.")
    unused: list[str] = Field(description="Names that may be sent, but that the SVM does not see.")
    options: dict[str, Any] = Field(description="The training request's options.")
    cost_weighting: str = Field(description="How the costs became weights in the fit.")
    calibration: AsStored[CalibrationCoefficients]
    decision_rule: AsStored[ServedRule] | None = Field(None, exclude_if=operator.not_)
    cost_formula: dict[str, str] | None
    evidence: AsStored[Evidence] | None = Field(None, exclude_if=operator.not_)
    monotone: dict[str, str] | None = left_out_if_none("A scorecard's directions.")
    monotone_chosen_by: dict[str, str] | None = left_out_if_none("`user`, `evidence` or `fit`.")
    artefact_format: int
    policy_warnings: list[str] | None = left_out_if_none("Those that a revision does not inherit.")
    test_scores_sha256: str | None = left_out_if_none("Of the scores kept for revisions.")
    derived_from: int | None = left_out_if_none("The version that this one is a revision of.")
    fitted_in: int | None = left_out_if_none(
        "The version whose training fitted a revision's model."
    )
    fairness: AsStored[list[Fairness]] | None = Field(None, exclude_if=operator.not_)
    guarantee_data: AsStored[GuaranteeData] | None = Field(None, exclude_if=operator.not_)


class Challenge(Warned):
    """A version that decides a share of the applications. In a history, a share of 0 is its end."""

    model: str
    version: int
    share: float
    reason: str | None
    created_at: datetime
    created_by: str
    warnings: list[str] | None = left_out_if_none("Only in the reply to PUT.")
    notices: Notices = Field([])


class ModelSummary(BaseModel):
    name: str
    active_version: int | None
    challenger: Challenge | None = Field(None, exclude_if=operator.not_)
    versions: list[VersionSummary]


class Model(BaseModel):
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


class Activation(Warned):
    model: str
    version: int
    previous_version: int | None
    reason: str | None
    activated_at: datetime
    activated_by: str
    warnings: list[str] = Field([], exclude_if=operator.not_, description="Only in a POST's reply.")
    notices: Notices = Field([])
