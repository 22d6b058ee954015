"""The replies of the data routes."""

import operator
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from service.core.notices import Notices, Warned
from service.core.values import FeatureType
from service.data.reading.descriptions import ColumnReading, FileForm

OutcomeCounts = Annotated[
    dict[str, int],
    Field(description="`good`, `bad`, `unknown` for open loans, and `not_taken_up` if any are."),
]
WithOutcomeAt = Annotated[
    int,
    Field(exclude_if=operator.not_, description="Loans with an end date. Left out if none has."),
]


class StoredApplication(BaseModel):
    """Not checked again, so that stricter rules for new rows can never hide old ones."""

    application_id: str
    features: dict[str, Any]
    outcome: str | None
    costs: dict[str, int | float] | None
    applied_at: str | None
    realised_profit: float | None
    outcome_at: str | None = Field(None, exclude_if=operator.not_)


class Stored(Warned):
    stored: int
    replaced: int = Field(description="How many of them had an id that was already there.")
    warnings: list[str]
    notices: Notices = Field([])


class Staging(BaseModel):
    rows: int
    written: int = Field(description="So far. None is visible before all are.")
    created_at: datetime
    created_by: str


class FeatureSummary(BaseModel):
    name: str
    type: FeatureType
    missing: int


class LastImport(BaseModel):
    id: int
    rows: int
    created_at: datetime
    created_by: str


class DatasetSummary(BaseModel):
    name: str
    rows: int
    outcomes: OutcomeCounts
    with_outcome_at: WithOutcomeAt = 0
    features: list[FeatureSummary]
    ignored: list[str]
    erased: int = Field(description="Applications that were erased. No other count has them.")
    last_import: LastImport | None = Field(description="The one that can be withdrawn.")
    created_at: datetime
    created_by: str


class Preview(Stored):
    """`stored` is 0, and `replaced` is what a real import would replace."""

    rows: int
    outcomes: OutcomeCounts
    with_outcome_at: WithOutcomeAt = 0
    features: list[FeatureSummary]
    file: FileForm | None = Field(description="Null for applications in their JSON form.")
    columns: list[ColumnReading]
