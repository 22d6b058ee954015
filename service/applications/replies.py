"""The replies of the data routes."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from service.applications.values import FeatureType
from service.wording import shown


class StoredApplication(BaseModel):
    """Not checked again, so that stricter rules for new rows can never hide old ones."""

    application_id: str
    features: dict[str, Any]
    outcome: str | None
    costs: dict[str, int | float] | None
    applied_at: str | None
    realised_profit: float | None


class Stored(BaseModel):
    stored: int
    replaced: int = Field(description="How many of them had an id that was already there.")
    warnings: list[str]


class Staging(BaseModel):
    rows: int
    written: int = Field(description="So far. None is visible before all are.")
    created_at: datetime
    created_by: str


class FeatureSummary(BaseModel):
    name: str
    type: FeatureType
    missing: int


class DatasetSummary(BaseModel):
    name: str
    rows: int
    outcomes: dict[str, int]
    features: list[FeatureSummary]
    ignored: list[str]
    created_at: datetime
    created_by: str


class FileForm(BaseModel):
    format: Literal["csv", "xlsx", "parquet", "jsonl"]
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None


class Example(BaseModel):
    cell: Any
    value: Any

    @property
    def worded(self) -> str:
        value = "missing" if self.value is None else shown(self.value)
        is_plain = str(self.cell) in (str(self.value), f"{self.value}.0")
        return value if is_plain else f"{shown(self.cell)} as {value}"


class ColumnReading(BaseModel):
    name: str
    role: str = Field(description="`feature`, `ignored`, or the field that the column fills.")
    type: Literal["number", "category", "text", "date", "outcome"] | None = None
    notation: str = Field("", description="How the cells are written, where that is not plain.")
    missing: int | None = None
    examples: list[Example] = []


class Preview(Stored):
    """`stored` is 0, and `replaced` is what a real import would replace."""

    rows: int
    outcomes: dict[str, int]
    features: list[FeatureSummary]
    file: FileForm | None = Field(description="Null for applications in their JSON form.")
    columns: list[ColumnReading]
