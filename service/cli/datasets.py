"""cssvm datasets."""

from functools import partial

import typer

from service.access.keys import COMMAND_LINE
from service.cli.common import NameArgument, connect
from service.datasets import catalog
from service.datasets.imports import delete_discarded_imports
from service.db.paging import every

app = typer.Typer(help="List and delete data sets.", no_args_is_help=True)


@app.command("list")
def list_datasets() -> None:
    """Show each data set's rows by outcome."""
    with connect().read() as connection:
        for each in every(partial(catalog.list_datasets, connection)):
            outcomes = ", ".join(f"{count:,} {name}" for name, count in each.outcomes.items())
            typer.echo(f"{each.name}\t{each.rows:,} rows\t{outcomes}")


@app.command()
def delete(name: NameArgument) -> None:
    """Remove a data set on which no version was trained."""
    database = connect()
    with database.write() as connection:
        catalog.delete_dataset(connection, name, COMMAND_LINE.name)
    delete_discarded_imports(database)
    typer.echo(f"Deleted {name}.")
