"""A version's settings: all in its record that bears on a decision or its wording.

The options come from their schema, so a new one needs no entry here.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cssvm.scoring import kind_of
from service.core.options import Option, options_of
from service.core.overlay import Overlay, OverlayRule
from service.models.safeguards import Record, derived_of, needed_inputs, rules_by_name
from service.models.upgrade import FIRST_SAFE_FORMAT
from service.training.schemas import TrainingOptions

# These say what to do with a version, and nothing of how it decides.
NOT_SETTINGS = ("model", "activate")
# What an option means when it is null.
IF_NULL = {"policy.out_of_range": "refer"}
# Where a form's label would be unclear in a list of all settings.
LABELS = {
    "exclude": "Excluded",
    "protected": "Protected",
    "allow": "Allowed",
    "monotone": "Direction asked for",
    "order": "Order asked for",
    "policy.rule": "Decision rule",
    "policy.rules": "Rule",
}
HEADINGS = {"svm": "SVM option", "policy.limits": "Limits"}


class Setting(NamedTuple):
    # Mostly its path in the record, or in the record's options.
    subject: str
    label: str
    # A dict is compared key by key, and a set name by name.
    value: Any
    default: Any = None
    # Whether people read it as a percentage.
    is_share: bool = False


def settings_of(record: Record) -> list[Setting]:
    """`record` is in today's form, and has the version's number as `version`."""
    parts = (_data, _options, _decision_rule, _fit, _recalibration)
    return [setting for part in parts for setting in part(record)]


def chosen_settings(record: Record) -> list[Setting]:
    """For a version's own page: how it decides, without the defaults. Its rules have a table."""
    settings = [*_options(record), *_decision_rule(record), *_fit(record)]
    return [
        setting
        for setting in settings
        if setting.value not in (setting.default, None, set()) and setting.subject != "policy.rules"
    ]


def fitted_in(record: Record) -> int:
    """The version whose training fitted the model."""
    return record.get("fitted_in", record["version"])


def _data(record: Record) -> Iterator[Setting]:
    data = record["data"]
    yield Setting("data.dataset", "Data set", data["dataset"])
    yield Setting("data.snapshot", "Snapshot", data["snapshot"])
    yield Setting("data.rows", "Loans", data["rows"])
    yield Setting("data.sha256", "Hash of the data", data["sha256"])
    horizon = (record.get("loan_ages") or {}).get("horizon_months")
    yield Setting("loan_ages.horizon_months", "Bad means a default within, in months", horizon)
    yield Setting("guarantee_data", "Loans of the guarantee", record.get("guarantee_data"))
    types = {feature["name"]: feature["type"] for feature in record["features"]}
    yield Setting("features", "Feature", types)
    yield Setting("inputs", "Input to send", _inputs(record))


def _inputs(record: Record) -> dict[str, str]:
    """When a caller must send each feature."""
    needed = needed_inputs(record)
    rules = [OverlayRule(rule["name"], rule["when"], rule["then"]) for rule in _rules(record)]
    overlay = Overlay(rules, grades=record["policy"].get("grades") or {})
    inputs = dict.fromkeys(needed.without_costs, "if no costs are sent")
    for condition in overlay.conditions:
        inputs |= dict.fromkeys(derived_of(record).sources(condition.inputs), "for a rule")
    inputs |= dict.fromkeys(needed.always, "always")
    return dict(sorted(inputs.items()))


def _rules(record: Record) -> list[dict[str, Any]]:
    return record["policy"].get("rules") or []


def have_same_options(first: TrainingOptions, second: TrainingOptions) -> bool:
    """An option that spells out its default equals one that is left out."""
    records = [{"options": options.model_dump(exclude_none=True)} for options in (first, second)]
    settings = [list(_options(record)) for record in records]
    rule_orders = [list(rules_by_name(record["options"])) for record in records]
    return settings[0] == settings[1] and rule_orders[0] == rule_orders[1]


def _options(record: Record) -> Iterator[Setting]:
    for option in options_of(TrainingOptions):
        if option.path in NOT_SETTINGS:
            continue
        default = IF_NULL.get(option.path, option.default)
        is_share = option.shown.percent is not None
        yield Setting(option.path, _label(option), _value(option, record), default, is_share)


def _value(option: Option, record: Record) -> Any:
    if option.path == "policy.rules":
        return rules_by_name(record["options"])
    value = option.stored_value(record["options"])
    if option.is_list and option.shown.features:
        return set(value or ())
    if value in (None, [], {}):
        return IF_NULL.get(option.path)
    return value


def _label(option: Option) -> str:
    heading = HEADINGS.get(option.path.rpartition(".")[0])
    if heading:
        return f"{heading}: {option.name.replace('_', ' ')}"
    return LABELS.get(option.path, option.label)


def _decision_rule(record: Record) -> Iterator[Setting]:
    """The cut-offs and surcharges that the limits led to."""
    rule = record.get("decision_rule", {})
    for name in ("surcharge_on_gain", "surcharge_on_loss"):
        yield Setting(f"decision_rule.{name}", _in_words(name), rule.get(name, 0.0), default=0.0)
    for name, threshold in (rule.get("thresholds") or {}).items():
        is_share = name.endswith("probability_bad")
        subject = f"decision_rule.thresholds.{name}"
        yield Setting(subject, _in_words(name), threshold, is_share=is_share)
    if _rules(record) and record["artefact_format"] < FIRST_SAFE_FORMAT:
        yield Setting("rules_pass_absent_inputs", "Rules pass an input that is left out", True)


def _fit(record: Record) -> Iterator[Setting]:
    parameters = record["parameters"]
    chosen = {"costs": parameters["costs"], **parameters["chosen"]}
    kind = kind_of(chosen["kernel"])
    if kind.has_points:
        del chosen["scaling"]  # a scorecard scales nothing
    reversed_effects = {
        notice["subject"] for notice in record["notices"] if notice["code"] == "reversed_effect"
    }
    yield Setting("fitted_in", "Fitted in version", fitted_in(record))
    yield Setting("kind", "Kind of model", kind.name)
    yield Setting("parameters", "Parameter", chosen)
    yield Setting("directions", "Direction in the fit", record.get("monotone"))
    orders = {name: order["levels"] for name, order in (record.get("orders") or {}).items()}
    yield Setting("orders", "Order in the fit", orders or None)
    yield Setting("without_effect", "Without effect, as it was reversed", reversed_effects)


def _recalibration(record: Record) -> Iterator[Setting]:
    done = record.get("recalibration", {})
    shift = round(done["shift"], 4) if done else None
    yield Setting("recalibration.shift", "Recalibration: shift of the log odds", shift)
    for name in ("source", "dataset", "snapshot", "bad_rate", "loans"):
        label = f"Recalibration: {name.replace('_', ' ')}"
        yield Setting(f"recalibration.{name}", label, done.get(name), is_share=name == "bad_rate")


def _in_words(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("probability bad", "a PD of")
