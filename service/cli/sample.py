"""cssvm sample."""

from typing import Annotated

import polars as pl
import typer

from service.cli.common import utf8_output
from service.core.csv_writer import csv_chunks
from service.data.synthetic import flattened, loan_book, with_bureau_codes


def sample(
    rows: Annotated[int, typer.Option(min=1, max=1_000_000)] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other applicants.")] = 0,
    codes: Annotated[
        bool, typer.Option("--codes", help="Add months_since_arrears, with the codes -7 and -9.")
    ] = False,
) -> None:
    """Write a file of synthetic loans, to try the other commands on."""
    loans = with_bureau_codes(loan_book(rows, seed), seed) if codes else loan_book(rows, seed)
    table = pl.DataFrame(map(flattened, loans), infer_schema_length=None)
    utf8_output().writelines(csv_chunks(table.columns, [table]))
