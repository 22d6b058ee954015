"""Comparing two versions' records: what the one has or needs, and the other does not."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from service.core.formulas import CostFormula, Formula
from service.core.notices import Notice, notice
from service.core.overlay import STAKES
from service.core.policy import LIMIT_NAMES

OPTIONS = ("labels", "cost_formula", "weight_feature")
POLICY_OPTIONS = ("referral", "adjust")
FEATURE_OPTIONS = ("monotone", "special_values", "reason_codes")

Record = Mapping[str, Any]


class NeededInputs(NamedTuple):
    always: set[str]
    without_costs: set[str]


def lost_safeguards(before: Record, after: Record) -> list[Notice]:
    """The rules, limits, protections and exclusions that only `before` has.

    Their values are not compared. A column that has left the data needs no safeguard.
    """
    old, new = before["options"], after["options"]
    inputs = {feature["name"] for feature in after["features"]}
    unprotected = inputs | {*new["exclude"], new.get("weight_feature")}
    unprotected -= set(new.get("protected") or ())
    limits = _limits(old) - _limits(new)
    return [
        *(notice("safeguard.rule", name) for name in _rules(old) if name not in _rules(new)),
        *(notice("safeguard.limit", name) for name in LIMIT_NAMES if name in limits),
        *([notice("safeguard.guarantee")] if "confidence" in limits else []),
        *(
            notice("safeguard.protection", name)
            for name in old.get("protected") or ()
            if name in unprotected
        ),
        *(notice("safeguard.exclusion", name) for name in old["exclude"] if name in inputs),
    ]


def lost_options(before: Record, after: Record) -> list[Notice]:
    """The safeguards, and the lesser options that a retraining easily forgets."""
    old, new = before["options"], after["options"]
    names = [name for name in OPTIONS if old.get(name) and not new.get(name)]
    names += [
        f"policy.{name}"
        for name in POLICY_OPTIONS
        if old["policy"].get(name) and not new["policy"].get(name)
    ]
    by_feature = [
        notice("safeguard.feature_option", feature, option=option)
        for option in FEATURE_OPTIONS
        for feature in old.get(option) or ()
        if feature not in (new.get(option) or ())
    ]
    options = [notice("safeguard.option", name) for name in names]
    return lost_safeguards(before, after) + options + by_feature


def outdated_rules(challenger: Record, was_live: Record, now_live: Record) -> list[Notice]:
    """The rules that an activation has just changed, and that the challenger has as they were."""
    own, old, new = (_rules(each["options"]) for each in (challenger, was_live, now_live))
    return [
        notice("safeguard.changed_rule", name)
        for name in new
        if name in own and own[name] == old.get(name) != new[name]
    ]


def new_inputs(before: Record, after: Record) -> list[str]:
    """The features that some callers of `before` need not send, and that `after` requires."""
    old, new = needed_inputs(before), needed_inputs(after)
    return sorted((new.always - old.always) | (new.without_costs - old.without_costs))


def needed_inputs(record: Record) -> NeededInputs:
    """As the version's artefact tells, but without loading that while a lock is held."""
    if card := record.get("evidence", {}).get("scorecard"):
        always = {name for term in card["terms"] for name in term["features"]}
    else:
        always = {feature["name"] for feature in record["features"]}
    for text in record["policy"].get("adjust", {}).values():
        always |= Formula(text, STAKES).inputs
    formula = record["cost_formula"]
    return NeededInputs(always, always | (CostFormula(**formula).inputs if formula else set()))


def _rules(options: Record) -> dict[str, tuple[str, str, str]]:
    return {
        rule["name"]: (rule["when"], rule["then"], rule.get("if_unknown") or "refer")
        for rule in options["policy"].get("rules") or ()
    }


def _limits(options: Record) -> set[str]:
    return {name for name, value in (options["policy"].get("limits") or {}).items() if value}
