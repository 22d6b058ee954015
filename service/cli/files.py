"""cssvm import, and what other commands that read a file share with it."""

from typing import Annotated, Any

import typer

from service.cli.common import DatasetName, File, as_key_holder, connect, warn
from service.cli.flags import Flags
from service.cli.output import show_table, shown_progress
from service.core.callers import Scope
from service.core.formatting import quote
from service.data.reading.descriptions import ColumnReading, FileForm
from service.data.reading.options import UploadOptions
from service.data.schemas import Preview
from service.data.upload import UploadRequest, process_upload

# Each command declares --dry-run itself, since it means something else in each.
IMPORT_FLAGS = Flags(UploadOptions, leave_out=["dry_run"])


@IMPORT_FLAGS.add_to
def import_file(
    invocation: typer.Context,
    file: File,
    dataset: DatasetName,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each column is read, and store nothing.")
    ] = False,
    **flags: Any,
) -> None:
    options = UploadOptions(**IMPORT_FLAGS.read(invocation), dry_run=dry_run)
    request = UploadRequest(dataset, options)
    context = as_key_holder(connect(), *Scope)  # any key will do, since it only names the author
    with shown_progress() as progress:
        stored = process_upload(context, request, file.read(), progress)
    warn(stored.notices)
    if isinstance(stored, Preview):
        _show_preview(stored)
        return
    replacing = f", replacing {stored.replaced:,}" if stored.replaced else ""
    typer.echo(f"Stored {stored.stored:,} applications in {dataset}{replacing}.")


def _show_preview(preview: Preview) -> None:
    show_reading(preview.file, preview.columns)
    outcomes = ", ".join(f"{count:,} {name}" for name, count in preview.outcomes.items())
    replacing = f", replacing {preview.replaced:,}" if preview.replaced else ""
    typer.echo(f"Would store {preview.rows:,} applications ({outcomes}){replacing}; stored none.")


def show_reading(file: FileForm | None, columns: list[ColumnReading]) -> None:
    if file:
        form = file.model_dump(exclude_none=True)
        typer.echo(", ".join(f"{key.replace('_', ' ')} {value}" for key, value in form.items()))
    rows = []
    for column in columns:
        read_as = ", ".join(filter(None, [column.type, column.notation]))
        missing = "" if column.missing is None else f"{column.missing:,}"
        examples = "; ".join(example.worded for example in column.examples)
        rows.append([quote(column.name), column.role, read_as, missing, examples])
    header = ["Column", "Role", "Read as", "Missing", "Examples"]
    show_table(header, rows, text_columns=(0, 1, 2, 4), indent=0)
