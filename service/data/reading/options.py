"""The options for reading an upload."""

import operator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from service.core.fields import MAX_INTEGER, Strict, Text
from service.core.formatting import quote
from service.core.number_formats import DecimalMark
from service.core.options import NOT_IN_FORM, Shown, option

DateOrder = Literal["dmy", "mdy", "ymd"]
Separator = Literal["comma", "semicolon", "tab", "pipe", "space"]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{quote(name)} is not an encoding, such as utf-8 or cp1250") from None
    return name


Encoding = Annotated[Text, AfterValidator(_encoding)]
ColumnName = Annotated[Text | None, Shown(section="columns")]
OutcomeValues = Annotated[list[Text], Shown(section="outcomes")]
TypeDeclarations = Annotated[list[Text], Shown(section="types")]
FORMAT = Shown(section="format")


class Columns(Strict):
    """Options for reading an upload."""

    # Declare a new field with `option(...)`: see service/core/options.py.
    id_column: ColumnName = Field(None, description="The column of application ids.")
    outcome_column: ColumnName = Field(None, description="The column of outcomes.")
    date_column: ColumnName = Field(None, description="The column of application dates.")
    outcome_date_column: ColumnName = option(
        None, "The column of the days on which loans defaulted or were repaid."
    )
    gain_column: ColumnName = Field(
        None, description="What approving earns if the applicant is good."
    )
    loss_column: ColumnName = Field(
        None, description="What approving loses if the applicant is bad."
    )
    misclassification_column: ColumnName = Field(None, description="Each applicant's own cost.")
    profit_column: ColumnName = Field(None, description="The column of realised profit.")
    ignore: TypeDeclarations = Field([], description="Columns to leave out.")
    category: TypeDeclarations = Field([], description="Columns of codes, despite their digits.")
    good: OutcomeValues = Field([], description="Outcomes of repaid loans.")
    bad: OutcomeValues = Field([], description="Outcomes of defaults.")
    unknown: OutcomeValues = Field([], description="Outcomes of loans that are still open.")
    not_taken_up: OutcomeValues = option([], "Outcomes of applications that never became loans.")
    number: TypeDeclarations = option([], "Columns that must be numbers, whatever else they hold.")
    missing: TypeDeclarations = option(
        [], "Cells that mean no value, such as -999, or inquiries:-9 for one column."
    )
    decimal: Annotated[DecimalMark | None, Shown(label="Decimal mark", section="format")] = option(
        None, "The decimal mark, where 1.000 is ambiguous."
    )
    date_order: Annotated[DateOrder | None, FORMAT] = option(None, "Where 03/04/2025 is ambiguous.")
    header_row: Annotated[int | None, FORMAT] = option(
        None, "The header's line.", ge=1, le=MAX_INTEGER
    )
    sheet: Annotated[Text | None, FORMAT] = option(
        None,
        "The sheet of a workbook.",
        exclude_if=operator.not_,  # the stored hashes of retries leave out an empty name too
    )
    separator: Annotated[Separator | None, FORMAT] = option(None, "What stands between the fields.")
    encoding: Annotated[Encoding | None, FORMAT] = option(
        None, "For text that is not UTF-8, UTF-16 or Windows-1252, such as cp1250."
    )


class UploadOptions(Columns):
    allow_repeat: Annotated[bool, Shown(label="Store the same rows again", section="repeat")] = (
        option(False, "Store rows without ids although an earlier upload had the same ones.")
    )
    dry_run: Annotated[bool, NOT_IN_FORM] = option(
        False, "Show how the upload is read, and store nothing."
    )
