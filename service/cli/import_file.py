"""cssvm import."""

import gc
from typing import Annotated

import typer

from service.cli.common import DatasetName, as_command_line, connect, warn
from service.cli.file_options import (
    Between,
    DateColumn,
    Decimal,
    Encoding,
    File,
    GainColumn,
    HeaderRow,
    IdColumn,
    Ignore,
    LossColumn,
    Missing,
    Order,
    Sheet,
    column_option,
    upload_options,
)
from service.cli.previews import show_preview
from service.cli.progress import shown_progress
from service.data.schemas import Preview
from service.data.upload import UploadRequest, process_upload


def import_file(
    context: typer.Context,
    file: File,
    dataset: DatasetName,
    id_column: IdColumn = None,
    outcome_column: Annotated[str | None, column_option("The column of outcomes.")] = None,
    date_column: DateColumn = None,
    gain_column: GainColumn = None,
    loss_column: LossColumn = None,
    misclassification_column: Annotated[
        str | None, column_option("Each applicant's own cost.")
    ] = None,
    profit_column: Annotated[str | None, column_option("The column of realised profit.")] = None,
    ignore: Ignore = None,
    category: Annotated[
        list[str] | None, column_option("A category despite its digits; repeatable.")
    ] = None,
    good: Annotated[
        list[str] | None, column_option("An outcome that means repaid; repeatable.")
    ] = None,
    bad: Annotated[
        list[str] | None, column_option("An outcome that means defaulted; repeatable.")
    ] = None,
    unknown: Annotated[
        list[str] | None, column_option("An outcome of open loans; repeatable.")
    ] = None,
    number: Annotated[
        list[str] | None, column_option("A column of numbers only; repeatable.")
    ] = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: Order = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    separator: Between = None,
    encoding: Encoding = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each column is read, and store nothing.")
    ] = False,
) -> None:
    """Store a file's applications in a data set, all or none."""
    gc.set_threshold(100_000)  # parsing makes many objects, and no cycles
    request = UploadRequest(dataset, upload_options(context))
    with shown_progress() as progress:
        stored = process_upload(as_command_line(connect()), request, file.read(), progress)
    warn(stored.notices)
    if isinstance(stored, Preview):
        show_preview(stored)
        return
    replacing = f", replacing {stored.replaced:,}" if stored.replaced else ""
    typer.echo(f"Stored {stored.stored:,} applications in {dataset}{replacing}.")
