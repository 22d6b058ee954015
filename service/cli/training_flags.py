"""The flags of `train` and `models revise` that have a syntax of their own.

Every other flag comes from the request's schema as it is: see `service/core/options.py`.
"""

from functools import partial
from typing import Annotated, Any, BinaryIO

import typer

from service.cli.common import warn
from service.cli.flags import POLICY_PANEL, Command, Flags, Syntax, add_parameters, keyword
from service.core.derived import derived_from
from service.core.grades import grades_from
from service.core.json_parsing import json_object
from service.core.notices import notice
from service.core.offers import offers_from
from service.core.options import nested
from service.core.policy import rules_from
from service.training.level_syntax import bins_from, orders_from
from service.training.revisions.schemas import RevisionRequest
from service.training.schemas import TrainingOptions, special_values_from

RequestFile = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(help="A JSON file as for the API. Other flags override its fields."),
]


def _pairs(flag: str, form: str, texts: list[str]) -> dict[str, str]:
    """Parse texts of the form NAME=VALUE."""
    if not all("=" in text for text in texts):
        raise typer.BadParameter(f"write each {flag} as {form}")
    return dict(text.split("=", 1) for text in texts)


def _reason_codes(texts: list[str]) -> dict[str, dict[str, str]]:
    codes = _pairs("--reason-code", "FEATURE=CODE", texts)
    return {feature: {"code": code} for feature, code in codes.items()}


def _shares(texts: list[str]) -> dict[str, float]:
    try:
        return {part: float(weight) for part, weight in (text.split("=") for text in texts)}
    except ValueError:
        raise typer.BadParameter("write each --share as PART=WEIGHT, such as smooth=0.4") from None


SYNTAXES = {
    "derived": Syntax("NAME=FORMULA: a number that the version computes itself.", derived_from),
    "labels": Syntax(
        "FEATURE=WORDS, for the reasons.", partial(_pairs, "--label", "FEATURE=WORDS")
    ),
    "monotone": Syntax(
        "FEATURE=increasing, decreasing or free, for the risk.",
        partial(_pairs, "--monotone", "FEATURE=DIRECTION"),
    ),
    "order": Syntax("FEATURE=LOW,MIDDLE,HIGH: a category's levels in order.", orders_from),
    "bins": Syntax(
        "FEATURE=20000,40000 for knots, or FEATURE=[A,B][C,D] for groups of levels.", bins_from
    ),
    "special_values": Syntax("FEATURE:CODE=MEANING, or * for all.", special_values_from),
    "reason_codes": Syntax("FEATURE=CODE.", _reason_codes),
    "policy.grades": Syntax(
        "NAME=PROBABILITY: a risk grade and its highest probability of default.", grades_from
    ),
    "policy.offers": Syntax(
        "FEATURE=FORMULA: another value to offer a declined applicant.", offers_from
    ),
    "svm.shares": Syntax("PART=WEIGHT, for an ensemble.", _shares),
}
# These three together give one option, policy.rules.
RULE_FLAGS = {
    "decline": "A rule, 'NAME: CONDITION | REASON'. Repeatable.",
    "refer": "Likewise, a rule that refers.",
    "if_unknown": "RULE=pass or RULE=fire, if its input is missing. By default it refers.",
}
TRAINING_FLAGS = Flags(TrainingOptions, SYNTAXES, leave_out=["policy.rules"])
REVISION_FLAGS = Flags(RevisionRequest, SYNTAXES, leave_out=["policy.rules"])


def with_rule_flags(command: Command) -> Command:
    parameters = [
        keyword(name, list[str], typer.Option(help=text, rich_help_panel=POLICY_PANEL))
        for name, text in RULE_FLAGS.items()
    ]
    return add_parameters(command, parameters)


def request_fields(
    invocation: typer.Context, flags: Flags, file: BinaryIO | None
) -> dict[str, Any]:
    """The fields in the request's file, overridden by the flags."""
    typed = flags.read(invocation)
    formulas = typed.get("cost_formula", {})
    if bool(formulas.get("gain")) != bool(formulas.get("loss")):
        raise typer.BadParameter("give both --gain and --loss, or neither")
    referral = typed.get("policy", {}).get("referral", {})
    if "fee" in referral and "accuracy" not in referral:
        warn([notice("none_referred.no_accuracy")])
    typed = _merged(typed, nested({"policy.rules": _rules(invocation.params)}))
    in_file = json_object(file.read()) if file else {}
    return _merged(in_file, typed)


def _rules(typed: dict[str, Any]) -> list[dict[str, Any]]:
    rules = rules_from(typed["decline"] or [], typed["refer"] or [])
    by_name = {rule["name"]: rule for rule in rules}
    responses = _pairs("--if-unknown", "RULE=pass", typed["if_unknown"] or [])
    for name, response in responses.items():
        if name not in by_name:
            raise typer.BadParameter(
                f"--if-unknown names {name!r}, which is no --decline or --refer"
            )
        by_name[name]["if_unknown"] = response
    return rules


def _merged(fields: Any, overrides: Any) -> Any:
    """Merge dicts at every depth. Anything else is replaced by its override."""
    if not (isinstance(fields, dict) and isinstance(overrides, dict)):
        return overrides
    return fields | {name: _merged(fields.get(name), value) for name, value in overrides.items()}
