"""The flags of the commands that read a file."""

from typing import Annotated, Any

import typer

from service.core.number_formats import DecimalMark
from service.data.reading.options import DateOrder, Separator, UploadOptions


def column_option(text: str, panel: str = "Columns") -> Any:
    return typer.Option(help=text, show_default=False, rich_help_panel=panel)


def _form(name: str) -> Any:
    text = UploadOptions.model_fields[name].description or ""
    return column_option(text, "The file's format, where it cannot be detected")


File = Annotated[
    typer.FileBinaryRead,
    typer.Argument(
        metavar="FILE", help="CSV, TSV, Excel, Parquet or JSON Lines, or - for standard input."
    ),
]
Missing = Annotated[list[str] | None, _form("missing")]
Decimal = Annotated[DecimalMark | None, _form("decimal")]
Order = Annotated[DateOrder | None, _form("date_order")]
HeaderRow = Annotated[int | None, _form("header_row")]
Sheet = Annotated[str | None, _form("sheet")]
Between = Annotated[Separator | None, _form("separator")]
Encoding = Annotated[str | None, _form("encoding")]
IdColumn = Annotated[str | None, column_option("The column of application ids.")]
DateColumn = Annotated[str | None, column_option("The column of application dates.")]
GainColumn = Annotated[str | None, column_option("What approving earns if the applicant is good.")]
LossColumn = Annotated[str | None, column_option("What approving loses if the applicant is bad.")]
Ignore = Annotated[list[str] | None, column_option("A column to leave out; repeatable.")]


def upload_options(context: typer.Context) -> UploadOptions:
    """The flags are named as the API's options are."""
    given = {name: value for name, value in context.params.items() if value not in (None, ())}
    return UploadOptions(
        **{name: given[name] for name in given.keys() & UploadOptions.model_fields}
    )
