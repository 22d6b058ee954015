"""The cssvm command line. It works on the database directly."""

import gc
import io
import sys
from importlib import import_module, metadata
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from sqlalchemy.exc import DatabaseError
from typer.core import TyperGroup

from service.core.errors import ServiceError, invalid, validation_faults
from service.platform.db.engine import OUTAGE_ERRORS

# Each command's module and attribute, in the order of the help.
# A module is loaded only for its own commands, so that a small command starts quickly.
COMMANDS = {
    "serve": "serve.serve",
    "worker": "worker.worker",
    "migrate": "database.migrate",
    "backup": "database.backup",
    "vacuum": "database.vacuum",
    "import": "files.import_file",
    "train": "train.train",
    "predict": "files.predict",
    "letter": "referrals.letter",
    "jobs": "worker.list_jobs",
    "erase": "privacy.erase",
    "sample": "datasets.sample",
    "demo": "demo.demo",
    "export": "export.app",
    "datasets": "datasets.app",
    "models": "models.app",
    "referrals": "referrals.app",
    "keys": "keys.app",
    "audit": "database.audit_app",
}


class _LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        found = _load(COMMANDS[cmd_name])
        group = typer.Typer()
        if isinstance(found, typer.Typer):
            group.add_typer(found, name=cmd_name)
        else:
            group.command(cmd_name)(found)
        return typer.main.get_group(group).commands[cmd_name]


def _load(path: str) -> Any:
    """Import a command, and tune the garbage collector for running it."""
    module_name, attribute = path.split(".")
    gc.disable()  # collecting during the imports finds nothing, and adds a fifth to their time
    module = import_module(f"service.cli.{module_name}")
    gc.freeze()
    gc.enable()
    gc.set_threshold(100_000)  # reading a file makes many lists, and no cycles
    return getattr(module, attribute)


app = typer.Typer(
    cls=_LazyCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cssvm {metadata.version('cssvm')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show it and exit.")
    ] = False,
) -> None:
    """Credit decisions from support vector machines that weigh every applicant by money."""


def run() -> None:
    """Run the command, turning the errors that users can mend into plain messages."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on standard error: a letter that the locale lacks is shown by its code.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="cssvm")
    except ValidationError as error:
        sys.exit(_message(invalid(validation_faults(error.errors()))))
    except ServiceError as error:
        sys.exit(_message(error))
    except (*OUTAGE_ERRORS, DatabaseError) as error:
        cause = getattr(error, "orig", error)
        sys.exit(f"Error: The database cannot be used; check CSSVM_DATABASE_URL.\n{cause}")
    except OSError as error:
        sys.exit(f"Error: {error}")


def _message(error: ServiceError) -> str:
    from service.cli.wording import WORDING  # only here, since it loads the requests' schemas

    return "Error: " + "\n  ".join(error.lines(WORDING))
