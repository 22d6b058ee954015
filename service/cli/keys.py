"""cssvm keys."""

from contextlib import closing
from typing import Annotated

import typer

from service.cli.common import (
    NameArgument,
    address_of,
    connect,
    connect_existing,
    connect_without_migrating,
    is_new,
)
from service.core.callers import Scope, checked_person
from service.identity import keys
from service.settings import Settings

NEW_DATABASE = (
    "That database is new. A service that uses another one will not know this key: run the "
    "command in the service's folder, or with its CSSVM_DATABASE_URL."
)


def _valid_owner(owner: str | None) -> str | None:
    try:
        return None if owner is None else checked_person(owner)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def create(
    name: NameArgument,
    scope: Annotated[list[Scope], typer.Option(help="Repeat for several.")],
    owner: Annotated[
        str | None,
        typer.Option(
            metavar="PERSON",
            help="Whose key it is, as the identity provider names them. By default, its name.",
            callback=_valid_owner,
        ),
    ] = None,
) -> None:
    whereabouts = _whereabouts(name)
    with connect().write() as connection:
        key = keys.create_key(connection, name, scope, owner=owner)
    typer.echo(whereabouts, err=True)
    typer.echo(key)


def list_keys() -> None:
    with connect_existing().read() as connection:
        for key in keys.list_keys(connection):
            state = f"revoked {key.revoked_at:%Y-%m-%d}" if key.revoked_at else "active"
            created = f"created {key.created_at:%Y-%m-%d}"
            cells = [key.name, ",".join(key.scopes), created, state]
            if key.owner:
                cells.append(f"owner {key.owner}")
            typer.echo("\t".join(cells))


def revoke(name: NameArgument) -> None:
    with connect_existing().write() as connection:
        keys.revoke_key(connection, name)
    typer.echo(f"Revoked {name}.")


def bootstrap() -> None:
    chosen = Settings().bootstrap_key
    whereabouts = _whereabouts("bootstrap")
    with connect().write() as connection:
        if keys.any_key_exists(connection):
            return
        key = keys.create_key(
            connection, "bootstrap", list(Scope), chosen.get_secret_value() if chosen else None
        )
    typer.echo(whereabouts, err=True)
    if not chosen:
        typer.echo(key)


def _whereabouts(name: str) -> str:
    """What to say once the key is stored. Call it before connecting, which sets a database up."""
    with closing(connect_without_migrating()) as database:
        stored = f"Stored the key {name!r} in the database at {address_of(database)}."
        return f"{stored}\n{NEW_DATABASE}" if is_new(database) else stored
