"""Comparing two versions' records: what the one has or needs, and the other does not."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cssvm.scoring import kind_of
from service.core.derived import DerivedFeatures
from service.core.formulas import CostFormula, Formula
from service.core.notices import Notice, notice
from service.core.overlay import STAKES
from service.core.policy import LIMIT_NAMES, PolicyRule

OPTIONS = ("labels", "cost_formula", "weight_feature")
POLICY_OPTIONS = ("referral", "adjust", "grades", "offers")
FEATURE_OPTIONS = ("derived", "monotone", "order", "bins", "special_values", "reason_codes")

Record = Mapping[str, Any]
# A record's `options`. One that was not set may be absent.
Options = Mapping[str, Any]


class NeededInputs(NamedTuple):
    always: set[str]
    without_costs: set[str]


def lost_safeguards(before: Record, after: Record) -> list[Notice]:
    """The rules, limits, protections and exclusions that only `before` has.

    Their values are not compared. A column that has left the data needs no safeguard.
    """
    old = before["options"]
    new = after["options"]
    inputs = {feature["name"] for feature in after["features"]}
    lost_rules = [name for name in _rules(old) if name not in _rules(new)]
    lost_exclusions = [name for name in old["exclude"] if name in inputs]
    return [
        *(notice("safeguard.rule", name) for name in lost_rules),
        *_lost_limits(old, new),
        *_lost_protections(old, new, inputs),
        *(notice("safeguard.exclusion", name) for name in lost_exclusions),
    ]


def _lost_limits(old: Options, new: Options) -> list[Notice]:
    names = _limits(old) - _limits(new)
    lost = [notice("safeguard.limit", name) for name in LIMIT_NAMES if name in names]
    if "confidence" in names:
        lost.append(notice("safeguard.guarantee"))
    return lost


def _lost_protections(old: Options, new: Options, inputs: set[str]) -> list[Notice]:
    still_in_data = {*inputs, *new["exclude"], new.get("weight_feature")}
    unprotected = still_in_data - set(_protected(new))
    return [notice("safeguard.protection", name) for name in _protected(old) if name in unprotected]


def lost_options(before: Record, after: Record) -> list[Notice]:
    """The safeguards, and the lesser options that a retraining easily forgets."""
    old = before["options"]
    new = after["options"]
    names = _no_longer_set(OPTIONS, old, new)
    for name in _no_longer_set(POLICY_OPTIONS, old["policy"], new["policy"]):
        names.append(f"policy.{name}")
    if old["policy"]["rule"] == "svm_sign" and new["policy"]["rule"] != "svm_sign":
        names.append("policy.rule")
    lost = lost_safeguards(before, after)
    lost += [notice("safeguard.option", name) for name in names]
    for option in FEATURE_OPTIONS:
        for feature in old.get(option) or ():
            if feature not in (new.get(option) or ()):
                lost.append(notice("safeguard.feature_option", feature, option=option))
    return lost


def _no_longer_set(names: Iterable[str], old: Options, new: Options) -> list[str]:
    return [name for name in names if old.get(name) and not new.get(name)]


def outdated_rules(challenger: Record, was_live: Record, now_live: Record) -> list[Notice]:
    """The rules that an activation has just changed, and that the challenger has as they were."""
    own = _rules(challenger["options"])
    old = _rules(was_live["options"])
    new = _rules(now_live["options"])
    changed = [name for name in new if name in old and old[name] != new[name]]
    return [
        notice("safeguard.changed_rule", name) for name in changed if own.get(name) == old[name]
    ]


def new_inputs(before: Record, after: Record) -> list[str]:
    """The features that some callers of `before` need not send, and that `after` requires."""
    old = needed_inputs(before)
    new = needed_inputs(after)
    return sorted((new.always - old.always) | (new.without_costs - old.without_costs))


def needed_inputs(record: Record) -> NeededInputs:
    """What an application must carry.

    The artefact knows this too, but is too slow to load while the model's row is locked.
    """
    if kind_of(record["parameters"]["chosen"]["kernel"]).has_points:
        terms = record["evidence"]["scorecard"]["terms"]
        always = {name for term in terms for name in term["features"]}
    else:
        always = {feature["name"] for feature in record["features"]}
    for text in record["policy"].get("adjust", {}).values():
        always |= Formula(text, STAKES).inputs
    formula = record["cost_formula"]
    for_costs = CostFormula(**formula).inputs if formula else set()
    derived = derived_of(record)
    return NeededInputs({*derived.sources(always)}, {*derived.sources(always | for_costs)})


def derived_of(record: Record) -> DerivedFeatures:
    """Enough to tell their sources. Only the artefact can compute them."""
    return DerivedFeatures(record["options"].get("derived") or {})


def _protected(options: Options) -> list[str]:
    return options.get("protected") or []


def rules_by_name(options: Options) -> dict[str, dict[str, Any]]:
    """In their order, each with every other field, whichever release stored it."""
    defaults = {name: field.default for name, field in PolicyRule.model_fields.items()}
    rules = {}
    for stored in options["policy"].get("rules") or ():
        rule = defaults | stored
        rule["if_unknown"] = rule["if_unknown"] or "refer"
        rules[rule.pop("name")] = rule
    return rules


def _rules(options: Options) -> dict[str, dict[str, Any]]:
    """What each rule does, whatever it tells the applicant."""
    return {name: rule | {"reason": None} for name, rule in rules_by_name(options).items()}


def _limits(options: Options) -> set[str]:
    return {name for name, value in (options["policy"].get("limits") or {}).items() if value}
