"""Turning a parsed formula into a function of one application's values.

Each node becomes a closure, once. A part without a result gives an `Unknown`, which passes up
through the others as SQL's null does. Text where a number belongs raises TypeError.
"""

import ast
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from service.core.expressions import (
    EQUALITIES,
    FUNCTIONS,
    ChainLink,
    Parsed,
    feature_name,
    features_in,
    links_of,
    tested_feature,
)
from service.core.spellings import BOOLEAN_WORDS, KnownLevels, Spellings
from service.core.values import Value, as_category, is_number

# A feature that was not sent has no key.
Values = Mapping[str, Value]
# Takes the features, and the figures such as `gain`.
Compiled = Callable[[Values, Values], Any]
Cause = Literal[
    "special", "absent", "null", "division", "arithmetic", "type", "no_boolean", "no_place"
]

ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
SIGNS: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
ORDERS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# Computed numbers that are this close are equal. The difference comes from binary fractions.
SAME_WITHIN = 1e-12
# The decimal digits that a float always keeps.
SIGNIFICANT_DIGITS = 15
TRUTHS = {"true": True, "false": False}
# Of several unknown parts, the most serious is reported. Any cause not listed here has rank 0.
SERIOUSNESS: dict[Cause, int] = {"special": -2, "absent": -1}
CAUSES: dict[Cause, str] = {
    "special": "{names} has the special value {code:.12g}",
    "absent": "{names} was not sent",
    "null": "{names} is missing",
    "division": "there is a division by zero in {names}",
    "arithmetic": "the arithmetic on {names} fails",
    "type": "{names} is of the wrong type; a category is no condition or number",
    "no_boolean": "{names} is neither yes nor no",
    "no_place": "{names} has a level that is not in its order",
}


@dataclass(frozen=True)
class Unknown:
    """Why a formula has no result for these values, although it may have one for others."""

    cause: Cause
    features: Sequence[str]
    code: float = 0.0

    def __str__(self) -> str:
        return self.in_words(repr)

    def in_words(self, called: Callable[[str], str]) -> str:
        names = " and ".join(map(called, self.features)) or "the result"
        return CAUSES[self.cause].format(names=names, code=self.code)


@dataclass(frozen=True)
class Vocabulary:
    """What a formula must know of the features' values."""

    # By feature, the numbers that are codes. Nothing is computed from those.
    codes: Mapping[str, Collection[float]] = field(default_factory=dict)
    spellings: Mapping[str, Spellings] = field(default_factory=dict)
    # Compare text and computed numbers exactly. Decisions of earlier releases are replayed so.
    is_literal: bool = False
    # By category, its levels from low to high.
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def ordered_side(self, link: ChainLink, figures: Collection[str]) -> str | None:
        """The ordered category that a comparison such as `grade < 'C'` is about, if any."""
        names = (feature_name(side, figures) for side in (link.left, link.right))
        return next((name for name in names if name in self.orders), None)

    def places(self, category: str) -> Callable[[Value], int | None]:
        """Gives a level's place in the category's order, from 0. None if it has none."""
        levels = [as_category(level) for level in self.orders[category]]
        known = KnownLevels(levels)
        place_of: dict[Value, int] = {level: place for place, level in enumerate(levels)}
        return lambda value: place_of.get(known.respelled([as_category(value)])[0])


def compile_formula(parsed: Parsed, vocabulary: Vocabulary) -> Compiled:
    """An amount of money takes a special value for the number that it is."""
    compiler = _Compiler(parsed.figures, replace(vocabulary, codes={}), is_condition=False)
    return compiler.value(parsed.tree)


def compile_part(node: ast.expr, vocabulary: Vocabulary) -> Compiled:
    """Of a derived feature. An overflow on the way fails it, as it does in the exports."""
    return _Compiler((), vocabulary, is_condition=False, fails_at_overflow=True).value(node)


def compile_condition(tree: ast.expr, figures: Collection[str], vocabulary: Vocabulary) -> Compiled:
    """As in SQL, `unknown or true` is true, and `unknown and false` is false."""
    return _Compiler(figures, vocabulary, is_condition=True).value(tree)


