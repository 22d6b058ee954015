"""Checking a policy's rules and adjustments against the data, when a version is made."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from service.domain.errors import Fault, invalid
from service.domain.expressions import Values, is_among
from service.domain.formatting import quote
from service.domain.formulas import Condition
from service.domain.overlay import RULE_FIGURES, STAKES, OverlayRule
from service.domain.training_data import TrainingData
from service.ingest.summary import Summary

# An adjustment is drastic if it leaves less than the first share to more rows than the second.
MIN_KEPT, MAX_DRASTIC = 0.05, 0.5
# Costs for rows that have none, on which an adjustment is tried.
EXAMPLE_COSTS = np.array([-1.0, 1.0, 0.0, 0.0])


def check_overlay(data: TrainingData, summary: Summary) -> list[str]:
    """Raises if a rule or an adjustment could never work. Returns warnings of lesser doubts."""
    overlay, warnings = data.overlay, list[str]()
    if data.overlay_features is None:
        return []
    rows: list[Values] = data.overlay_features.tolist()
    _check_names(data, [*summary.types, *summary.ignored])
    seen = {name: {row.get(name) for row in rows} - {None} for name in overlay.types}
    examples = {name: _example(values) for name, values in seen.items()}
    for rule, condition in zip(overlay.rules, overlay.conditions, strict=True):
        try:
            condition.check_types(examples, dict.fromkeys(RULE_FIGURES, 0.5))
        except ValueError as problem:
            raise invalid([_fault(rule, str(problem))]) from None
        warnings += (f"The rule {rule.name!r} {each}" for each in _doubts(condition, data, seen))
    adjusted, errors = overlay.adjusted(data.costs_or(EXAMPLE_COSTS), rows)
    warnings += _drastic_adjustments(data.costs[data.quoted], adjusted[data.quoted])
    for row, error in list(errors.items())[:1]:
        if len(errors) == len(rows):
            raise invalid([Fault(None, error.field, f"works for no application: {error}")])
        warnings.append(
            f"{error.field} fails for {len(errors):,} rows, and /predict will refuse such "
            f"applications. In row {data.places[row]}, {error}. To allow for a missing value, "
            "write `a if missing(x) else b`."
        )
    return warnings


def _drastic_adjustments(before: NDArray, after: NDArray) -> Iterator[str]:
    """Such as 0.8 where 0.8 * gain was meant."""
    if not len(before):
        return
    shares = (reduce_costs(after) < MIN_KEPT * reduce_costs(before)).mean(axis=0)
    for part, share in zip(STAKES, shares, strict=True):
        if share > MAX_DRASTIC:
            yield f"policy.adjust takes nearly all of the {part} from {share:.0%} of the rows."


def _check_names(data: TrainingData, known: Collection[str]) -> None:
    def unknown(names: set[str]) -> Iterator[str]:
        for name in sorted(names.difference(known)):
            hint = "".join(f"; did you mean {quote(n)}" for n in get_close_matches(name, known, 1))
            yield f"{quote(name)} is not a feature of the data set{hint}"

    overlay = data.overlay
    faults = [
        _fault(rule, message)
        for rule, condition in zip(overlay.rules, overlay.conditions, strict=True)
        for message in unknown(condition.inputs)
    ]
    faults += [
        Fault(None, f"policy.adjust.{part}", message)
        for part, formula in overlay.formulas.items()
        for message in unknown(formula.inputs)
    ]
    if faults:
        raise invalid(faults)


def _doubts(condition: Condition, data: TrainingData, seen: dict[str, set]) -> Iterator[str]:
    for name in sorted(condition.inputs):
        if not seen[name]:
            yield f"reads {name!r}, which has no value in the data. So it could not be measured."
    for name, value in condition.compared_values():
        is_category = data.overlay.types[name] == "category" or isinstance(value, str)
        if value in data.overlay.codes.get(name, ()):
            yield (
                f"compares {name!r} with its special value {value}, which is always false. "
                f"Write special({name}, {value})."
            )
        elif is_category and seen[name] and not is_among(value, seen[name]):
            yield f"compares {name!r} with {quote(value)}, which training never saw."


def _example(values: set) -> float | str | None:
    """A value of the same type, on which to try a rule."""
    if not values:
        return None
    if values <= {"true", "false"}:
        return "true"
    return "A" if isinstance(next(iter(values)), str) else 1.5


def _fault(rule: OverlayRule, message: str) -> Fault:
    return Fault(None, "policy.rules", f"in the rule {quote(rule.name)}, {message}")
