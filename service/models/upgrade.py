"""Turning what an earlier release stored into today's form, as it is read.

The stored bytes never change, since digests cover them. When a stored form gains a key, give its
default here. Only pages, which show a record as it was stored, must still allow for absent keys.

The sections are artefacts, version records, decision replies, back-tests, and ranges' labels.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from cssvm.scoring import Category, kind_of, round_end, typical_reference
from service.core.formatting import format_number
from service.core.input_rules import InputRule
from service.core.notices import OTHER
from service.core.overlay import Overlay
from service.models.artefacts import FIRST_STEPS, Artefact
from service.models.training_range import TrainingRange, was_ever_missing

Stored = dict[str, Any]

# From this format on, a version has spellings, and was judged for blockers and reversed effects.
FIRST_SAFE_FORMAT = 8
# A cost model counts a loss of 0 as a hundredth of the median. This allows for rounding, and for
# the typical applicant's loss not being the median.
FLOORED_SHARE = 0.03
RANGE = re.compile(r"(-?\d+(?:\.\d+)?) to (-?\d+(?:\.\d+)?)")


def _fill(stored: Stored, **defaults: Any) -> None:
    """Add, in place, the keys that are absent."""
    for key, default in defaults.items():
        stored.setdefault(key, default)


# Artefacts


def upgrade_manifest(manifest: Stored) -> None:
    """Give a manifest of any format today's keys, in place. Its `format` stays as it was stored.

    Every step runs on every manifest and adds only what is absent, because some formats gained
    keys without a new number. Format 7 added ensembles and the Laplace kernel, and needs no step.
    """
    _add_format_2(manifest)
    _add_format_3(manifest)
    _add_format_4(manifest)
    _add_format_5(manifest)
    _add_format_6(manifest)
    _add_format_8(manifest)


def _add_format_2(manifest: Stored) -> None:
    """Scaled features, additive kernels, and a calibration that bends."""
    if kind_of(manifest["svm"]["kernel"]).name == "svm":
        _fill(manifest["svm"], scales=None, slopes=None, lines=[])
    _fill(manifest["calibration"], knots=[], bends=[])


def _add_format_3(manifest: Stored) -> None:
    """Referrals and limits, and what reasons and drift need. The rule had been a name."""
    if isinstance(manifest["rule"], str):
        manifest["rule"] = {
            "by_sign": manifest["rule"] == "svm_sign",
            "referral": None,
            "surcharges": [0.0, 0.0],
            "band": None,
        }
    _fill(manifest, limit_costs=None, labels=[], reference=None, profile=None)


def _add_format_4(manifest: Stored) -> None:
    """How each feature is read. See `with_input_rules`."""
    _fill(manifest, input_rules=[])


def _add_format_5(manifest: Stored) -> None:
    """Scorecards, special values and reason codes."""
    _fill(manifest, special_values=[], reason_codes=[])
    for feature in manifest["features"]:
        if feature["type"] == "number":
            _fill(feature, special=[], unseen_special=[])


def _add_format_6(manifest: Stored) -> None:
    """The overlay: a policy's rules and adjustments."""
    _fill(manifest, overlay={"rules": [], "adjust": {}, "types": [], "codes": []})


def _add_format_8(manifest: Stored) -> None:
    """Features without effect, referring in doubt, grades, forced approvals, derived features.

    `upgrade_artefact` replaces the training range and the spellings that are given here.
    """
    _fill(manifest, ratio_model=None, without_effect=[], steps=FIRST_STEPS)
    _fill(manifest, limit_stakes=None, indirect_directions=[])
    _fill(manifest, training_range={"most_missing": 0, "has_zero_loss": False})
    _fill(manifest["rule"], approve_from=None)
    _fill(manifest["overlay"], spellings=[], orders=[], refers_out_of_range=True, grades=[])
    _fill(
        manifest, derived={key: [] for key in ("formulas", "types", "codes", "spellings", "orders")}
    )
    _fill(manifest["overlay"], offers={"varied": [], "types": []})
    for rule in manifest["overlay"]["rules"]:
        _fill(rule, if_unknown="refer")
    for feature in manifest["features"]:
        if feature["type"] == "category":
            _fill(feature, order=[], ranks=[])


def upgrade_artefact(artefact: Artefact, stored_format: int) -> Artefact:
    """Infer from the loaded model the parts of format 8 that have no fixed default."""
    if stored_format >= FIRST_SAFE_FORMAT:
        return artefact
    return replace(
        artefact, overlay=_inferred_overlay(artefact), training_range=_inferred_range(artefact)
    )


def with_input_rules(
    artefact: Artefact, read_from_dataset: Callable[[], dict[str, InputRule]]
) -> Artefact:
    """Before format 4, only the data set's summary held the input rules."""
    if artefact.input_rules:
        return artefact
    return replace(artefact, input_rules=read_from_dataset())


def _inferred_overlay(artefact: Artefact) -> Overlay:
    """Spellings come from the levels of the model's categories, and from the other booleans."""
    levels: dict[str, Iterable[str | None]] = {
        name: rule.booleans for name, rule in artefact.input_rules.items() if rule.booleans
    }
    for feature in artefact.scorer.encoder.features:
        if isinstance(feature, Category):
            levels[feature.name] = [*feature.levels, *feature.rare]
    overlay = artefact.overlay.with_spellings(levels, artefact.formula)
    # Callers of these versions never had to send a rule's inputs.
    rules = [rule._replace(passes_if_absent=True) for rule in overlay.rules]
    return replace(overlay, rules=rules)


