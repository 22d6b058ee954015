"""cssvm import and predict: the commands that read a file."""

import sys
from typing import Annotated, Any

import typer

from service.access.keys import COMMAND_LINE
from service.applications.files import read_file
from service.applications.imports import import_upload
from service.applications.schemas import Columns
from service.audit.sealing import seal
from service.cli.common import DatasetName, ModelName, connect, warn
from service.database import OUTAGES
from service.decisions import answering
from service.decisions.answering import Question
from service.decisions.export import write_csv
from service.decisions.inputs import read_inputs
from service.fields import LARGEST_INTEGER
from service.models.registry import Registry

DECISIONS_A_COMMIT = 1000


def _option(text: str) -> Any:
    return typer.Option(help=text, show_default=False, rich_help_panel="Columns")


File = Annotated[
    typer.FileBinaryRead, typer.Argument(metavar="FILE", help="CSV, or - for standard input.")
]
IdColumn = Annotated[str | None, _option("The column of application ids.")]
DateColumn = Annotated[str | None, _option("The column of application dates.")]
GainColumn = Annotated[str | None, _option("What approving earns if the applicant is good.")]
LossColumn = Annotated[str | None, _option("What approving loses if the applicant is bad.")]
Ignore = Annotated[list[str] | None, _option("A column to leave out; repeatable.")]


def import_file(
    context: typer.Context,
    file: File,
    dataset: DatasetName,
    id_column: IdColumn = None,
    outcome_column: Annotated[str | None, _option("The column of outcomes.")] = None,
    date_column: DateColumn = None,
    gain_column: GainColumn = None,
    loss_column: LossColumn = None,
    misclassification_column: Annotated[str | None, _option("Each applicant's own cost.")] = None,
    profit_column: Annotated[str | None, _option("The column of realised profit.")] = None,
    ignore: Ignore = None,
    category: Annotated[
        list[str] | None, _option("A category despite its digits; repeatable.")
    ] = None,
    good: Annotated[list[str] | None, _option("An outcome that means repaid; repeatable.")] = None,
    bad: Annotated[
        list[str] | None, _option("An outcome that means defaulted; repeatable.")
    ] = None,
    unknown: Annotated[list[str] | None, _option("An outcome of open loans; repeatable.")] = None,
) -> None:
    """Store a file's applications in a data set, all or none."""
    upload = read_file(file.read(), _columns(context))
    stored = import_upload(connect(), dataset, upload, COMMAND_LINE.name)
    warn(stored.warnings)
    replacing = f", replacing {stored.replaced:,}" if stored.replaced else ""
    typer.echo(f"Stored {stored.stored:,} applications in {dataset}{replacing}.")


def predict(
    context: typer.Context,
    file: File,
    model: ModelName = "default",
    version: Annotated[
        int | None, typer.Option(min=1, max=LARGEST_INTEGER, help="The live one if left out.")
    ] = None,
    id_column: IdColumn = None,
    date_column: DateColumn = None,
    gain_column: GainColumn = None,
    loss_column: LossColumn = None,
    ignore: Ignore = None,
) -> None:
    """Decide a file's applications, store the decisions and write them as CSV."""
    database = connect()
    registry = Registry(database)
    number, artefact = registry.get(model, version)
    upload = read_file(file.read(), _columns(context), artefact.mapped)
    warn(upload.warnings)
    read_inputs(artefact, upload)  # a fault in the last row must stop the first from being stored
    questions = (
        Question(model, number, part, COMMAND_LINE.name)
        for part in upload.parts(DECISIONS_A_COMMIT)
    )
    predictions = (answering.predict(database, registry, question) for question in questions)
    write_csv(predictions, sys.stdout, artefact.rule.refers)
    try:
        seal(database)
    except OUTAGES:  # failing now would invite deciding the file again
        warn(["The decisions are stored, but not yet sealed; run `cssvm audit verify`."])


def _columns(context: typer.Context) -> Columns:
    """The flags are named as the API's options are."""
    return Columns(
        **{
            name: value
            for name, value in context.params.items()
            if value and name in Columns.model_fields
        }
    )
