"""The cssvm command line. It works on the database directly, with every scope."""

import sys
from typing import Annotated

import typer
from pydantic import ValidationError
from sqlalchemy.exc import DatabaseError

from cssvm import __version__
from service.cli import audit, data, datasets, demo, keys, models, running, training
from service.database import OUTAGES
from service.errors import ServiceError, invalid, validation_faults

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(running.serve)
app.command()(running.worker)
app.command()(running.migrate)
app.command()(running.backup)
app.command("import")(data.import_file)
app.command()(training.train)
app.command()(data.predict)
app.add_typer(datasets.app, name="datasets")
app.add_typer(models.app, name="models")
app.add_typer(keys.app, name="keys")
app.add_typer(audit.app, name="audit")
app.command()(demo.demo)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cssvm {__version__}")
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
    try:
        app(prog_name="cssvm")
    except ValidationError as error:
        sys.exit(_message(invalid(validation_faults(error.errors()))))
    except ServiceError as error:
        sys.exit(_message(error))
    except (*OUTAGES, DatabaseError) as error:
        cause = getattr(error, "orig", error)
        sys.exit(f"Error: The database cannot be used; check CSSVM_DATABASE_URL.\n{cause}")
    except OSError as error:
        sys.exit(f"Error: {error}")


def _message(error: ServiceError) -> str:
    return "\n  ".join([f"Error: {error.detail}", *map(str, error.faults[1:])])
