"""cssvm models revise."""

from typing import Annotated

import typer

from cssvm.tuned import Rule
from service.cli import policy_options as shared
from service.cli.common import NameArgument, VersionArgument, as_key_holder, connect
from service.cli.figures import show_version
from service.cli.jobs import wait_for_version
from service.core.callers import Scope
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_revision


def revise(
    context: typer.Context,
    name: NameArgument,
    version: VersionArgument,
    request: shared.RequestFile = None,
    label: shared.Labels = None,
    reason_code: shared.ReasonCodes = None,
    gain: shared.Gain = None,
    loss: shared.Loss = None,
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
    dataset: Annotated[str | None, typer.Option(help="Later loans, for a guarantee.")] = None,
    activate: Annotated[bool | None, typer.Option(help="Make the revision live.")] = None,
) -> None:
    """Make a version with the same fitted model. Any policy flag replaces the whole policy."""
    fields = shared.request_fields(context, {"dataset": dataset, "activate": activate})
    checked = RevisionRequest.model_validate(fields)
    asking = as_key_holder(connect(), Scope.TRAIN)
    job = submit_revision(asking, name, version, checked)
    show_version(asking.database, wait_for_version(asking, job))
