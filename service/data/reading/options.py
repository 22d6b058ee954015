"""The options for reading an upload."""

import operator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from service.core.fields import MAX_INTEGER, Strict, Text
from service.core.formatting import quote
from service.core.number_formats import DecimalMark

DateOrder = Literal["dmy", "mdy", "ymd"]
Separator = Literal["comma", "semicolon", "tab", "pipe", "space"]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{quote(name)} is not an encoding, such as utf-8 or cp1250") from None
    return name


def _option(default: Any, description: str, **bounds: Any) -> Any:
    """A field that is dumped only if given, so that stored hashes of retries stay valid."""
    return Field(default, description=description, exclude_if=operator.not_, **bounds)


class Columns(Strict):
    """Options for reading an upload."""

    id_column: Text | None = None
    outcome_column: Text | None = None
    date_column: Text | None = None
    gain_column: Text | None = None
    loss_column: Text | None = None
    misclassification_column: Text | None = None
    profit_column: Text | None = None
    ignore: list[Text] = Field([], description="A column to leave out.")
    category: list[Text] = Field([], description="A column that is a category despite its digits.")
    good: list[Text] = Field([], description="An outcome value that means repaid.")
    bad: list[Text] = Field([], description="An outcome value that means defaulted.")
    unknown: list[Text] = Field([], description="An outcome value of loans that are still open.")
    number: list[Text] = _option([], "A column that must be numbers, whatever else it holds.")
    missing: list[Text] = _option(
        [], "A cell that means no value: -999, or inquiries:-9 in one column."
    )
    decimal: DecimalMark | None = _option(None, "The decimal mark, where 1.000 is ambiguous.")
    date_order: DateOrder | None = _option(None, "Where 03/04/2025 is ambiguous.")
    header_row: int | None = _option(None, "The header's line.", ge=1, le=MAX_INTEGER)
    sheet: Text | None = _option(None, "The sheet of a workbook.")
    separator: Separator | None = _option(None, "What stands between the fields.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = _option(
        None, "For text that is not UTF-8, UTF-16 or Windows-1252."
    )


class UploadOptions(Columns):
    dry_run: bool = _option(False, "Show how the upload is read, and store nothing.")
