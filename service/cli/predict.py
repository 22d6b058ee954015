"""cssvm predict."""

import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from service.cli.common import ModelName, as_key_holder, connect, utf8_output, warn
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
    upload_options,
)
from service.cli.progress import shown_progress
from service.core.callers import DRY_RUN, Scope
from service.core.fields import MAX_INTEGER
from service.core.iteration import no_progress
from service.core.notices import notice
from service.decisions.export import predictions_csv
from service.decisions.files import FileDecider
from service.platform.audit.sealing import seal
from service.platform.db.engine import OUTAGE_ERRORS


def predict(
    context: typer.Context,
    file: File,
    model: ModelName = "default",
    version: Annotated[
        int | None, typer.Option(min=1, max=MAX_INTEGER, help="The live one if left out.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Store no decision.")] = False,
    id_column: IdColumn = None,
    date_column: DateColumn = None,
    gain_column: GainColumn = None,
    loss_column: LossColumn = None,
    ignore: Ignore = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_order: Order = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    separator: Between = None,
    encoding: Encoding = None,
) -> None:
    """Decide a file's applications, store the decisions and write them as CSV."""
    database = connect()
    asking = as_key_holder(database, *(DRY_RUN if dry_run else [Scope.PREDICT]))
    task = FileDecider(asking, model, version, dry_run)
    with shown_progress() as progress:
        batch = task.read(file.read(), upload_options(context), progress)
    warn(batch.warnings)
    # On a terminal, the rows themselves show the progress.
    with nullcontext(no_progress) if sys.stdout.isatty() else shown_progress() as progress:
        predictions = task.decide(batch, progress)
        utf8_output().writelines(predictions_csv(predictions, task.artefacts))
    try:
        seal(database)
    except OUTAGE_ERRORS:  # failing now would invite deciding the file again
        warn([notice("not_sealed")])