@dataclass(frozen=True)
class _Compiler:
    figures: Collection[str]
    vocabulary: Vocabulary
    is_condition: bool
    fails_at_overflow: bool = False

    def value(self, node: ast.expr) -> Compiled:
        """Compile any part of a formula."""
        if name := feature_name(node, self.figures):
            return self._operand(name)
        match node:
            case ast.Constant(value=constant):
                return lambda features, figures: constant
            case ast.Name(id=figure):
                return lambda features, figures: figures[figure]
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return self._applied(lambda *values: values, items, node)
        return self._operation(node)

    def _operation(self, node: ast.expr) -> Compiled:
        match node:
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp():
                return self._unary(node)
            case ast.Call():
                return self._call(node)
            case ast.IfExp():
                return self._if_else(node)
            case ast.BoolOp():
                return self._and_or(node)
            case ast.Compare():
                return self._chain(node)
        raise AssertionError(f"Parsed allows no {type(node).__name__}")

    def _read(self, name: str) -> Compiled:
        """Reads a feature. The result is `Unknown` if it is absent, null or a special value."""
        absent = Unknown("absent", [name])
        unknown: dict[Value, Unknown] = {None: Unknown("null", [name])}
        for code in self.vocabulary.codes.get(name, ()):
            unknown[code] = Unknown("special", [name], code)

        def read(features: Values, figures: Values) -> Any:
            if name not in features:
                return absent
            return unknown.get(features[name], features[name])

        return read

    def _operand(self, name: str) -> Compiled:
        """Like `_read`, but text that spells a boolean becomes True or False."""
        read = self._read(name)
        key = str if self.vocabulary.is_literal else self._spellings(name, ()).key

        def operand(features: Values, figures: Values) -> Any:
            value = read(features, figures)
            return TRUTHS.get(key(value), value) if isinstance(value, str) else value

        return operand

    def _truth(self, node: ast.expr) -> Compiled:
        """Compile a part that must be true or false."""
        value = self.value(node)
        no_condition = Unknown("type", features_in(node, self.figures))

        def truth(features: Values, figures: Values) -> bool | Unknown:
            found = value(features, figures)
            if isinstance(found, str):  # as plain text, 'no' would count as true
                return no_condition
            return found if isinstance(found, Unknown) else bool(found)

        return truth

    def _applied(
        self, function: Callable[..., Any], arguments: Sequence[ast.expr], whole: ast.expr
    ) -> Compiled:
        """Apply a function to compiled arguments. One unknown argument makes the result unknown.

        If the function fails, the features in the expression `whole` are named as the cause.
        """
        operands = [self.value(argument) for argument in arguments]
        failed = Unknown("arithmetic", features_in(whole, self.figures))
        divisor = arguments[-1] if arguments else whole
        by_zero = Unknown("division", features_in(divisor, self.figures))
        stops_at_unknown = self.vocabulary.is_literal

        def applied(features: Values, figures: Values) -> Any:
            values = []
            for operand in operands:
                value = operand(features, figures)
                values.append(value)
                if stops_at_unknown and isinstance(value, Unknown):
                    break
            if Unknown in map(type, values):
                return _most_serious(values)
            try:
                return function(*values)
            except ZeroDivisionError:
                return by_zero
            except (ValueError, ArithmeticError):
                return failed

        return applied

    def _unary(self, node: ast.UnaryOp) -> Compiled:
        if isinstance(node.op, ast.Not):
            return _negated(self._truth(node.operand))
        return self._applied(SIGNS[type(node.op)], [node.operand], node)

    def _arithmetic(self, node: ast.BinOp) -> Compiled:
        operation = ARITHMETIC[type(node.op)]
        is_compared = self.is_condition and not self.vocabulary.is_literal
        is_sum = isinstance(node.op, ast.Add | ast.Sub)

        def calculate(left: Any, right: Any) -> float:
            # Floats cannot grow without bound, as repeated text and whole numbers can.
            result = operation(left + 0.0, right + 0.0)
            if is_compared and math.isnan(result):
                raise ArithmeticError
            if self.fails_at_overflow and not math.isfinite(result):
                raise ArithmeticError
            return _as_decimal_sum(result, left, right) if is_compared and is_sum else result

        return self._applied(calculate, [node.left, node.right], node)

    def _call(self, node: ast.Call) -> Compiled:
        """A function such as min(a, b), or else missing(x) or special(x, code)."""
        name = tested_feature(node)
        if name is None:
            assert isinstance(node.func, ast.Name)
            return self._applied(FUNCTIONS[node.func.id], node.args, node)
        if len(node.args) == 1:
            return lambda features, figures: features.get(name) is None
        code = self.value(node.args[1])
        return lambda features, figures: features.get(name) == code(features, figures)

    def _if_else(self, node: ast.IfExp) -> Compiled:
        test = self._truth(node.test)
        branches = {True: self.value(node.body), False: self.value(node.orelse)}

        def if_else(features: Values, figures: Values) -> Any:
            holds = test(features, figures)
            return holds if isinstance(holds, Unknown) else branches[holds](features, figures)

        return if_else

    def _and_or(self, node: ast.BoolOp) -> Compiled:
        # `or` short-circuits at a true part, and `and` at a false one.
        stop_at = isinstance(node.op, ast.Or)
        tests = [self._truth(part) for part in node.values]
        if self.is_condition:
            return partial(_three_valued, tests, stop_at)
        parts = [self.value(part) for part in node.values]
        return partial(_short_circuit, tests, parts, stop_at)

    def _chain(self, node: ast.Compare) -> Compiled:
        links = [self._comparison(link) for link in links_of(node)]
        if len(links) == 1:
            return links[0]
        if self.is_condition and not self.vocabulary.is_literal:
            return partial(_three_valued, links, False)
        return partial(_all_in_turn, links)

    def _comparison(self, link: ChainLink) -> Compiled:
        if not isinstance(link.operator, EQUALITIES):
            return self._order(link)
        equality = self._among_constants(link) or self._equality(link)
        return _negated(equality) if isinstance(link.operator, ast.NotEq | ast.NotIn) else equality

    def _order(self, link: ChainLink) -> Compiled:
        order: Callable[[Any, Any], bool | Unknown] = ORDERS[type(link.operator)]
        if category := self.vocabulary.ordered_side(link, self.figures):
            unplaced = Unknown("no_place", [category])
            order = partial(_order_of_levels, order, self.vocabulary.places(category), unplaced)
        elif self._is_computed(link):
            order = partial(_order_within_rounding, order)
        return self._applied(order, [link.left, link.right], link.left)

    def _equality(self, link: ChainLink) -> Compiled:
        same: Callable[[Any, Any], bool] = _literally_equal
        if not self.vocabulary.is_literal:
            tolerance = SAME_WITHIN if self._is_computed(link) else 0
            same = partial(_loosely_equal, tolerance)

        def is_listed(value: Any, listed: Iterable[Any]) -> bool:
            return any(same(value, item) for item in listed)

        test = is_listed if isinstance(link.operator, ast.In | ast.NotIn) else same
        return self._applied(test, [link.left, link.right], link.left)

    def _among_constants(self, link: ChainLink) -> Compiled | None:
        """For a feature against constants, which become a set. None for any other comparison."""
        found = link.name_and_constants(self.figures)
        if found is None or self.vocabulary.is_literal:
            return None
        name, constants = found
        spellings = self._spellings(name, constants)
        matches: Callable[[Any], bool | Unknown] = matcher(constants, spellings)
        if self.is_condition and spellings.has_only_booleans:
            matches = partial(_unknown_unless_boolean, matches, Unknown("no_boolean", [name]))
        return partial(_test_if_known, matches, self._read(name))

    def _spellings(self, name: str, constants: Collection[Value]) -> Spellings:
        return self.vocabulary.spellings.get(name) or Spellings.guessed_from(constants)

    def _is_computed(self, link: ChainLink) -> bool:
        return not self.vocabulary.is_literal and link.is_computed(self.figures)


