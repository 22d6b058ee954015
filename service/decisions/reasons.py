"""The reasons that name an applicant's features, in words for a letter."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import TypedDict

import numpy as np

from cssvm.scoring import Assessment, Causes, Columns, FeatureRows
from service.core.formatting import format_number
from service.core.number_formats import PERCENT
from service.core.values import Value, as_number
from service.models.artefacts import Artefact, CodedReason
from service.models.principal_reasons import principal

# A number is shown to this many digits, or else as a whole number.
SIGNIFICANT_DIGITS = 4
MAX_DECIMALS = 10
YES_OR_NO = {"true": "yes", "false": "no"}
WORDS_BY_DIRECTION = {-1: "is too low", 0: "counts against the application", 1: "is too high"}


class GivenReason(TypedDict):
    feature: str
    value: Value
    text: str
    code: str


def given_reason(feature: str, value: Value, text: str, code: str) -> GivenReason:
    return {"feature": feature, "value": value, "text": text, "code": code}


def feature_label(artefact: Artefact, name: str) -> str:
    """What a reason calls the feature."""
    return _label(artefact.labels, name)


def _label(labels: Mapping[str, str], name: str) -> str:
    return labels.get(name) or _with_spaces(name[0].upper() + name[1:])


def term_in_words(labels: Mapping[str, str], name: str, value: Value, unit: str | None) -> str:
    """Such as "Amount: 6000". It is not rounded, since the rounded value might be declined."""
    if isinstance(value, bool):
        shown = "yes" if value else "no"
    elif isinstance(value, int | float):
        number = 100 * value if unit == PERCENT else value
        digits = _without_exponent(float(format_number(number)))
        shown = digits + PERCENT if unit == PERCENT else digits
    else:
        shown = _with_spaces(str(value))
    return f"{_label(labels, name)}: {shown}"


def not_provided(labels: Mapping[str, str], name: str) -> str:
    return f"{_label(labels, name)} was not provided."


def value_reason(artefact: Artefact, name: str, value: Value, words: str, code: str) -> GivenReason:
    """Such as "Income (900) is too low." A missing or a special value has words of its own."""
    label = feature_label(artefact, name)
    value = as_number(value) if type(value) is float else value  # 5.0 is 5
    if value is None and name in artefact.derived:
        text = f"{label} could not be worked out from the application."
    elif value is None:
        text = not_provided(artefact.labels, name)
    elif not isinstance(value, str) and _is_special(artefact, name, value):
        text = f"{label}: {artefact.special_values[name][value].removesuffix('.')}."
    else:
        text = f"{label} ({shown_value(artefact, name, value)}) {words}."
    return given_reason(name, value, text, code)


def mention(artefact: Artefact, name: str, value: float | str) -> str:
    """A feature in the middle of a sentence, such as "price (995)"."""
    label = artefact.labels.get(name) or _with_spaces(name)
    return f"{label} ({shown_value(artefact, name, value)})"


def shown_value(artefact: Artefact, name: str, value: float | str) -> str:
    if isinstance(value, str):
        return YES_OR_NO.get(value) or _with_spaces(value)
    rule = artefact.input_rules.get(name)
    if rule and rule.unit == PERCENT:
        return f"{_rounded(100 * value)}%"
    return _rounded(value)


def _rounded(number: float) -> str:
    is_long = abs(number) >= 10 ** (SIGNIFICANT_DIGITS - 1)
    short = round(number, 0) if is_long else float(f"{number:.{SIGNIFICANT_DIGITS}g}")
    # Adding 0.0 turns -0 into 0.
    return _without_exponent(round(short, MAX_DECIMALS) + 0.0)


def _without_exponent(number: float) -> str:
    text = str(number)
    return f"{Decimal(text):f}" if "e" in text else text.removesuffix(".0")


def risk_reasons(
    artefact: Artefact, features: FeatureRows, assessment: Assessment, rows: Sequence[int]
) -> dict[int, list[GivenReason]]:
    """For each of these rows, the features that do most to raise its risk, strongest first."""
    if not rows:
        return {}
    explained = features.take(rows)
    shortlist = partial(principal, artefact)
    causes = artefact.explainer.causes(explained, assessment.take(np.array(rows)), shortlist)
    return worded(artefact, features.columns, rows, causes)


def worded(
    artefact: Artefact, columns: Columns, rows: Sequence[int], causes: Causes
) -> dict[int, list[GivenReason]]:
    """The shortlisted causes of these rows as reasons, strongest first."""
    named = causes.strengths.nonzero()
    found = np.array([*named, causes.directions[named]])
    strongest_first = (-causes.strengths[named]).argsort(kind="stable")

    reasons: dict[int, list[GivenReason]] = {row: [] for row in rows}
    for place, feature, direction in found.take(strongest_first, axis=1).T.tolist():
        row = rows[place]
        name = artefact.required[feature]
        reasons[row].append(_feature_reason(artefact, name, columns[name][row], direction))
    return reasons


def _feature_reason(artefact: Artefact, name: str, value: Value, direction: int) -> GivenReason:
    """Word one feature's reason. The lender's own text is used only where it is true.

    "Income is too low" would be untrue of a missing, special or high value.
    """
    if artefact.indirect_directions.get(name, direction) != direction:
        direction = 0  # what moving it gains, a derived feature may lose again
    own = artefact.reason_codes.get(name)
    is_category = isinstance(value, str)
    words = WORDS_BY_DIRECTION[0 if is_category else direction]
    fits = _fits_level if is_category else _fits_number
    reason = value_reason(artefact, name, value, words, own.code if own else name)
    if own and own.text and fits(artefact, name, own, value, direction):
        reason["text"] = own.text
    return reason


def _fits_level(
    artefact: Artefact, name: str, own: CodedReason, value: Value, direction: int
) -> bool:
    """A text such as "Time in the job is too short" is of one end of an order."""
    order = artefact.scorer.encoder.orders.get(name)
    if not order:
        return True
    # A scorecard holds the direction, or else it has kept no text.
    is_on_its_side = bool(artefact.scorecard) or _fits_number(artefact, name, own, value, direction)
    return value in order and is_on_its_side


def _fits_number(
    artefact: Artefact, name: str, own: CodedReason, value: Value, direction: int
) -> bool:
    is_ordinary = value is not None and not _is_special(artefact, name, value)
    return is_ordinary and direction != 0 and own.side != -direction


def _is_special(artefact: Artefact, name: str, value: Value) -> bool:
    return value in artefact.special_values.get(name, ())


def _with_spaces(text: str) -> str:
    return text.replace("_", " ")
