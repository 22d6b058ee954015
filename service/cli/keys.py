"""cssvm keys."""

from typing import Annotated

import typer

from service.access import keys
from service.cli.common import NameArgument, connect
from service.settings import Settings

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    name: NameArgument, scope: Annotated[list[keys.Scope], typer.Option(help="Repeat for several.")]
) -> None:
    """Print a new key. Only its hash is stored, and from now on the service needs a key."""
    with connect().write() as connection:
        key = keys.create_key(connection, name, scope)
    typer.echo(key)


@app.command("list")
def list_keys() -> None:
    """Show each key's name, scopes and state."""
    with connect().read() as connection:
        for key in keys.list_keys(connection):
            state = f"revoked {key.revoked_at:%Y-%m-%d}" if key.revoked_at else "active"
            typer.echo(
                f"{key.name}\t{','.join(key.scopes)}\tcreated {key.created_at:%Y-%m-%d}\t{state}"
            )


@app.command()
def revoke(name: NameArgument) -> None:
    """Stop a key from working, within a second."""
    with connect().write() as connection:
        keys.revoke_key(connection, name)
    typer.echo(f"Revoked {name}.")


@app.command()
def bootstrap() -> None:
    """If no key was ever made, make one with every scope: CSSVM_BOOTSTRAP_KEY, or a printed one."""
    chosen = Settings().bootstrap_key
    with connect().write() as connection:
        if keys.any_key_exists(connection):
            return
        key = keys.create_key(
            connection, "bootstrap", list(keys.Scope), chosen.get_secret_value() if chosen else None
        )
    if not chosen:
        typer.echo(key)