def matcher(constants: Collection[Any], spellings: Spellings) -> Callable[[Value], bool]:
    """Tells whether a value is one of the constants: branch == 1 as well as branch == '1'."""
    keys = spellings.keys(constants)
    numbers = {constant for constant in constants if not isinstance(constant, str)}
    numbers |= {float(key) for key in keys if is_number(key)}
    # A boolean also equals its number.
    numbers |= {truth for word, truth in TRUTHS.items() if word in keys}
    keys |= {word for word, truth in TRUTHS.items() if truth in numbers}
    others = spellings.not_meant_by(constants)

    def matches(value: Value) -> bool:
        if isinstance(value, str):
            return spellings.key(value) in keys and value not in others
        return value in numbers

    return matches


def _unknown_unless_boolean(
    matches: Callable[[Any], bool | Unknown], unknown: Unknown, value: Any
) -> bool | Unknown:
    """For a flag, 'maybe' is no answer. It must not pass as a no."""
    if result := matches(value):
        return result
    return False if str(value).casefold() in BOOLEAN_WORDS else unknown


def _test_if_known(
    test: Callable[[Any], bool | Unknown], operand: Compiled, features: Values, figures: Values
) -> bool | Unknown:
    value = operand(features, figures)
    return value if isinstance(value, Unknown) else test(value)


