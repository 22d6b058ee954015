"""cssvm train."""

from typing import Annotated

import typer

from cssvm.tuned import LANDMARKS, Rule, Scaling, SolverName, Weighting
from service.cli import policy_options as shared
from service.cli.common import ModelName, as_key_holder, connect
from service.cli.figures import show_version
from service.cli.jobs import wait_for_version
from service.cli.policy_options import if_given, pairs_of, request_fields
from service.core.callers import Scope
from service.models.schemas import Version
from service.platform.db.engine import Database
from service.training.schemas import AnyKernel, TrainingRequest, special_values_from
from service.training.submission import submit_training


def train(
    context: typer.Context,
    dataset: Annotated[str | None, typer.Option(help="The data set's name.")] = None,
    model: ModelName = "default",
    request: shared.RequestFile = None,
    like: Annotated[
        int | None, typer.Option(help="A version whose options fill in the rest.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(help="A feature to hide; repeatable.")
    ] = None,
    protected: Annotated[
        list[str] | None, typer.Option(help="A feature to hide and test fairness by; repeatable.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(help="A feature to use though it looks protected or is reversed; repeatable."),
    ] = None,
    label: shared.Labels = None,
    group: Annotated[
        list[str] | None, typer.Option(help="A feature to report rates by; repeatable.")
    ] = None,
    gain: shared.Gain = None,
    loss: shared.Loss = None,
    monotone: Annotated[
        list[str] | None,
        typer.Option(help="FEATURE=increasing, decreasing or free, for the risk; repeatable."),
    ] = None,
    special: Annotated[
        list[str] | None, typer.Option(help="FEATURE:CODE=MEANING, or * for all; repeatable.")
    ] = None,
    reason_code: shared.ReasonCodes = None,
    weight_feature: Annotated[
        str | None, typer.Option(help="A feature with the applicants that a row stands for.")
    ] = None,
    kernel: Annotated[
        AnyKernel | None,
        typer.Option(help="The default is ensemble. scorecard is a table of points."),
    ] = None,
    pairs: Annotated[int | None, typer.Option(help="A scorecard's most pair terms.")] = None,
    share: Annotated[
        list[str] | None, typer.Option(help="PART=WEIGHT, for an ensemble; repeatable.")
    ] = None,
    norm: int | None = None,
    penalty: Annotated[float | None, typer.Option("--C")] = None,
    gamma: float | None = None,
    scaling: Annotated[Scaling | None, typer.Option(help="How features are scaled.")] = None,
    costs: Annotated[Weighting | None, typer.Option(help="How costs become weights.")] = None,
    tilt: Annotated[float | None, typer.Option(help="A factor on bad applicants' weights.")] = None,
    solver: Annotated[SolverName, typer.Option(help="Exact, low rank, or by size.")] = "auto",
    landmarks: Annotated[int, typer.Option(help="For low_rank: 10 to 4,000.")] = LANDMARKS,
    rule: Rule = "expected_cost",
    bad_approved: shared.BadApproved = None,
    good_declined: shared.GoodDeclined = None,
    error_among_decided: shared.ErrorAmongDecided = None,
    confidence: shared.Confidence = None,
    referral_fee: shared.ReferralFee = None,
    referral_accuracy: shared.ReferralAccuracy = None,
    decline: shared.Decline = None,
    refer: shared.Refer = None,
    if_unknown: shared.IfUnknown = None,
    out_of_range: shared.OutOfRange = None,
    adjust_gain: shared.AdjustGain = None,
    adjust_loss: shared.AdjustLoss = None,
    seed: int = 0,
    refit: Annotated[
        bool | None, typer.Option(help="Fit on all rows after measuring, unless guaranteed.")
    ] = None,
    activate: Annotated[bool | None, typer.Option(help="By default, only a first version.")] = None,
) -> None:
    """Train a new version and show its figures. By default it is an ensemble of SVMs."""
    flags = {
        "dataset": dataset,
        "model": if_given(context, "model"),
        "like": like,
        "exclude": exclude,
        "groups": group,
        "protected": protected,
        "allow": allow,
        "monotone": pairs_of(monotone, "--monotone", "FEATURE=DIRECTION"),
        "special_values": special_values_from(special or []),
        "weight_feature": weight_feature,
        "svm": {
            "kernel": kernel,
            "pairs": pairs,
            "shares": _shares(share or []),
            "norm": norm,
            "C": penalty,
            "gamma": gamma,
            "scaling": scaling,
            "costs": costs,
            "tilt": tilt,
            "solver": if_given(context, "solver"),
            "landmarks": if_given(context, "landmarks"),
        },
        "seed": if_given(context, "seed"),
        "refit": refit,
        "activate": activate,
    }
    fields = request_fields(context, flags)
    if not fields.keys() & {"dataset", "applications", "like"}:
        raise typer.BadParameter("give --dataset, --like or --request")
    checked = TrainingRequest.model_validate(fields)
    database = connect()
    show_version(database, train_and_wait(database, checked))


def _shares(texts: list[str]) -> dict[str, float]:
    try:
        return {part: float(weight) for part, weight in (each.split("=") for each in texts)}
    except ValueError:
        raise typer.BadParameter("write each --share as PART=WEIGHT, such as smooth=0.4") from None


def train_and_wait(database: Database, request: TrainingRequest) -> Version:
    context = as_key_holder(database, Scope.TRAIN)
    return wait_for_version(context, submit_training(context, request))
