"""The fields of a policy, which the forms for training and for revising share."""

from itertools import count, takewhile
from typing import Any

from service.console.forms import Form, given
from service.core.errors import Fault, invalid
from service.core.policy import LIMIT_NAMES
from service.training.schemas import TrainingOptions

RULE_PARTS = ("name", "when", "then", "reason", "if_unknown")
STAKES = ("gain", "loss")


def read_policy(form: Form) -> dict[str, Any]:
    limits = {name: form.share(name, 0.01, 99.99) for name in LIMIT_NAMES}
    limits["confidence"] = form.share("confidence", 50, 99.99)
    referral = {"fee": form.number("fee"), "accuracy": form.share("accuracy", 50, 100)}
    if referral["fee"] is not None and referral["accuracy"] is None:
        raise invalid([Fault(None, "accuracy", "is needed with a fee, or nobody is ever referred")])
    places = takewhile(lambda place: form.all(f"rule-then-{place}"), count())
    rules = [given({p: form.text(f"rule-{p}-{place}") for p in RULE_PARTS}) for place in places]
    policy = {
        "rule": form.text("rule"),
        "limits": given(limits),
        "referral": given(referral),
        "rules": [rule for rule in rules if rule.keys() - {"then", "if_unknown"}],
        "out_of_range": form.text("out_of_range"),
        "adjust": given({part: form.text(f"adjust-{part}") for part in STAKES}),
    }
    return given(policy)


def read_reason_codes(form: Form) -> dict[str, Any]:
    codes, texts = form.by_name("code-"), form.by_name("text-")
    return {n: {"code": codes.get(n, n), "text": texts.get(n)} for n in codes | texts}


def filled_form(options: TrainingOptions) -> Form:
    """The form that would give these options."""
    policy = options.policy.model_dump(exclude_none=True)
    shares = policy.get("limits", {}) | policy.get("referral", {})
    fields = {n: f"{each if n == 'fee' else 100 * each:.15g}" for n, each in shares.items()}
    fields["out_of_range"] = "decide" if options.policy.out_of_range == "decide" else ""
    fields |= {"rule": policy["rule"], **dict(options.cost_formula or {})}
    fields |= {f"adjust-{part}": text for part, text in policy.get("adjust", {}).items()}
    for place, rule in enumerate(policy.get("rules", ())):
        fields |= {f"rule-{part}-{place}": text for part, text in rule.items()}
    fields |= {Form.key("label-", name): text for name, text in (options.labels or {}).items()}
    for name, each in (options.reason_codes or {}).items():
        fields |= {Form.key("code-", name): each.code, Form.key("text-", name): each.text or ""}
    return Form(fields.items())