def _negated(truth: Compiled) -> Compiled:
    return partial(_test_if_known, operator.not_, truth)


def _all_in_turn(links: list[Compiled], features: Values, figures: Values) -> bool | Unknown:
    """Whether all links of a chain hold. It stops at the first that is false or unknown."""
    for link in links:
        holds = link(features, figures)
        if holds is not True:
            return holds
    return True


def _three_valued(
    tests: list[Compiled], stop_at: bool, features: Values, figures: Values
) -> bool | Unknown:
    """SQL's three-valued `or` if `stop_at` is true, and its `and` otherwise."""
    unknown = []
    for test in tests:
        holds = test(features, figures)
        if holds is stop_at:
            return stop_at
        if isinstance(holds, Unknown):
            unknown.append(holds)
    return _most_serious(unknown) if unknown else not stop_at


def _short_circuit(
    tests: list[Compiled], parts: list[Compiled], stop_at: bool, features: Values, figures: Values
) -> Any:
    """As in Python, `fee or 25` is the fee unless that is 0."""
    for test, part in zip(tests[:-1], parts, strict=False):
        holds = test(features, figures)
        if isinstance(holds, Unknown):
            return holds
        if holds is stop_at:
            return part(features, figures)
    return parts[-1](features, figures)


def _most_serious(values: Iterable[Any]) -> Unknown:
    unknowns = (value for value in values if isinstance(value, Unknown))
    return max(unknowns, key=lambda unknown: SERIOUSNESS.get(unknown.cause, 0))


def _as_decimal_sum(result: float, left: float, right: float) -> float:
    """A sum without its floating-point error, so that 0.3 - 0.1 - 0.2 is 0."""
    size = max(abs(left), abs(right))
    if not 0 < size < math.inf:
        return result
    return round(result, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(size)))


def _order_of_levels(
    order: Callable[[Any, Any], Any],
    place_of: Callable[[Value], int | None],
    unplaced: Unknown,
    *levels: Value,
) -> bool | Unknown:
    places = list(map(place_of, levels))
    return unplaced if None in places else order(*places)


def _order_within_rounding(order: Callable[[Any, Any], Any], left: Any, right: Any) -> bool:
    are_numbers = not isinstance(left, str) and not isinstance(right, str)
    if are_numbers and math.isclose(left, right, rel_tol=SAME_WITHIN):
        return order(0, 0)
    return order(left, right)


def _literally_equal(left: Any, right: Any) -> bool:
    if isinstance(left, str) or isinstance(right, str):
        return as_category(left) == as_category(right)
    return left == right


def _loosely_equal(tolerance: float, left: Any, right: Any) -> bool:
    if isinstance(left, str) or isinstance(right, str):
        spellings = Spellings(is_boolean=bool in (type(left), type(right)))
        return spellings.keys([left]) == spellings.keys([right])
    return math.isclose(left, right, rel_tol=tolerance)
