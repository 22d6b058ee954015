"""Checking a version's rules and formulas against the data, when the version is made.

These checks are not in the request's schema, since that also reads stored versions' options.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from service.core.compiler import matcher
from service.core.errors import Fault, invalid
from service.core.expressions import EQUALITIES, constants_of
from service.core.formatting import format_number, quote
from service.core.formulas import Condition, CostFormula
from service.core.grades import RISK_GRADE
from service.core.input_rules import InputRule
from service.core.notices import Notice, notice
from service.core.number_formats import PERCENT
from service.core.overlay import RULE_FIGURES, STAKES, OverlayRule
from service.core.spellings import Spellings
from service.core.training_data import TrainingData
from service.core.values import Value
from service.data.reading.summary import Summary
from service.training.formula_checks import FormulaChecker
from service.training.offers import check_offers
from service.training.protection import looks_protected
from service.training.schemas import TrainingOptions

# An adjustment is drastic if it leaves less than the first share to more rows than the second.
MIN_KEPT = 0.05
MAX_DRASTIC = 0.5
# Costs for rows that have none, on which an adjustment is tried.
EXAMPLE_COSTS = np.array([-1.0, 1.0, 0.0, 0.0])
# A threshold above 1, and so many times a fraction's 99th percentile, was meant as a percentage.
FAR_ABOVE = 3


def check_policy(data: TrainingData, summary: Summary, options: TrainingOptions) -> list[Notice]:
    """Raises if a rule or a formula could never do what was meant. Warns of lesser doubts."""
    _check_reads_nothing_protected(data, options)
    derived = dict.fromkeys(data.derived.texts, InputRule("number"))
    checker = _Checker(data, replace(summary, rules=summary.rules | derived))
    overlay = data.overlay
    formulas = {f"policy.adjust.{part}": formula for part, formula in overlay.formulas.items()}
    if options.cost_formula:
        formulas |= CostFormula(**dict(options.cost_formula)).parts
    faults = [
        Fault(None, "policy.rules", f"in the rule {quote(rule.name)}, {problem}")
        for rule, condition in zip(overlay.rules, overlay.conditions, strict=True)
        for problem in checker.problems_of_rule(rule, condition)
    ]
    faults += [
        Fault(None, field, problem)
        for field, formula in formulas.items()
        for problem in checker.formulas.problems(formula)
    ]
    if faults:
        raise invalid(faults)
    warnings = [
        warning
        for rule, condition in zip(overlay.rules, overlay.conditions, strict=True)
        for warning in checker.doubts(rule, condition)
    ]
    warnings += check_offers(data, options)
    return warnings + (_check_adjustments(data) if overlay.adjust else [])


def _check_reads_nothing_protected(data: TrainingData, options: TrainingOptions) -> None:
    """An earlier release's model may have such a feature among its inputs. That stays."""
    allowed = {*data.types, *(options.allow or ())}
    faults = [
        Fault(None, option, notice("reads_protected.by_name", name))
        for option, names in options.inputs_beside_the_model().items()
        for name in sorted(names - allowed)
        if looks_protected(name)
    ]
    if faults:
        raise invalid(faults)


