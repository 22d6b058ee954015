"""How a file and its columns were read, as a dry run shows it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from service.core.formatting import quote


class FileForm(BaseModel):
    format: Literal["csv", "xlsx", "xls", "parquet", "jsonl"]
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None


class Example(BaseModel):
    cell: Any
    value: Any

    @property
    def worded(self) -> str:
        value = "missing" if self.value is None else quote(self.value)
        is_plain = self.cell in (str(self.value), f"{self.value}.0")
        return value if is_plain else f"{quote(self.cell)} as {value}"


class ColumnReading(BaseModel):
    name: str
    role: str = Field(description="`feature`, `ignored`, or the field that the column fills.")
    type: Literal["number", "category", "text", "date", "outcome"] | None = None
    notation: str = Field("", description="How the cells are written, where that is not plain.")
    missing: int | None = None
    examples: list[Example] = []
