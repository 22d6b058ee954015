"""cssvm export."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.common import DatasetName, as_key_holder, connect, utf8_output
from service.core.callers import READ_DATA, READ_DECISIONS
from service.core.csv_writer import EXCEL
from service.data.export import applications_csv
from service.decisions.export import decisions_csv, decisions_xlsx
from service.decisions.schemas import DecisionQuery

Excel = Annotated[bool, typer.Option("--excel", help=EXCEL)]


def applications(dataset: DatasetName, excel: Excel = False) -> None:
    database = connect()
    as_key_holder(database, *READ_DATA)
    utf8_output().writelines(applications_csv(database, dataset, excel))


def decisions(  # noqa: PLR0913 - its parameters are the command's flags
    model: Annotated[str | None, typer.Option(help="Only this model's.")] = None,
    version: Annotated[int | None, typer.Option(help="Only this version's.")] = None,
    since: Annotated[str | None, typer.Option(help="From this date or time on, in UTC.")] = None,
    before: Annotated[str | None, typer.Option(help="Before this date or time.")] = None,
    search: Annotated[str | None, typer.Option(help="Part of an id, in any case.")] = None,
    excel: Excel = False,
    workbook: Annotated[Path | None, typer.Option(help="Write this .xlsx file instead.")] = None,
) -> None:
    filters = {"model": model, "version": version, "since": since, "before": before}
    query = DecisionQuery.model_validate(filters | {"search": search})
    database = connect()
    context = as_key_holder(database, *READ_DECISIONS)
    if workbook:
        workbook.write_bytes(decisions_xlsx(context, query))
    else:
        utf8_output().writelines(decisions_csv(database, query, excel))
