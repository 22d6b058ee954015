"""cssvm models alerts, and cssvm models withdraw-outcome."""

import typer

from service.cli.common import NameArgument, as_key_holder, connect
from service.cli.fairness import show_fairness
from service.core.callers import Scope
from service.models.registry import Registry
from service.portfolio import outcomes
from service.portfolio.monitoring.figures import current_figures
from service.portfolio.schemas import Withdrawal


def alerts(name: NameArgument) -> None:
    """Show a model's alerts of the last 30 days, and its rates by protected group."""
    database = connect()
    figures = current_figures(database, Registry(database), name)
    lines = [f"{each.kind}\t{each.text}" for each in figures.alerts]
    typer.echo("\n".join(lines) or f"{name} has no alerts.")
    for each in figures.fairness:
        show_fairness(each.model_dump())


def withdraw_outcome(name: NameArgument, application_id: str) -> None:
    """Take back an outcome that was reported by mistake."""
    loan = Withdrawal(model=name, application_id=application_id)
    context = as_key_holder(connect(), Scope.TRAIN)
    with context.database.write() as connection:
        outcomes.withdraw_outcome(context, connection, loan.model, loan.application_id)
    typer.echo("The outcome was withdrawn, and the loan is open again.")
