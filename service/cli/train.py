"""cssvm train."""

from typing import Annotated, Any

import typer

from service.cli.common import as_key_holder, connect
from service.cli.figures import show_version
from service.cli.jobs import version_made_by, wait_for
from service.cli.training_flags import (
    TRAINING_FLAGS,
    RequestFile,
    request_fields,
    with_rule_flags,
)
from service.core.callers import Scope
from service.core.options import nested
from service.models.schemas import Version
from service.platform.db.engine import Database
from service.training.job import TRAINING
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


def train_and_wait(database: Database, request: TrainingRequest) -> Version:
    context = as_key_holder(database, Scope.TRAIN)
    job = submit_training(context, request)
    return version_made_by(database, wait_for(context, job, TRAINING, head_start=0))
