"""cssvm models revise."""

from typing import Any

import typer

from service.cli.common import NameArgument, VersionArgument, as_key_holder, connect
from service.cli.figures import show_version
from service.cli.jobs import version_made_by, wait_for
from service.cli.training_flags import (
    REVISION_FLAGS,
    RequestFile,
    request_fields,
    with_rule_flags,
)
from service.core.callers import Scope
from service.training.job import REVISION
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_revision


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
    ended = wait_for(context, job, REVISION)
    show_version(context.database, version_made_by(context.database, ended))
