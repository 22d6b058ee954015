"""cssvm datasets."""

from functools import partial

import typer

from service.cli.common import NameArgument, OverrideRetention, as_key_holder, connect
from service.core.callers import Scope
from service.data import catalog, removal
from service.data.imports import delete_discarded_imports
from service.data.snapshots import find_snapshot, get_snapshot
from service.platform.db.paging import every

app = typer.Typer(help="List and delete data sets, and withdraw an import.", no_args_is_help=True)


@app.command("list")
def list_datasets() -> None:
    """Show each data set's rows by outcome."""
    with connect().read() as connection:
        for each in every(partial(catalog.list_datasets, connection)):
            outcomes = ", ".join(f"{count:,} {name}" for name, count in each.outcomes.items())
            erased = f"\t{each.erased:,} erased" if each.erased else ""
            typer.echo(f"{each.name}\t{each.rows:,} rows\t{outcomes}{erased}")


@app.command()
def delete(name: NameArgument, override_retention: OverrideRetention = False) -> None:
    """Remove a data set on which no version was trained."""
    database = connect()
    context = as_key_holder(database, Scope.TRAIN)
    with database.write() as connection:
        removal.delete_dataset(context, connection, name, override_retention)
    delete_discarded_imports(database)
    typer.echo(f"Deleted {name}.")


@app.command()
def withdraw(name: NameArgument, override_retention: OverrideRetention = False) -> None:
    """Undo a data set's last import, if no version was trained on it."""
    database = connect()
    context = as_key_holder(database, Scope.TRAIN)
    with database.write() as connection:
        last = get_snapshot(connection, name)
        removal.withdraw_import(context, connection, name, last.import_id, override_retention)
        left = find_snapshot(connection, name)
    delete_discarded_imports(database)
    rest = f"{left.summary.rows:,} applications are left" if left else "it was the only one"
    typer.echo(f"Withdrew the last import of {name}; {rest}.")
