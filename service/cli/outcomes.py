"""cssvm models report-outcomes and withdraw-outcome."""

from typing import Annotated, Any

import typer

from service.cli.common import File, NameArgument, as_key_holder, connect, connect_existing, warn
from service.cli.files import show_reading
from service.cli.flags import Flags
from service.cli.output import shown_progress
from service.core.callers import Scope
from service.portfolio import outcomes
from service.portfolio.outcome_files import report_file
from service.portfolio.schemas import OutcomeFileOptions, ReportPreview, Withdrawal

FLAGS = Flags(OutcomeFileOptions, leave_out=["model", "dry_run"])


@FLAGS.add_to
def report_outcomes(
    invocation: typer.Context,
    name: NameArgument,
    file: File,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what the file would change, and store nothing.")
    ] = False,
    **flags: Any,
) -> None:
    options = OutcomeFileOptions(**FLAGS.read(invocation), model=name, dry_run=dry_run)
    context = as_key_holder(connect_existing(), Scope.TRAIN)
    with shown_progress() as progress:
        reported = report_file(context, options, file.read(), progress=progress)
    warn(reported.notices)
    if isinstance(reported, ReportPreview):
        show_reading(reported.file, reported.columns)
    typer.echo(reported.summary)


def withdraw_outcome(name: NameArgument, application_id: str) -> None:
    loan = Withdrawal(model=name, application_id=application_id)
    context = as_key_holder(connect(), Scope.TRAIN)
    with context.database.write() as connection:
        outcomes.withdraw_outcome(context, connection, loan.model, loan.application_id)
    typer.echo("The outcome was withdrawn, and the loan is open again.")