def _inferred_range(artefact: Artefact) -> TrainingRange:
    """Whatever the model cannot rule out counts as seen in training."""
    encoder = artefact.scorer.encoder
    cost_model = artefact.scorer.cost_model
    inputs = [feature for feature in encoder.features if feature.name in artefact.model_inputs]
    typical_loss = cost_model.stakes(typical_reference(encoder)[None])[0, 1]
    return TrainingRange(
        most_missing=sum(map(was_ever_missing, inputs)),
        has_zero_loss=bool(cost_model.lowest[1] <= FLOORED_SHARE * typical_loss),
    )


# Version records


def upgrade_record(stored: Stored) -> Stored:
    """A copy of a version's record with today's keys, for code that reads it.

    The API shows a record as it was stored. What was never measured stays absent here too:
    `evidence`, `decision_rule`, `policy_warnings` and `test_scores_sha256`.
    """
    record = dict(stored)
    # Schema 0002 added the details of the search, and a calibration that bends.
    record["parameters"] = upgrade_parameters(record["parameters"])
    record["calibration"] = {"knots": [], "bends": [], **record["calibration"]}
    # Schema 0009 added notices and blockers.
    _add_notices(record)
    _fill(record, blockers=[])
    return with_limit_method(record, "profit")


def with_limit_method(record: Stored, method: str) -> Stored:
    """A record whose limits name their method. Earlier releases knew only "profit"."""

    def with_method(policy: Stored) -> Stored:
        limits = policy["limits"]
        return {**policy, "limits": {**limits, "method": limits.get("method", method)}}

    if not record["policy"].get("limits"):
        return record
    options = {**record["options"], "policy": with_method(record["options"]["policy"])}
    return {**record, "policy": with_method(record["policy"]), "options": options}


def upgrade_parameters(parameters: Stored) -> Stored:
    """A copy of a record's `parameters`, with what releases did before they recorded a choice."""
    chosen = parameters["chosen"]
    scaling = None if kind_of(chosen["kernel"]).has_parts else "even"
    return {
        "costs": "exact",
        "ran_on": "local",
        "screened": [],
        **parameters,
        "chosen": {"scaling": scaling, "tilt": 1.0, **chosen},
    }


def _add_notices(stored: Stored, texts: str = "warnings") -> None:
    """A warning that was stored as bare text becomes a notice with the code "other"."""
    if "notices" not in stored:
        stored["notices"] = [
            {"code": OTHER, "subject": None, "text": text, "parameters": {}}
            for text in stored[texts]
        ]


# Decision replies


def upgrade_reply(reply: Stored) -> None:
    """Give a stored decision's reply today's keys, in place.

    Before schema 0006 a reply also lacked the fields that have columns, such as `score`. An erased
    reply lacks them too, so readers always take those from the columns.
    """
    # Schema 0005 added input rules, challengers and reason codes.
    reply.setdefault("reading", 1)
    reply.setdefault("split", False)
    for reason in reply["reasons"]:
        reason.setdefault("code", reason["feature"])
    # Schema 0009 added notices.
    _add_notices(reply)


# Back-tests


def upgrade_backtest(stored: Stored) -> Stored:
    """A copy of a back-test's result, with today's keys."""
    result = deepcopy(stored)
    # Schema 0009 added notices, rounded the groups' ranges, and counted the rows with an amount.
    if "notices" not in result:
        for group in result["groups"]:
            group["group"] = rounded_range(group["group"])
    _add_notices(result, "notes")
    # It also added the change in realised profit, and the counts that withholding needs for it.
    for figures in (result, *result["groups"]):
        _fill(figures, with_realised_profit=None, realised_profit_change=None, rows_behind={})
        for swap in figures["swap_set"]:
            _fill(swap, with_amount=None, with_realised_profit=None, realised_profit=None)
    return result


# The labels of ranges
#
# Earlier releases labelled a number's ranges, such as "18 to 25", with applicants' exact values.


def with_rounded_ranges(record: Stored) -> Stored:
    """A copy of a version's record, as pages show it."""
    return relabelled(record, lambda _, label: rounded_range(label))


def relabelled(stored: Stored, relabel: Callable[[str, str], str]) -> Stored:
    """A copy of a version's record. `relabel` takes a number's name and one of its labels."""
    record = deepcopy(stored)
    categories = {feature["name"] for feature in record["features"] if feature["type"] != "number"}
    for feature, entries, key in _labelled_entries(record):
        if feature not in categories:
            for entry in entries:
                entry[key] = relabel(feature, entry[key])
    return record


def _labelled_entries(record: Stored) -> Iterator[tuple[str, list[Stored], str]]:
    """Each list of labelled entries, with its feature and the key of its labels."""
    evidence = record.get("evidence") or {}
    for column in evidence.get("groups", []):
        yield column["column"], column["groups"], "group"
    for test in record.get("fairness") or []:
        yield test["feature"], test["groups"], "group"
    for effect in evidence.get("effects", {}).get("features", []):
        yield effect["feature"], effect["bands"], "value"


def rounded_range(label: str) -> str:
    """The label with its ends rounded outwards. One that is no range stays as it is."""
    ends = ends_of(label)
    if not ends:
        return label
    low, high = ends
    spread = abs(high - low)
    rounded = round_end(low, -1, spread), round_end(high, 1, spread)
    return label if rounded == ends else " to ".join(map(format_number, rounded))


def ends_of(label: str) -> tuple[float, ...]:
    """The two ends of a range, or nothing if the label is no range."""
    found = RANGE.fullmatch(label)
    return tuple(map(float, found.groups())) if found else ()
