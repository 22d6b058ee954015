"""The flags that `train` and `models revise` share, and how they become a request's fields."""

from typing import Annotated, Any

import typer

from service.cli.common import warn
from service.core import policy
from service.core.json_parsing import json_object
from service.core.notices import notice
from service.core.policy import LIMIT_NAMES, rules_from


def _policy(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Policy (shares are from 0 to 1)")


RequestFile = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(help="A JSON file as for the API. Other flags override its fields."),
]
Labels = Annotated[
    list[str] | None, typer.Option(help="FEATURE=WORDS, for the reasons; repeatable.")
]
ReasonCodes = Annotated[list[str] | None, typer.Option(help="FEATURE=CODE; repeatable.")]
Gain = Annotated[str | None, typer.Option(help="A formula for missing gains.")]
Loss = Annotated[str | None, typer.Option(help="A formula for missing losses.")]
BadApproved = Annotated[float | None, _policy("Largest share of bad applicants to approve.")]
GoodDeclined = Annotated[float | None, _policy("Largest share of good applicants to decline.")]
ErrorAmongDecided = Annotated[float | None, _policy("Largest share of wrong decisions.")]
Confidence = Annotated[float | None, _policy("Guarantee the limits, as in 0.95.")]
ReferralFee = Annotated[float | None, _policy("What one review costs.")]
ReferralAccuracy = Annotated[float | None, _policy("How often reviews are right.")]
Decline = Annotated[list[str] | None, _policy("A rule, 'NAME: CONDITION | REASON'; repeatable.")]
Refer = Annotated[list[str] | None, _policy("Likewise, a rule that refers.")]
IfUnknown = Annotated[
    list[str] | None,
    _policy("RULE=pass or RULE=fire, if its input is missing. By default it refers."),
]
OutOfRange = Annotated[
    policy.OutOfRange | None,
    _policy("For an application far unlike the training's. Default: refer."),
]
AdjustGain = Annotated[str | None, _policy("A formula for the gain, such as '0.8 * gain'.")]
AdjustLoss = Annotated[str | None, _policy("A formula for the loss.")]


def request_fields(context: typer.Context, own: dict[str, Any]) -> dict[str, Any]:
    """The request's file, overridden by the shared flags and by the command's `own` fields."""
    flags = context.params
    if bool(flags["gain"]) != bool(flags["loss"]):
        raise typer.BadParameter("give both --gain and --loss, or neither")
    if flags["referral_fee"] is not None and flags["referral_accuracy"] is None:
        warn([notice("none_referred.no_accuracy")])
    codes = pairs_of(flags["reason_code"], "--reason-code", "FEATURE=CODE")
    shared = {
        "labels": pairs_of(flags["label"], "--label", "FEATURE=WORDS"),
        "reason_codes": {name: {"code": code} for name, code in codes.items()},
        "cost_formula": {"gain": flags["gain"], "loss": flags["loss"]},
        "policy": {
            "rule": if_given(context, "rule"),
            "limits": {name: flags[name] for name in (*LIMIT_NAMES, "confidence")},
            "referral": {"fee": flags["referral_fee"], "accuracy": flags["referral_accuracy"]},
            "rules": _rules(flags),
            "out_of_range": flags["out_of_range"],
            "adjust": {"gain": flags["adjust_gain"], "loss": flags["adjust_loss"]},
        },
    }
    in_file = json_object(flags["request"].read()) if flags["request"] else {}
    return _merged(in_file, _given(shared | own))


def _rules(flags: dict[str, Any]) -> list[dict[str, Any]]:
    rules = rules_from(flags["decline"] or [], flags["refer"] or [])
    by_name = {rule["name"]: rule for rule in rules}
    for name, response in pairs_of(flags["if_unknown"], "--if-unknown", "RULE=pass").items():
        if name not in by_name:
            raise typer.BadParameter(
                f"--if-unknown names {name!r}, which is no --decline or --refer"
            )
        by_name[name]["if_unknown"] = response
    return rules


def if_given(context: typer.Context, name: str) -> Any:
    source = context.get_parameter_source(name)
    return context.params[name] if source and source.name == "COMMANDLINE" else None


def pairs_of(texts: list[str] | None, flag: str, form: str) -> dict[str, str]:
    if not all("=" in each for each in texts or []):
        raise typer.BadParameter(f"write each {flag} as {form}")
    return dict(each.split("=", 1) for each in texts or [])


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    """Without those that were left out, so that a file or an earlier version can fill them in."""
    pruned = {
        name: _given(each) if isinstance(each, dict) else each for name, each in flags.items()
    }
    return {name: each for name, each in pruned.items() if each not in (None, {}, [])}


def _merged(fields: Any, flags: Any) -> Any:
    if not (isinstance(fields, dict) and isinstance(flags, dict)):
        return flags
    return fields | {name: _merged(fields.get(name), each) for name, each in flags.items()}
