"""cssvm datasets and cssvm sample."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated

import polars as pl
import typer

from service.cli.common import (
    NameArgument,
    OverrideRetention,
    as_key_holder,
    connect,
    utf8_output,
    warn,
)
from service.core.callers import Scope
from service.core.csv_writer import csv_chunks
from service.core.errors import InvalidInput
from service.data import catalog, removal
from service.data.imports import delete_discarded_imports
from service.data.snapshots import find_snapshot, get_snapshot
from service.data.synthetic import (
    as_known_on,
    flattened,
    loan_book,
    with_bureau_codes,
    with_bureau_grades,
    with_end_dates,
)
from service.platform.db.paging import every
from service.portfolio.outcome_import import import_outcomes
from service.portfolio.schemas import FeedRequest


def list_datasets() -> None:
    with connect().read() as connection:
        for dataset in every(partial(catalog.list_datasets, connection)):
            outcomes = ", ".join(f"{count:,} {name}" for name, count in dataset.outcomes.items())
            dated = (
                f"\t{dataset.with_outcome_at:,} with an end date" if dataset.with_outcome_at else ""
            )
            erased = f"\t{dataset.erased:,} erased" if dataset.erased else ""
            typer.echo(f"{dataset.name}\t{dataset.rows:,} rows\t{outcomes}{dated}{erased}")


def delete(name: NameArgument, override_retention: OverrideRetention = False) -> None:
    database = connect()
    context = as_key_holder(database, Scope.TRAIN)
    with database.write() as connection:
        removal.delete_dataset(context, connection, name, override_retention)
    delete_discarded_imports(database)
    typer.echo(f"Deleted {name}.")


def withdraw(name: NameArgument, override_retention: OverrideRetention = False) -> None:
    database = connect()
    context = as_key_holder(database, Scope.TRAIN)
    with database.write() as connection:
        last = get_snapshot(connection, name)
        removal.withdraw_import(context, connection, name, last.import_id, override_retention)
        left = find_snapshot(connection, name)
    delete_discarded_imports(database)
    rest = f"{left.summary.rows:,} applications are left" if left else "it was the only one"
    typer.echo(f"Withdrew the last import of {name}; {rest}.")


def import_loans(
    name: NameArgument,
    model: Annotated[str, typer.Option(help="The model that granted the loans.")] = "default",
    ignore: Annotated[list[str] | None, typer.Option(help="A feature to leave out.")] = None,
    ended_only: Annotated[
        bool, typer.Option("--ended-only", help="Leave the open loans out.")
    ] = False,
) -> None:
    request = FeedRequest(model=model, ignore=ignore or [], ended_only=ended_only)
    stored = import_outcomes(as_key_holder(connect(), Scope.TRAIN), name, request)
    warn(stored.notices)
    typer.echo(f"Stored {stored.stored:,} loans in {name}, replacing {stored.replaced:,}.")


def sample(  # noqa: PLR0913
    rows: Annotated[int, typer.Option(min=1, max=1_000_000)] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other applicants.")] = 0,
    codes: Annotated[
        bool, typer.Option("--codes", help="Add months_since_arrears, with the codes -7 and -9.")
    ] = False,
    bureau_grade: Annotated[
        bool, typer.Option("--bureau-grade", help="Add bureau_grade, from poor to excellent.")
    ] = False,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DAY",
            help="Write the book as it stood on this day, with end dates and open loans. "
            "The loans start from 2020 to 2022, so try 2022-12-31.",
        ),
    ] = None,
    last_days: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=36_500,
            help="Start the loans within so many days before --as-of, or else before today.",
        ),
    ] = None,
    odds_factor: Annotated[
        float, typer.Option(min=0.01, max=100, help="Multiplies every loan's odds of default.")
    ] = 1,
) -> None:
    if last_days:
        as_of = as_of or datetime.now(UTC)
        period = as_of.date() - timedelta(last_days), as_of.date()
        loans = loan_book(rows, seed, odds_factor, period)
    else:
        loans = loan_book(rows, seed, odds_factor)
    if bureau_grade:
        loans = with_bureau_grades(loans, seed)
    if codes:
        loans = with_bureau_codes(loans, seed)
    if as_of:
        loans = as_known_on(with_end_dates(loans, seed), as_of.date())
    if not loans:
        raise InvalidInput("No loan had started by that day. They start from 2020 to 2022.")
    table = pl.DataFrame(map(flattened, loans), infer_schema_length=None)
    utf8_output().writelines(csv_chunks(table.columns, [table]))
