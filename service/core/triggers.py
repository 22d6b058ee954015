"""Finding the inputs that made a rule's condition hold.

In `a > 1 or b > 2`, only a comparison that is true has a part in that. Under a `not`, it is the
false ones.
"""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from service.core.compiler import Compiled, Unknown, Values, compile_condition
from service.core.expressions import features_in, figures_in, links_of
from service.core.formulas import Condition

# To see which way a number moves a comparison, it is changed by this share of itself.
NUDGE = 1e-6
# 1 if the comparison holds where its left side is high, and -1 if where it is low.
ORDER_SIGNS: dict[type, int] = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}


class Input(NamedTuple):
    name: str
    # Such as `gain`. A feature may have the same name.
    is_figure: bool


class Row(NamedTuple):
    """One application, as a condition reads it."""

    features: Values
    figures: Values

    def value_of(self, read: Input) -> object:
        return (self.figures if read.is_figure else self.features).get(read.name)

    def with_value(self, read: Input, value: float) -> "Row":
        if read.is_figure:
            return Row(self.features, {**self.figures, read.name: value})
        return Row({**self.features, read.name: value}, self.figures)


class Triggers:
    """A condition, or a part of one, that can say why it is true or false."""

    def __init__(self, condition: Condition, node: ast.expr | None = None) -> None:
        self._node = node = _with_chain_as_and(node or condition.tree)
        self._value = compile_condition(node, condition.figures, condition.vocabulary)
        self._parts = [Triggers(condition, part) for part in _logical_parts(node)]
        self._inputs = _inputs_in(node, condition)
        # Of a comparison such as `<`.
        self._sides: list[Compiled] = []
        self._sign = 0
        if isinstance(node, ast.Compare) and type(node.ops[0]) in ORDER_SIGNS:
            self._sign = ORDER_SIGNS[type(node.ops[0])]
            self._sides = [
                compile_condition(side, condition.figures, condition.vocabulary)
                for side in (node.left, *node.comparators)
            ]

    def find(self, row: Row, safest_figures: Values) -> list[dict[Input, int]]:
        """For a row of which the condition holds, the inputs that make it so, by comparison.

        Each has 1 if it is too high, -1 if it is too low, and otherwise 0. A grade is no number.
        It is too high if the `safest_figures`, those at no risk, would undo its comparison.
        """
        by_inputs: dict[frozenset[Input], dict[Input, int]] = {}
        for test in self._deciding_tests(row):
            found = dict(test._directions(row, safest_figures))
            merged = by_inputs.setdefault(frozenset(found), {})
            for read, direction in found.items():
                # Within a range, such as `1 < x < 5`, the two directions cancel.
                merged[read] = sum({direction, merged.get(read, 0)})
        return [found for found in by_inputs.values() if found]

    def _truth(self, row: Row) -> bool | None:
        try:
            value = self._value(*row)
        except TypeError:  # in a part that the whole condition never reached
            return None
        return None if isinstance(value, Unknown | str) else bool(value)

    def _deciding_tests(self, row: Row) -> list["Triggers"]:
        """The simplest parts that give this one its truth."""
        match self._node:
            case ast.BoolOp():
                truth = self._truth(row)
                parts = [part for part in self._parts if part._truth(row) is truth]
            case ast.IfExp():
                test, if_true, if_false = self._parts
                branch = if_true if test._truth(row) else if_false
                parts = [branch if branch._inputs else test]
            case _ if self._parts:
                parts = self._parts
            case _:
                return [self]
        return [test for part in parts for test in part._deciding_tests(row)]

    def _directions(self, row: Row, safest_figures: Values) -> Iterable[tuple[Input, int]]:
        truth = self._truth(row)
        slopes = {read: self._slope(row, read) for read in self._inputs}
        if any(slopes.values()):
            # An input with no slope, such as the lower one in max(a, b), has no part in it.
            sign = self._sign if truth else -self._sign
            return [(read, sign * slope) for read, slope in slopes.items() if slope]
        is_for_risk = self._truth(Row(row.features, safest_figures)) is not truth
        return [(read, int(read.is_figure and is_for_risk)) for read in self._inputs]

    def _slope(self, row: Row, read: Input) -> int:
        """1 if raising the number raises the left side against the right, -1 if it lowers it."""
        value = row.value_of(read)
        if not self._sides or not isinstance(value, int | float):
            return 0
        step = NUDGE * max(abs(value), 1)
        below = self._margin(row.with_value(read, value - step))
        above = self._margin(row.with_value(read, value + step))
        if below is None or above is None:
            return 0
        return (above > below) - (above < below)

    def _margin(self, row: Row) -> float | None:
        left, right = self._sides
        try:
            return left(*row) - right(*row)
        except (TypeError, OverflowError):  # a side is text, or unknown
            return None


def _with_chain_as_and(node: ast.expr) -> ast.expr:
    if not (isinstance(node, ast.Compare) and len(node.ops) > 1):
        return node
    links = [ast.Compare(left, [operator], [right]) for left, operator, right in links_of(node)]
    return ast.BoolOp(ast.And(), list(links))


def _logical_parts(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BoolOp(values=parts):
            return parts
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return [operand]
        case ast.IfExp():
            return [node.test, node.body, node.orelse]
    return []


def _inputs_in(node: ast.expr, condition: Condition) -> list[Input]:
    features = [Input(name, False) for name in features_in(node, condition.figures)]
    figures = [Input(name, True) for name in figures_in(node, condition.figures)]
    return features + figures