class _Checker:
    """Finds `problems`, which refuse a policy, and `doubts`, which only draw a warning."""

    def __init__(self, data: TrainingData, summary: Summary) -> None:
        self._data = data
        self._summary = summary
        types = dict.fromkeys(summary.ignored) | summary.types
        self.formulas = FormulaChecker(types, data.overlay.orders, bool(data.overlay.grades))
        # The values of each feature that the rules and adjustments read.
        self._values = {
            name: [row[name] for row in data.policy_rows if row.get(name) is not None]
            for name in data.overlay.types
        }

    def problems_of_rule(self, rule: OverlayRule, condition: Condition) -> list[str]:
        if problems := self._problems_with_grade(condition) or self.formulas.problems(condition):
            return problems
        # On the command line, the reason follows a bar, which people take for `or`.
        if rule.reason in self._summary.types.keys() - condition.inputs:
            return [f"the reason is the feature {rule.reason!r}; to test that too, write `or`"]
        examples = {name: self._example(name) for name in condition.inputs}
        figures: dict[str, Value] = {**dict.fromkeys(RULE_FIGURES, 0.5), RISK_GRADE: "A"}
        try:
            condition.check_types(examples, figures)
        except ValueError as problem:
            return [str(problem)]
        return [
            f"{quote(name)} is a fraction, so compare it with {format_number(constant / 100)} for "
            f"{format_number(constant)}%"
            for name, constant in self._percentages(condition)
            if name not in self._values or self._summary.rules[name].unit == PERCENT
        ]

    def _problems_with_grade(self, condition: Condition) -> list[str]:
        if RISK_GRADE not in condition.read_figures:
            return []
        if RISK_GRADE in self.formulas.types:
            return [
                f"{RISK_GRADE} is both the policy's grade and a feature of the data set; write "
                f'feature("{RISK_GRADE}") for the feature, or compare probability_bad for the grade'
            ]
        return list(_misread_grades(condition, list(self._data.overlay.grades)))

    def doubts(self, rule: OverlayRule, condition: Condition) -> Iterator[Notice]:
        for name in sorted(condition.inputs):
            if not self._values[name]:
                yield notice("rule_not_measured", rule.name, feature=name)
        sources = self._data.derived.sources
        if rule.if_unknown != "pass":
            for name in sorted({*sources(condition.inputs)} - {*sources(self._data.types)}):
                yield notice("rule_input_optional", rule.name, feature=name)
        for name, constant in self._percentages(condition):
            figures = {"constant": constant, "fraction": constant / 100}
            yield notice("rule_never_true.fraction", rule.name, feature=name, **figures)
        for link in condition.comparisons():
            found = link.name_and_constants(condition.figures)
            if found and isinstance(link.operator, EQUALITIES):
                yield from self._doubts_of_equality(rule, *found)

    def _doubts_of_equality(
        self, rule: OverlayRule, name: str, constants: list[Value]
    ) -> Iterator[Notice]:
        overlay = self._data.overlay
        seen = set(self._values[name])
        spellings = overlay.spellings.get(name) or Spellings.guessed_from(constants)
        for constant in constants:
            about = {"feature": name, "constant": constant}
            is_text = overlay.types[name] == "category" or isinstance(constant, str)
            if constant in overlay.codes.get(name, ()):
                yield notice("rule_never_true.special", rule.name, **about)
            elif is_text and seen and not any(map(matcher([constant], spellings), seen)):
                yield notice("rule_never_true.unseen", rule.name, **about)
        if missed := sorted(spellings.not_meant_by(constants)):
            yield notice("rule_misses_spelling", rule.name, feature=name, value=missed)

    def _percentages(self, condition: Condition) -> Iterator[tuple[str, float]]:
        """Each fraction that is compared with what can only be a percentage, and that number."""
        for link in condition.comparisons():
            found = link.name_and_constants(())
            if found and not link.caps_at(1):  # the top band of a probability ends there
                name, constants = found
                for constant in constants:
                    if type(constant) in (int, float) and constant >= self._beyond_reach(name):
                        yield name, constant

    def _beyond_reach(self, name: str) -> float:
        """The least threshold that a fraction cannot be meant to reach. Infinite for all else."""
        if name not in self._values:
            return 1 if name == "probability_bad" else np.inf
        if self._summary.types.get(name) != "number" or not self._values[name]:
            return np.inf
        values = np.array(self._values[name], float)
        values = values[~np.isin(values, self._data.overlay.codes.get(name, []))]
        usual = np.quantile(values, 0.99) if len(values) else np.inf
        looks_like_fraction = usual <= 1 and (values % 1).any()
        is_fraction = self._summary.rules[name].unit == PERCENT or looks_like_fraction
        return max(2, FAR_ABOVE * usual) if is_fraction else np.inf

    def _example(self, name: str) -> Value:
        """A value of the same type, on which to try a rule."""
        if not self._values[name]:
            return None
        if self._summary.types[name] == "number":
            return 1.5
        if name in self._data.overlay.orders:
            return self._data.overlay.orders[name][0]
        return "true" if self._data.overlay.spellings[name].is_boolean else "A"


def _misread_grades(condition: Condition, grades: list[str]) -> Iterator[str]:
    """A rule may only ask whether the grade is one of those that exist."""
    for link in condition.comparisons():
        for side, other in ((link.left, link.right), (link.right, link.left)):
            if not (isinstance(side, ast.Name) and side.id == RISK_GRADE):
                continue
            if not isinstance(link.operator, EQUALITIES):
                example = f"{RISK_GRADE} in {tuple(grades[-2:])!r}"
                yield f"{RISK_GRADE} is compared by order; list the grades, as in {example}"
                continue
            for constant in constants_of(other) or ():
                if not Spellings().keys([constant]) & Spellings().keys(grades):
                    yield f"{quote(constant)} is no grade; the grades are {', '.join(grades)}"


def _check_adjustments(data: TrainingData) -> list[Notice]:
    adjusted, errors = data.overlay.adjusted(data.costs_or(EXAMPLE_COSTS), data.policy_rows)
    warnings = list(_drastic_adjustments(data.costs[data.quoted], adjusted[data.quoted]))
    if not errors:
        return warnings
    row, error = next(iter(errors.items()))
    if len(errors) == len(data):
        raise invalid([Fault(None, error.field, f"works for no application: {error}")])
    first = {"row": data.places[row], "cause": str(error)}
    return [*warnings, notice("adjust_fails", error.field, count=len(errors), **first)]


def _drastic_adjustments(before: NDArray, after: NDArray) -> Iterator[Notice]:
    """Such as 0.8 where 0.8 * gain was meant."""
    if not len(before):
        return
    shares = (reduce_costs(after) < MIN_KEPT * reduce_costs(before)).mean(axis=0)
    for part, share in zip(STAKES, shares, strict=True):
        if share > MAX_DRASTIC:
            yield notice("adjust_drastic", part, share=share)
