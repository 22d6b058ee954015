"""The mistakes that any formula can have: a rule's, a cost's or a derived feature's."""

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from service.core.compiler import Vocabulary
from service.core.expressions import EQUALITIES, ChainLink, Parsed, constants_of, feature_name
from service.core.formatting import quote
from service.core.grades import RISK_GRADE
from service.core.values import FeatureType

# Words that people take for constants, and what to write instead.
NOT_CONSTANTS = {"true": "True", "false": "False", "null": "missing(x)", "none": "missing(x)"}


@dataclass(frozen=True)
class FormulaChecker:
    # Of every feature that a formula may name.
    types: Mapping[str, FeatureType | None]
    # By category, its levels from low to high.
    orders: Mapping[str, Sequence[str]]
    has_grades: bool = False

    def problems(self, formula: Parsed) -> list[str]:
        """Those that mean it could never do what was meant."""
        if unknown := list(self._unknown_names(formula)):
            return unknown
        number = formula.split_number()
        if number and "." in number:
            return [
                f"{number} is read as {float(number):g}; write that, or {number.replace('.', '')}"
            ]
        if number:
            return [
                f"the comma in {number} makes two numbers of it; write one number without a comma. "
                "In a list, put a space after the comma"
            ]
        by_order = (
            link for link in formula.comparisons() if not isinstance(link.operator, EQUALITIES)
        )
        problems = (self._problem_with_order(link, formula.figures) for link in by_order)
        return list(dict.fromkeys(filter(None, problems)))

    def _unknown_names(self, formula: Parsed) -> Iterator[str]:
        for name in sorted(formula.inputs.difference(self.types)):
            if name.lower() in NOT_CONSTANTS:
                yield f"write {NOT_CONSTANTS[name.lower()]} for {name}"
            elif name == RISK_GRADE and self.has_grades:
                yield f"{RISK_GRADE} can only be compared with a grade, and only in a rule"
            elif name == RISK_GRADE:
                yield f"{RISK_GRADE} is read, but the policy has no grades"
            elif close := get_close_matches(name, self.types, 1):
                yield f"{quote(name)} is not a feature of the data set; did you mean {close[0]!r}"
            else:
                yield f"{quote(name)} is not a feature of the data set; if it is text, quote it"

    def _problem_with_order(self, link: ChainLink, figures: Collection[str]) -> str | None:
        """For a comparison such as `<`."""
        sides = (link.left, link.right)
        category = Vocabulary(orders=self.orders).ordered_side(link, figures)
        if category:
            problems = (self._problem_with_level(category, side, figures) for side in sides)
            return next(filter(None, problems), None)
        if all(self._is_text(side, figures) for side in sides):
            return (
                "text is compared by order, but this category was given none; give it an order "
                "when you train, or list the values, as in grade in ('D', 'E')"
            )
        return None

    def _problem_with_level(
        self, category: str, side: ast.expr, figures: Collection[str]
    ) -> str | None:
        levels = self.orders[category]
        constants = constants_of(side)
        if constants and Vocabulary(orders=self.orders).places(category)(constants[0]) is None:
            listed = ", ".join(levels)
            return f"{quote(constants[0])} is not in the order of {quote(category)}: {listed}"
        if not constants and self.orders.get(feature_name(side, figures) or "") != levels:
            return f"compare {quote(category)} with one of its levels, such as {levels[-1]!r}"
        return None

    def _is_text(self, side: ast.expr, figures: Collection[str]) -> bool:
        if name := feature_name(side, figures):
            return self.types.get(name) == "category"
        return isinstance(side, ast.Constant) and isinstance(side.value, str)
