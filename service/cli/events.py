"""cssvm events, which looks after the events that wait for the webhook."""

from typing import Annotated

import typer

from service.cli.common import as_key_holder, connect_existing
from service.core.callers import Scope
from service.platform.webhooks import outbox
from service.platform.webhooks.messages import TYPES


def status() -> None:
    with connect_existing().read() as connection:
        backlog = outbox.read_backlog(connection)
    if backlog is None:
        typer.echo("No events are sent. Set CSSVM_WEBHOOK_URL to begin.")
        return
    typer.echo(f"Events waiting: {backlog.waiting:,}")
    if oldest := backlog.oldest:
        typer.echo(f"Oldest: event {oldest.id}, {TYPES[oldest.action]}, of {oldest.created_at}")
    typer.echo(f"Failed posts so far: {backlog.failures:,}")
    if backlog.problem:
        typer.echo(backlog.problem)
        raise typer.Exit(1)


def skip(event: Annotated[int, typer.Argument(help="Its number, as `status` shows it.")]) -> None:
    outbox.skip_event(as_key_holder(connect_existing(), *Scope), event)
    typer.echo(f"Event {event} will not be sent.", err=True)


def reset() -> None:
    dropped = outbox.reset_events(as_key_holder(connect_existing(), *Scope))
    typer.echo(f"Events dropped: {dropped:,}", err=True)
