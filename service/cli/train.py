"""cssvm train."""

import time
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from cssvm.tuned import LANDMARKS, Rule, Scaling, SolverName, Weighting
from service.access.keys import COMMAND_LINE
from service.cli.common import ModelName, connect
from service.cli.figures import show_version
from service.cli.worker import background_worker
from service.db.engine import Database
from service.domain.errors import ServiceError
from service.domain.json_parsing import json_object
from service.jobs import queue
from service.jobs.schemas import Job
from service.jobs.worker import POLL_SECONDS
from service.models.schemas import Version
from service.models.versions import get_version
from service.training.schemas import AnyKernel, TrainingRequest, special_values_from
from service.training.submission import submit


def _policy(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Limits (shares from 0 to 1) and referral")


def train(
    context: typer.Context,
    dataset: Annotated[str | None, typer.Option(help="The data set's name.")] = None,
    model: ModelName = "default",
    request: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(help="A JSON file as for POST /train. Other flags override its fields."),
    ] = None,
    like: Annotated[
        int | None, typer.Option(help="A version whose options fill in the rest.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(help="A feature to hide; repeatable.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="FEATURE=WORDS, for the reasons; repeatable.")
    ] = None,
    group: Annotated[
        list[str] | None, typer.Option(help="A feature to report rates by; repeatable.")
    ] = None,
    gain: Annotated[str | None, typer.Option(help="A formula for missing gains.")] = None,
    loss: Annotated[str | None, typer.Option(help="A formula for missing losses.")] = None,
    monotone: Annotated[
        list[str] | None,
        typer.Option(help="FEATURE=increasing, decreasing or free, for the risk; repeatable."),
    ] = None,
    special: Annotated[
        list[str] | None, typer.Option(help="FEATURE:CODE=MEANING, or * for all; repeatable.")
    ] = None,
    reason_code: Annotated[list[str] | None, typer.Option(help="FEATURE=CODE; repeatable.")] = None,
    weight_feature: Annotated[
        str | None, typer.Option(help="A feature with the applicants that a row stands for.")
    ] = None,
    kernel: Annotated[
        AnyKernel | None, typer.Option(help="scorecard is a table of points.")
    ] = None,
    pairs: Annotated[int | None, typer.Option(help="A scorecard's most pair terms.")] = None,
    norm: int | None = None,
    penalty: Annotated[float | None, typer.Option("--C")] = None,
    gamma: float | None = None,
    scaling: Annotated[Scaling | None, typer.Option(help="How features are scaled.")] = None,
    costs: Annotated[Weighting | None, typer.Option(help="How costs become weights.")] = None,
    tilt: Annotated[float | None, typer.Option(help="A factor on bad applicants' weights.")] = None,
    solver: Annotated[SolverName, typer.Option(help="Exact, low rank, or by size.")] = "auto",
    landmarks: Annotated[int, typer.Option(help="For low_rank: 10 to 4,000.")] = LANDMARKS,
    rule: Rule = "expected_cost",
    bad_approved: Annotated[
        float | None, _policy("Largest share of bad applicants to approve.")
    ] = None,
    good_declined: Annotated[
        float | None, _policy("Largest share of good applicants to decline.")
    ] = None,
    error_among_decided: Annotated[
        float | None, _policy("Largest share of wrong decisions.")
    ] = None,
    confidence: Annotated[float | None, _policy("Guarantee the limits, as in 0.95.")] = None,
    referral_fee: Annotated[float | None, _policy("What one review costs.")] = None,
    referral_accuracy: Annotated[float | None, _policy("How often reviews are right.")] = None,
    seed: int = 0,
    refit: Annotated[
        bool | None, typer.Option(help="Fit on all rows after measuring, unless guaranteed.")
    ] = None,
    activate: Annotated[bool | None, typer.Option(help="By default, only a first version.")] = None,
) -> None:
    """Train a new version and show its figures. SVM parameters left out are tuned."""
    if bool(gain) != bool(loss):
        raise typer.BadParameter("give both --gain and --loss, or neither")

    def if_given(name: str) -> Any:
        source = context.get_parameter_source(name)
        return context.params[name] if source and source.name == "COMMANDLINE" else None

    codes = _pairs(reason_code, "--reason-code", "CODE")
    flags = {
        "dataset": dataset,
        "model": if_given("model"),
        "like": like,
        "exclude": exclude,
        "groups": group,
        "labels": _pairs(label, "--label", "WORDS"),
        "monotone": _pairs(monotone, "--monotone", "DIRECTION"),
        "special_values": special_values_from(special or []),
        "reason_codes": {name: {"code": code} for name, code in codes.items()},
        "weight_feature": weight_feature,
        "cost_formula": {"gain": gain, "loss": loss},
        "svm": {
            "kernel": kernel,
            "pairs": pairs,
            "norm": norm,
            "C": penalty,
            "gamma": gamma,
            "scaling": scaling,
            "costs": costs,
            "tilt": tilt,
            "solver": if_given("solver"),
            "landmarks": if_given("landmarks"),
        },
        "policy": {
            "rule": if_given("rule"),
            "limits": {
                "bad_approved": bad_approved,
                "good_declined": good_declined,
                "error_among_decided": error_among_decided,
                "confidence": confidence,
            },
            "referral": {"fee": referral_fee, "accuracy": referral_accuracy},
        },
        "seed": if_given("seed"),
        "refit": refit,
        "activate": activate,
    }
    fields = _merged(json_object(request.read()) if request else {}, _given(flags))
    if not fields.keys() & {"dataset", "applications", "like"}:
        raise typer.BadParameter("give --dataset, --like or --request")
    checked, database = TrainingRequest.model_validate(fields), connect()
    show_version(database, train_and_wait(database, checked))


def train_and_wait(database: Database, request: TrainingRequest) -> Version:
    """Run the job in this process, unless a worker takes it first. Ctrl-C cancels it."""
    job = submit(database, request, COMMAND_LINE)
    with background_worker(database, only=job.job_id):
        try:
            job = _follow(database, job)
        except (KeyboardInterrupt, SystemExit):
            with database.write() as connection:
                queue.cancel(connection, job.job_id, COMMAND_LINE.name)
            typer.echo("The job was cancelled.", err=True)
            raise
    if job.version is None:
        raise ServiceError(job.error or "The job was cancelled.")
    with database.read() as connection:
        return get_version(connection, job.model, job.version)


def _pairs(texts: list[str] | None, flag: str, value: str) -> dict[str, str]:
    if not all("=" in each for each in texts or []):
        raise typer.BadParameter(f"write each {flag} as FEATURE={value}")
    return dict(each.split("=", 1) for each in texts or [])


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    """Without those that were left out, so that a file or `like` can fill them in."""
    pruned = {
        name: _given(each) if isinstance(each, dict) else each for name, each in flags.items()
    }
    return {name: each for name, each in pruned.items() if each not in (None, {}, [])}


def _merged(fields: Any, flags: Any) -> Any:
    if not (isinstance(fields, dict) and isinstance(flags, dict)):
        return flags
    return fields | {name: _merged(fields.get(name), each) for name, each in flags.items()}


def _follow(database: Database, job: Job) -> Job:
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("Training", total=1)
        while job.status in queue.UNFINISHED:
            time.sleep(POLL_SECONDS)
            with database.read() as connection:
                job = queue.get_job(connection, job.job_id)
            bar.update(task, completed=job.progress)
    return job
