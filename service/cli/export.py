"""cssvm export."""

from typing import Annotated

import typer

from service.cli.common import DatasetName, connect, utf8_output
from service.datasets.export import applications_csv
from service.decisions.export import decisions_csv
from service.decisions.schemas import DecisionQuery
from service.domain.csv_writer import EXCEL

app = typer.Typer(help="Write applications or decisions as CSV.", no_args_is_help=True)

Excel = Annotated[bool, typer.Option("--excel", help=EXCEL)]


@app.command()
def applications(dataset: DatasetName, excel: Excel = False) -> None:
    """Write a data set as a file that can be imported again."""
    utf8_output().writelines(applications_csv(connect(), dataset, excel))


@app.command()
def decisions(
    model: Annotated[str | None, typer.Option(help="Only this model's.")] = None,
    version: Annotated[int | None, typer.Option(help="Only this version's.")] = None,
    since: Annotated[str | None, typer.Option(help="From this date or time on, in UTC.")] = None,
    before: Annotated[str | None, typer.Option(help="Before this date or time.")] = None,
    excel: Excel = False,
) -> None:
    """Write stored decisions, with their latest review and outcome."""
    filters = {"model": model, "version": version, "since": since, "before": before}
    utf8_output().writelines(decisions_csv(connect(), DecisionQuery.model_validate(filters), excel))
