"""The replies of the model routes."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from service.domain.fields import Strict, Text


class VersionSummary(BaseModel):
    version: int
    created_at: datetime
    created_by: str
    metrics: dict[str, Any] = Field(
        description="`savings`, `auc`, `brier` and more, from rows that the measured fit never saw."
    )


class Version(VersionSummary):
    # A record is shown as it was written, by whichever release wrote it.
    model_config = ConfigDict(extra="allow")

    model: str
    job_id: str
    artefact_sha256: str
    data: dict[str, Any]
    features: list[dict[str, Any]]
    parameters: dict[str, Any]
    convergence: dict[str, Any]
    policy: dict[str, Any]
    software: dict[str, str]
    warnings: list[str]


class ModelSummary(BaseModel):
    name: str
    active_version: int | None
    versions: list[VersionSummary]


class Model(BaseModel):
    name: str
    active_version: int | None
    versions: list[Version]


class ActivationRequest(Strict):
    reason: Text | None = Field(None, examples=["Approved by the credit committee"])


class Activation(BaseModel):
    model: str
    version: int
    previous_version: int | None
    reason: str | None
    activated_at: datetime
    activated_by: str
