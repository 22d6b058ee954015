"""cssvm erase, cssvm models retire and cssvm export subject."""

import sys
from functools import partial
from typing import Annotated

import typer

from service.cli.common import (
    NameArgument,
    OverrideRetention,
    Reason,
    VersionArgument,
    as_key_holder,
    connect_existing,
    utf8_output,
    warn,
)
from service.cli.output import shown_progress
from service.core.callers import READ_SUBJECT, Scope
from service.platform.context import Context
from service.platform.db.engine import Database
from service.privacy import erasure, retirement
from service.privacy.schemas import Erasure, ErasureRequest, RetirementRequest, SubjectQuery
from service.privacy.subject_access import subject_access


def erase(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="Application ids.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(help="Instead, everything older than this date or time, in UTC.")
    ] = None,
    reason: Annotated[
        str, typer.Option(help="Kept in the audit log for good, so name nobody.")
    ] = "No reason given",
    override_retention: OverrideRetention = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask on a terminal.")] = False,
) -> None:
    if bool(ids) == bool(before):
        raise typer.BadParameter("give either application ids or --before")
    choice = {"application_ids": ids or None, "before": before}
    flags = {"reason": reason, "override_retention": override_retention, "dry_run": dry_run}
    request = ErasureRequest.model_validate(choice | flags)
    database = connect_existing()
    run = partial(_run, as_key_holder(database, Scope.ERASE))
    if sys.stdin.isatty() and not (yes or dry_run):
        counted = run(request.model_copy(update={"dry_run": True}))
        if counted.applications or counted.decisions:
            typer.confirm("This cannot be undone. Erase them?", abort=True)
    done = run(request)
    _name_versions_to_retire(database, done)
    if done.unknown_ids:
        raise typer.Exit(1)


def _run(context: Context, request: ErasureRequest) -> Erasure:
    with shown_progress() as progress:
        done = erasure.erase(context, request, progress)
    typer.echo(f"{'Would erase' if done.dry_run else 'Erased'} {done.in_words()}.")
    warn(done.notices)
    return done


def _name_versions_to_retire(database: Database, done: Erasure) -> None:
    # With those of earlier erasures, since this may be the repeat of one that was cut off.
    with database.read() as connection:
        holding = {*done.versions_holding, *retirement.versions_to_retire(connection)}
    for held in sorted(holding):
        typer.echo(
            f"Version {held.version} of {held.model} holds a person to be forgotten. "
            f"Once it does not serve: cssvm models retire {held.model} {held.version}"
        )


def retire(name: NameArgument, version: VersionArgument, reason: Reason = None) -> None:
    request = RetirementRequest(reason=reason)
    context = as_key_holder(connect_existing(), Scope.ERASE)
    retirement.retire(context, name, version, request.reason)
    typer.echo(f"Version {version} of {name} is retired.")


def subject(application_id: str) -> None:
    query = SubjectQuery(application_id=application_id)
    database = connect_existing()
    as_key_holder(database, *READ_SUBJECT)
    with database.snapshot() as connection:
        held = subject_access(connection, query.application_id)
    utf8_output().write(held.model_dump_json(indent=2) + "\n")
