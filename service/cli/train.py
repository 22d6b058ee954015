"""cssvm train and cssvm models revise."""

from typing import Annotated, Any

import typer

from service.cli.common import NameArgument, VersionArgument, as_key_holder, connect, warn
from service.cli.figures import show_version
from service.cli.jobs import wait_for
from service.cli.training_flags import (
    REVISION_FLAGS,
    TRAINING_FLAGS,
    RequestFile,
    request_fields,
    with_rule_flags,
)
from service.core.callers import Scope
from service.core.options import nested
from service.models.schemas import Version
from service.models.versions import get_version
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.jobs.schemas import Job
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_revision
from service.training.schemas import TrainingRequest
from service.training.submission import submit_training


@with_rule_flags
@TRAINING_FLAGS.add_to
def train(
    invocation: typer.Context,
    dataset: Annotated[str | None, typer.Option(help="The data set's name.")] = None,
    request: RequestFile = None,
    like: Annotated[
        int | None, typer.Option(help="A version whose options fill in the rest.")
    ] = None,
    **flags: Any,
) -> None:
    fields = request_fields(invocation, TRAINING_FLAGS, request)
    fields |= nested({"dataset": dataset, "like": like})
    if not fields.keys() & {"dataset", "applications", "like"}:
        raise typer.BadParameter("give --dataset, --like or --request")
    checked = TrainingRequest.model_validate(fields)
    database = connect()
    show_version(database, train_and_wait(database, checked))


@with_rule_flags
@REVISION_FLAGS.add_to
def revise(
    invocation: typer.Context,
    name: NameArgument,
    version: VersionArgument,
    request: RequestFile = None,
    **flags: Any,
) -> None:
    checked = RevisionRequest.model_validate(request_fields(invocation, REVISION_FLAGS, request))
    context = as_key_holder(connect(), Scope.TRAIN)
    job = submit_revision(context, name, version, checked)
    show_version(context.database, _wait_for_version(context, job))


def train_and_wait(database: Database, request: TrainingRequest) -> Version:
    context = as_key_holder(database, Scope.TRAIN)
    return _wait_for_version(context, submit_training(context, request))


def _wait_for_version(context: Context, job: Job) -> Version:
    job = wait_for(context, job)
    warn(job.notices)
    assert job.version
    with context.database.read() as connection:
        return get_version(connection, job.model, job.version)
