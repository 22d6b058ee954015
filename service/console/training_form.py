"""The forms for training and for revising: reading them, and filling them with earlier options.

`OptionFields` does both for options of a plain type. This file has the options with a widget of
their own: the rules, the grades, the table of features, special values and an ensemble's shares.
"""

from typing import Any, get_args

from cssvm.tuned import PartName
from service.console.forms import Form, as_typed, given
from service.console.option_fields import OptionFields
from service.console.special_value_form import CodeTick, read_ticks, with_typed
from service.console.wording import wording
from service.core.derived import derived_from
from service.core.errors import Fault, InvalidInput, invalid
from service.core.grades import grades_from
from service.core.offers import offers_from
from service.core.options import nested
from service.core.policy import LIMIT_NAMES, MAX_RULES, Limits
from service.training.level_syntax import as_lines, bins_from, orders_from
from service.training.revisions.schemas import REVISABLE, RevisionRequest
from service.training.schemas import TrainingOptions, TrainingRequest, special_values_from

TRAINING_FIELDS = OptionFields(TrainingOptions)
REVISION_FIELDS = OptionFields(RevisionRequest)
RULE_PARTS = ("name", "when", "then", "reason", "if_unknown")
# These cannot be combined with a limit on the bad rate or the approval rate.
EXCLUSIVE_LIMITS = ("confidence", "error_among_decided")

# The names and texts of a form's inputs.
Inputs = list[tuple[str, str]]


def read_training(
    form: Form, dataset: str, earlier: TrainingOptions, codes: list[CodeTick]
) -> TrainingRequest:
    """The options that the form has no field for stay as they were `earlier`."""
    kernel = _read_kernel(form)
    values = _kept_for_training(earlier, kernel) | _read_shared(form, TRAINING_FIELDS)
    values["dataset"] = dataset or None
    values["svm.kernel"] = kernel
    values["svm.shares"] = given(
        {part: form.number(f"share-{part}") for part in get_args(PartName)}
    )
    values["derived"] = derived_from(form.lines("derived"))
    values["monotone"] = form.by_name("direction-")
    values["order"] = orders_from(form.lines("order"))
    values["bins"] = bins_from(form.lines("bins"))
    typed = special_values_from(form.lines("special_values"))
    values["special_values"] = with_typed(read_ticks(form, codes), typed)
    if earlier.svm.kernel == "scorecard" and kernel != "scorecard":
        _drop_scorecard_options(values, earlier)
    return TrainingRequest(**nested(values))


def read_revision(form: Form, earlier: TrainingOptions) -> RevisionRequest:
    values = REVISION_FIELDS.kept_from(earlier) | _read_shared(form, REVISION_FIELDS)
    values["activate"] = None  # in the console, going live is always a step of its own
    filled_in = nested(values)
    # The form shows every part. One that was left empty is sent as null, which removes it.
    cleared = {part: None for part in REVISABLE if part not in filled_in}
    return RevisionRequest(**filled_in, **cleared)


def filled_training_form(options: TrainingOptions) -> Form:
    inputs = TRAINING_FIELDS.filled(options) + _filled_shared(options)
    if options.svm.kernel == "scorecard":
        inputs.remove(("kernel", "scorecard"))
        inputs.append(("scorecard", "yes"))
    for part, share in (options.svm.shares or {}).items():
        inputs.append((f"share-{part}", as_typed(share)))
    for feature, direction in (options.monotone or {}).items():
        inputs.append((Form.key("direction-", feature), direction))
    # A formula in brackets may run over several lines.
    derived = [
        f"{name} = {' '.join(text.splitlines())}" for name, text in (options.derived or {}).items()
    ]
    inputs.append(("derived", "\n".join(derived)))
    inputs.append(("order", as_lines(options.order)))
    inputs.append(("bins", as_lines(options.bins)))
    special_values = [
        f"{feature}:{code}={meaning}"
        for feature, meanings in (options.special_values or {}).items()
        for code, meaning in meanings.items()
    ]
    inputs.append(("special_values", "\n".join(special_values)))
    return Form(inputs)


def filled_revision_form(options: TrainingOptions, request: RevisionRequest) -> Form:
    """The `options` give the parts that can be revised, and the `request` all else."""
    parts = {part: getattr(options, part) for part in REVISABLE}
    plain = REVISION_FIELDS.filled(request.model_copy(update=parts))
    return Form(plain + _filled_shared(options))


def with_limits(
    options: TrainingOptions, added: dict[str, float]
) -> tuple[TrainingOptions, dict[str, float]]:
    """Add `bad_rate` or `approval_rate`. Also return the limits that had to make way for them."""
    if not added:
        return options, {}
    limits = options.policy.limits.model_dump(exclude_none=True) if options.policy.limits else {}
    left_out = {name: limits.pop(name) for name in EXCLUSIVE_LIMITS if name in limits}
    policy = options.policy.model_copy(update={"limits": Limits(**(limits | added))})
    return options.model_copy(update={"policy": policy}), left_out


