"""cssvm import and cssvm predict, which read a file of applications."""

import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

from service.cli.common import (
    DatasetName,
    ModelName,
    as_command_line,
    as_key_holder,
    connect,
    utf8_output,
    warn,
)
from service.cli.flags import Flags
from service.cli.output import show_table, shown_progress
from service.core.callers import DRY_RUN, Scope
from service.core.fields import MAX_INTEGER
from service.core.formatting import quote
from service.core.iteration import no_progress
from service.core.notices import notice
from service.data.reading.descriptions import ColumnReading, FileForm
from service.data.reading.options import UploadOptions
from service.data.schemas import Preview
from service.data.upload import UploadRequest, process_upload
from service.platform.audit.sealing import seal
from service.platform.db.engine import OUTAGE_ERRORS

# Deciding reads no outcomes, and takes the features' types from the version.
ONLY_FOR_IMPORT = (
    "outcome_column",
    "outcome_date_column",
    "misclassification_column",
    "profit_column",
    "good",
    "bad",
    "unknown",
    "not_taken_up",
    "category",
    "number",
)
# Each command declares --dry-run itself, since it means something else in each.
IMPORT_FLAGS = Flags(UploadOptions, leave_out=["dry_run"])
PREDICT_FLAGS = Flags(UploadOptions, leave_out=["dry_run", *ONLY_FOR_IMPORT])

File = Annotated[
    typer.FileBinaryRead,
    typer.Argument(
        metavar="FILE", help="CSV, TSV, Excel, Parquet or JSON Lines, or - for standard input."
    ),
]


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
    """Store a file's applications in a data set, all or none."""
    options = UploadOptions(**IMPORT_FLAGS.read(invocation), dry_run=dry_run)
    request = UploadRequest(dataset, options)
    with shown_progress() as progress:
        stored = process_upload(as_command_line(connect()), request, file.read(), progress)
    warn(stored.notices)
    if isinstance(stored, Preview):
        _show_preview(stored)
        return
    replacing = f", replacing {stored.replaced:,}" if stored.replaced else ""
    typer.echo(f"Stored {stored.stored:,} applications in {dataset}{replacing}.")


@PREDICT_FLAGS.add_to
def predict(
    invocation: typer.Context,
    file: File,
    model: ModelName = "default",
    version: Annotated[
        int | None, typer.Option(min=1, max=MAX_INTEGER, help="The live one if left out.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Store no decision.")] = False,
    **flags: Any,
) -> None:
    """Decide a file's applications, store the decisions and write them as CSV."""
    # Only here, so that `cssvm import` does not load the engine.
    from service.decisions.export import predictions_csv
    from service.decisions.files import FileDecider

    database = connect()
    scopes = DRY_RUN if dry_run else [Scope.PREDICT]
    decider = FileDecider(as_key_holder(database, *scopes), model, version, dry_run)
    options = UploadOptions(**PREDICT_FLAGS.read(invocation), dry_run=dry_run)
    with shown_progress() as progress:
        batch = decider.read(file.read(), options, progress)
    warn(batch.warnings)
    # On a terminal, the rows themselves show the progress.
    with nullcontext(no_progress) if sys.stdout.isatty() else shown_progress() as progress:
        predictions = decider.decide(batch, progress)
        utf8_output().writelines(predictions_csv(predictions, decider.artefacts))
    try:
        seal(database)
    except OUTAGE_ERRORS:  # failing now would invite deciding the file again
        warn([notice("not_sealed")])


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
