"""The principal reasons for a decline or a referral, in words for the applicant."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from cssvm.limits import POSITIVE
from service.decisions.contributions import Contributions
from service.decisions.schemas import Decision, Reason
from service.domain.overlay import Applied, OverlayRule
from service.domain.values import Value
from service.models.artefacts import Artefact, CodedReason

MAX_REASONS = 4
# A feature with less than this share of the strongest one's effect is no principal reason.
MIN_SHARE = 0.1
# Below this, an effect is rounding.
MIN_EFFECT = 1e-9
BY_POLICY = "The lender's policy accepts only applications of still lower risk."
BY_COSTS = {
    "decline": "What this loan would earn does not cover the risk of loss.",
    "refer": "The amount at stake in this loan calls for a review.",
}
BY_RULE = {
    "decline": "The application does not meet the lender's rule {name!r}.",
    "refer": "The lender's rule {name!r} calls for a review.",
}
BOOLEAN_WORDS = {"true": "yes", "false": "no"}
WORDS_BY_DIRECTION = {-1: "is too low", 0: "counts against the application", 1: "is too high"}


def reasons_for(
    artefact: Artefact,
    decision: Decision,
    features: Mapping[str, Value],
    found: Contributions,
    row: int,
    costs_matter: bool,
) -> list[Reason]:
    """`row` is the decision's in `found`. If the costs matter, they or the policy are a reason."""
    harms, by_code = found.harms[row].tolist(), defaultdict[str, list[int]](list)
    for column, name in enumerate(found.features):
        by_code[artefact.reason_codes.get(name, CodedReason(name)).code].append(column)
    # Features that share a code count together, and the most harmful speaks for them.
    totals = {code: sum(harms[column] for column in each) for code, each in by_code.items()}
    strongest = sorted(totals, key=lambda code: -totals[code])[:MAX_REASONS]
    least = max(MIN_SHARE * max(totals.values(), default=0), MIN_EFFECT)
    reasons = []
    for code in (code for code in strongest if totals[code] >= least):
        name = found.features[column := max(by_code[code], key=harms.__getitem__)]
        text = _text(artefact, name, features[name], partial(found.direction, row, column))
        reasons.append(Reason(feature=name, value=features[name], text=text, code=code))
    if not reasons or sum(harms) <= 0:  # taken together, the features are not the cause
        reasons.insert(0, _costs_or_policy_reason(decision))
    elif costs_matter:
        reasons.insert(MAX_REASONS - 1, _costs_or_policy_reason(decision))
    return reasons[:MAX_REASONS]


def add_rule_reasons(decisions: list[Decision], rules: list[OverlayRule], applied: Applied) -> None:
    """Every rule that gives the final action comes first. One without a result is a warning."""
    for decision, allowed in zip(decisions, applied.allowed.T.tolist(), strict=True):
        first = [
            Reason(
                feature="policy",
                value=None,
                text=rule.reason or BY_RULE[rule.then].format(name=rule.name),
                code=rule.name,
            )
            for rule, action in zip(rules, allowed, strict=True)
            if action != POSITIVE and rule.then == decision.decision
        ]
        decision.reasons = (first + decision.reasons)[: max(MAX_REASONS, len(first))]
    for (place, row), why in applied.unknown.items():
        decisions[row].warnings.append(f"The rule {rules[place].name!r} was not applied: {why}.")


def _text(artefact: Artefact, name: str, value: Value, direction: Callable[[], int]) -> str:
    """A text such as "Income is too low" would be untrue of a missing, special or high value."""
    label = artefact.labels.get(name) or _plain(name[0].upper() + name[1:])
    if value is None:
        return f"{label} was not provided."
    if not isinstance(value, str) and value in artefact.special_values.get(name, ()):
        return f"{label}: {artefact.special_values[name][value].removesuffix('.')}."
    own = artefact.reason_codes.get(name, CodedReason(name))
    if own.text and (isinstance(value, str) or own.side * direction() >= 0):
        return own.text
    if isinstance(value, str):
        return f"{label} ({BOOLEAN_WORDS.get(value) or _plain(value)}) {WORDS_BY_DIRECTION[0]}."
    return f"{label} ({value:.12g}) {WORDS_BY_DIRECTION[direction()]}."


def _plain(text: str) -> str:
    return text.replace("_", " ")


def _costs_or_policy_reason(decision: Decision) -> Reason:
    if decision.rule == "expected_cost":
        return Reason(feature="costs", value=None, text=BY_COSTS[decision.decision], code="costs")
    return Reason(feature="policy", value=None, text=BY_POLICY, code="policy")
