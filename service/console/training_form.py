"""The training form as a request, and earlier options as that form."""

from typing import Any, get_args
from urllib.parse import quote, unquote

from cssvm.tuned import PartName
from service.console.forms import Form, given
from service.console.policy_form import STAKES, filled_form, read_policy, read_reason_codes
from service.core.errors import InvalidInput
from service.core.formatting import format_number
from service.training.schemas import TrainingOptions, TrainingRequest, special_values_from

# Their features are sent quoted, since a browser would change a line break in a name.
TICKED = ("exclude", "protected", "allow", "groups")
SVM_FIELDS = {"kernel", "C", "pairs", "shares"}


def read_training(form: Form, dataset: str, earlier: TrainingOptions) -> TrainingRequest:
    """The options that the form has no field for stay as they were `earlier`."""
    kernel = form.text("kernel")
    if form.text("scorecard") and kernel:
        raise InvalidInput("A scorecard has no other kernel; untick it, or set Kernel to Default.")
    kernel = "scorecard" if form.text("scorecard") else kernel
    svm: dict[str, Any] = {"kernel": kernel, "C": form.number("C"), "pairs": form.number("pairs")}
    svm["shares"] = given({part: form.number(f"share-{part}") for part in get_args(PartName)})
    if kernel == (earlier.svm.kernel or ""):
        svm |= earlier.svm.model_dump(exclude=SVM_FIELDS, exclude_defaults=True)
    fields = {
        "dataset": dataset,
        "model": form.text("model"),
        **{name: list(map(unquote, form.all(name))) for name in TICKED},
        "cost_formula": given({name: form.text(name) for name in STAKES}),
        "svm": given(svm),
        "weight_feature": unquote(form.text("weight_feature")),
        "monotone": form.by_name("direction-"),
        "special_values": special_values_from(form.lines("special_values")),
        "labels": form.by_name("label-"),
        "reason_codes": read_reason_codes(form),
        "policy": read_policy(form),
        "seed": earlier.seed,
        "refit": None if earlier.refit or earlier.policy.guaranteed else False,
    }
    # In the console, going live is always a step of its own, after reading the report.
    return TrainingRequest(**given(fields), activate=False)


def filled_training_form(options: TrainingOptions) -> Form:
    svm, special = options.svm, (options.special_values or {}).items()
    numbers = {"C": svm.C, "pairs": svm.pairs}
    numbers |= {f"share-{part}": share for part, share in (svm.shares or {}).items()}
    fields = {
        "model": options.model,
        "scorecard" if svm.kernel == "scorecard" else "kernel": svm.kernel or "",
        **{name: format_number(each) for name, each in numbers.items() if each is not None},
        "weight_feature": quote(options.weight_feature or ""),
        **{Form.key("direction-", name): way for name, way in (options.monotone or {}).items()},
        "special_values": "\n".join(
            f"{name}:{code}={meaning}" for name, codes in special for code, meaning in codes.items()
        ),
    }
    ticks = [(name, quote(each)) for name in TICKED for each in getattr(options, name) or ()]
    return Form([*filled_form(options).typed(), *fields.items(), *ticks])
