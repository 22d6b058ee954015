"""cssvm train."""

import time
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from cssvm.tuned import LANDMARKS, Kernel, Rule, Scaling, SolverName, Weighting
from service.access.keys import COMMAND_LINE
from service.cli.common import DatasetName, ModelName, connect, figure, warn
from service.database import Database
from service.errors import ServiceError
from service.models.schemas import Version
from service.models.versions import find_model, get_version
from service.training import jobs
from service.training.comparison import shown_money
from service.training.schemas import Job, TrainingRequest
from service.training.submission import submit
from service.training.worker import POLL_SECONDS, working

FIGURES = ("savings", "auc", "brier", "approval_rate", "bad_rate", "mean_probability_bad")


def train(
    dataset: DatasetName,
    model: ModelName = "default",
    exclude: Annotated[
        list[str] | None, typer.Option(help="A feature to hide; repeatable.")
    ] = None,
    gain: Annotated[str | None, typer.Option(help="A formula for missing gains.")] = None,
    loss: Annotated[str | None, typer.Option(help="A formula for missing losses.")] = None,
    kernel: Kernel | None = None,
    norm: int | None = None,
    penalty: Annotated[float | None, typer.Option("--C")] = None,
    gamma: float | None = None,
    scaling: Annotated[Scaling | None, typer.Option(help="Of the features.")] = None,
    costs: Annotated[Weighting | None, typer.Option(help="How costs become weights.")] = None,
    solver: Annotated[SolverName, typer.Option(help="Exact, low rank, or by size.")] = "auto",
    landmarks: Annotated[int, typer.Option(help="Of low_rank, from 10 to 4,000.")] = LANDMARKS,
    rule: Rule = "expected_cost",
    seed: int = 0,
    refit: Annotated[bool, typer.Option(help="Fit on all rows after measuring.")] = True,
    activate: Annotated[bool | None, typer.Option(help="By default, only a first version.")] = None,
) -> None:
    """Train a new version and show its figures. SVM parameters left out are tuned."""
    if bool(gain) != bool(loss):
        raise typer.BadParameter("give both --gain and --loss, or neither")
    request = TrainingRequest.model_validate(
        {
            "dataset": dataset,
            "model": model,
            "exclude": exclude or [],
            "cost_formula": {"gain": gain, "loss": loss} if gain else None,
            "svm": {
                "kernel": kernel,
                "norm": norm,
                "C": penalty,
                "gamma": gamma,
                "scaling": scaling,
                "costs": costs,
                "solver": solver,
                "landmarks": landmarks,
            },
            "policy": {"rule": rule},
            "seed": seed,
            "refit": refit,
            "activate": activate,
        }
    )
    database = connect()
    show_version(database, train_here(database, request))


def train_here(database: Database, request: TrainingRequest) -> Version:
    """Run the job in this process, unless a worker takes it first. Ctrl-C cancels it."""
    job = submit(database, request, COMMAND_LINE)
    with working(database, only=job.job_id):
        try:
            job = _follow(database, job)
        except (KeyboardInterrupt, SystemExit):
            with database.write() as connection:
                jobs.cancel(connection, job.job_id)
            typer.echo("The job was cancelled.", err=True)
            raise
    if job.version is None:
        raise ServiceError(job.error or "The job was cancelled.")
    with database.read() as connection:
        return get_version(connection, job.model, job.version)


def show_version(database: Database, version: Version) -> None:
    with database.read() as connection:
        live = find_model(connection, version.model).active_version == version.version
    metrics = version.metrics
    chosen = ", ".join(f"{name} {value}" for name, value in version.parameters["chosen"].items())
    state = "live" if live else "not live"
    typer.echo(f"Version {version.version} of {version.model} is {state}: {chosen}.")
    if version.convergence["solver"] == "low_rank":
        typer.echo("The fit is a low-rank approximation; --solver smo gives the exact one.")
    typer.echo(
        f"On {metrics['rows']:,} {metrics['split']} applications that the measured fit never saw:"
    )
    for name in FIGURES:
        typer.echo(f"  {name:<22}{figure(metrics[name])}")
    if "baselines" in metrics:  # an older worker may have taken the job
        _show_money(metrics)
    warn(version.warnings)
    if not live:
        typer.echo(f"To make it live: cssvm models activate {version.model} {version.version}")


def _show_money(metrics: dict[str, Any]) -> None:
    promised = metrics["reliability"]["all"]
    amounts = {
        "cost of mistakes": metrics["cost"],
        "expected net gain": -promised["expected_cost"],
        "net gain": -promised["realised_cost"],
        "realised profit": metrics["realised_profit"],
    }
    for name, amount in amounts.items():
        if amount is not None:
            typer.echo(f"  {name:<22}{shown_money(amount + 0.0)}")
    for baseline in metrics["baselines"].values():
        typer.echo(baseline["verdict"])


def _follow(database: Database, job: Job) -> Job:
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("Training", total=1)
        while job.status in jobs.UNFINISHED:
            time.sleep(POLL_SECONDS)
            with database.read() as connection:
                job = jobs.get_job(connection, job.job_id)
            bar.update(task, completed=job.progress)
    return job
