"""cssvm predict."""

import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

from service.cli.common import (
    File,
    ModelName,
    as_key_holder,
    connect,
    utf8_output,
    warn,
)
from service.cli.flags import Flags
from service.cli.output import shown_progress
from service.core.callers import DRY_RUN, Scope
from service.core.fields import MAX_INTEGER
from service.core.iteration import no_progress
from service.core.notices import notice
from service.data.reading.options import UploadOptions
from service.decisions.export import predictions_csv
from service.decisions.files import FileDecider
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
    "allow_repeat",
)

PREDICT_FLAGS = Flags(UploadOptions, leave_out=["dry_run", *ONLY_FOR_IMPORT])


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