def rule_rows(form: Form) -> list[int]:
    """The rows of the table of rules that are filled in. Empty ones may lie between them."""
    # An empty row still sends its two drop-down lists.
    return [
        row
        for row in range(MAX_RULES)
        if any(form.text(f"rule-{part}-{row}") for part in ("name", "when", "reason"))
    ]


def rule_labels(form: Form) -> dict[str, str]:
    """An error counts the rules that were sent. These name each by its row in the form."""
    words = wording()
    return {
        f"policy.rules.{place}.{part}": words.option(f"policy.rules.{row}.{part}")
        for place, row in enumerate(rule_rows(form))
        for part in RULE_PARTS
    }


def features_with_settings(options: TrainingOptions) -> set[str]:
    """Those that need a row in the table of features, or a place in a drop-down list."""
    names = {
        name for field in TRAINING_FIELDS.ticks for name in field.option.value_in(options) or ()
    }
    names.update(options.monotone or (), options.labels or (), options.reason_codes or ())
    if options.weight_feature:
        names.add(options.weight_feature)
    return names


def _drop_scorecard_options(values: dict[str, Any], earlier: TrainingOptions) -> None:
    """Left in, they would make the model a scorecard again, although that was unticked."""
    inherited = {"monotone": earlier.monotone, "bins": earlier.bins, "svm.pairs": earlier.svm.pairs}
    for path, before in inherited.items():
        if values[path] not in (None, {}, before):
            problem = "only a scorecard has this; empty it, or tick \u201cTrain a scorecard\u201d"
            raise invalid([Fault(None, path, problem)])
        values[path] = None


def _read_kernel(form: Form) -> str | None:
    kernel = form.text("kernel") or None
    if not form.text("scorecard"):
        return kernel
    if kernel:
        raise InvalidInput("A scorecard has no other kernel; untick it, or set Kernel to Default.")
    return "scorecard"


def _kept_for_training(earlier: TrainingOptions, kernel: str | None) -> dict[str, Any]:
    kept = TRAINING_FIELDS.kept_from(earlier)
    if kernel != earlier.svm.kernel:  # the finer SVM options may not suit another kernel
        kept = {path: value for path, value in kept.items() if not path.startswith("svm.")}
    if earlier.refit or earlier.policy.guaranteed:
        kept["refit"] = None  # it was the default, which another policy may change
    kept["activate"] = False  # in the console, going live is always a step of its own
    return kept


def _read_shared(form: Form, fields: OptionFields) -> dict[str, Any]:
    """The plain options, and those with a widget in both forms. They are by path."""
    values = fields.read(form)
    if values["policy.referral.fee"] is not None and values["policy.referral.accuracy"] is None:
        raise invalid([Fault(None, "accuracy", "is needed with a fee, or nobody is ever referred")])
    if not any(values[f"policy.limits.{name}"] for name in LIMIT_NAMES):
        values["policy.limits.method"] = (
            None  # its drop-down list stays when the limits are emptied
        )
    values["policy.rules"] = _read_rules(form)
    values["policy.grades"] = grades_from(form.lines("grades"))
    values["policy.offers"] = offers_from(form.lines("offers"))
    values["labels"] = form.by_name("label-")
    values["reason_codes"] = _read_reason_codes(form)
    return values


def _read_rules(form: Form) -> list[dict[str, str]]:
    return [
        given({part: form.text(f"rule-{part}-{row}") for part in RULE_PARTS})
        for row in rule_rows(form)
    ]


def _read_reason_codes(form: Form) -> dict[str, Any]:
    codes = form.by_name("code-")
    texts = form.by_name("text-")
    return {
        feature: {"code": codes.get(feature, feature), "text": texts.get(feature)}
        for feature in codes | texts
    }


def _filled_shared(options: TrainingOptions) -> Inputs:
    """The options with a widget in both forms."""
    inputs: Inputs = []
    for row, rule in enumerate(options.policy.rules or ()):
        for part, text in rule.model_dump(exclude_none=True).items():
            inputs.append((f"rule-{part}-{row}", text))
    grades = options.policy.grades or {}
    lines = [f"{name}={as_typed(100 * highest)}%" for name, highest in grades.items()]
    inputs.append(("grades", "\n".join(lines)))
    offers = options.policy.offers or {}
    lines = [
        f"{name}={' '.join(formula.splitlines())}" for name in offers for formula in offers[name]
    ]
    inputs.append(("offers", "\n".join(lines)))
    for feature, label in (options.labels or {}).items():
        inputs.append((Form.key("label-", feature), label))
    for feature, reason in (options.reason_codes or {}).items():
        inputs.append((Form.key("code-", feature), reason.code))
        inputs.append((Form.key("text-", feature), reason.text or ""))
    return inputs
