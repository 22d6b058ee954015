"""Arithmetic that cannot fail, as a small tree which SQL and PMML only have to spell.

Every value is a double, or null. A writer may rely on these:

- A `Call` of a null gives null, as it does in SQL and in PMML. No other call can fail, provided
  that `Cases` are tried in order and only the chosen value is computed.
- Only `IsMissing` ever meets a null, and it comes before the other tests of its case.
- Whatever is read twice is short, or else a named step. So the tree grows only as a formula does.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from service.core.values import MAX_NUMBER
from service.models.exports.expressions import IsIn, IsMissing

Function = Literal["+", "-", "*", "/", "pow", "abs", "sqrt", "ln", "exp", "floor"]
Relation = Literal["<", "<=", ">", ">=", "==", "!="]


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Null:
    pass


@dataclass(frozen=True)
class Feature:
    """A number as it was sent, with any code still in it, or the result of an earlier step."""

    name: str


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: tuple["Node", ...]


@dataclass(frozen=True)
class Compare:
    left: "Node"
    relation: Relation
    right: "Node"


@dataclass(frozen=True)
class SameLevel:
    """Whether two categories have the same tidied text, in lower case."""

    first: str
    second: str


@dataclass(frozen=True)
class AllOf:
    tests: tuple["Test", ...]


@dataclass(frozen=True)
class Cases:
    """The value of the first case in which any test is true."""

    cases: tuple[tuple[tuple["Test", ...], "Node"], ...]
    otherwise: "Node"


Node = Number | Null | Feature | Call | Cases
Test = IsMissing | IsIn | Compare | SameLevel | AllOf
# While it is being built, a test may already be decided.
Case = tuple[list[Test | bool], Node]


class Step(NamedTuple):
    name: str
    value: Node


class Sizes(NamedTuple):
    """Bounds on the logarithm of a value's size, unless the value is 0."""

    low: float
    high: float


NULL = Null()
ZERO = Number(0.0)
ONE = Number(1.0)
# Beyond these a double overflows, or underflows to 0. PostgreSQL stops at either.
ANY_DOUBLE = Sizes(-745.0, 709.782712)
ANY_FEATURE = Sizes(ANY_DOUBLE.low, math.log(MAX_NUMBER))
ANY_LOGARITHM = Sizes(-37.0, 7.0)
LARGEST_DOUBLE = math.exp(ANY_DOUBLE.high)
# A longer value gets a name before it is repeated.
MAX_REPEATED_NODES = 7
# SQL Server nests CASE ten deep at most.
MAX_NESTED_CASES = 3
FUNCTIONS: dict[Function, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "pow": math.pow,
    "abs": abs,
    "sqrt": math.sqrt,
    "ln": math.log,
    "exp": math.exp,
    "floor": math.floor,
}
RELATIONS: dict[Relation, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def number(value: float) -> Number | Null:
    return Number(float(value)) if abs(value) <= LARGEST_DOUBLE else NULL


def call(function: Function, *arguments: Node) -> Node:
    """Without a guard. Constants are computed here, since a database does so before any guard."""
    if NULL in arguments:
        return NULL
    constants = [argument.value for argument in arguments if isinstance(argument, Number)]
    if len(constants) < len(arguments):
        return Call(function, arguments)
    try:
        return number(FUNCTIONS[function](*constants))
    except (ArithmeticError, ValueError):
        return NULL


def compare(left: Node, relation: Relation, right: Node) -> Test | bool:
    if NULL in (left, right):
        return False
    if isinstance(left, Number) and isinstance(right, Number):
        return RELATIONS[relation](left.value, right.value)
    return Compare(left, relation, right)


def all_of(*tests: Test | bool) -> Test | bool:
    if False in tests:
        return False
    undecided = tuple(test for test in tests if not isinstance(test, bool))
    if len(undecided) > 1:
        return AllOf(undecided)
    return undecided[0] if undecided else True


def first_of(*cases: Case, otherwise: Node) -> Node:
    """`Cases`, without the tests that are already decided."""
    kept = []
    for tests, value in cases:
        if True in tests:
            otherwise = value
            break
        undecided = tuple(test for test in tests if not isinstance(test, bool))
        if undecided:
            kept.append((undecided, value))
    if isinstance(otherwise, Cases):
        kept += otherwise.cases
        otherwise = otherwise.otherwise
    # SQL Server refuses a CASE whose every value is null.
    if all(value == otherwise for _, value in kept):
        return otherwise
    return Cases(tuple(kept), otherwise)


def null_if_missing(*operands: Node) -> Case:
    """The first case of any guard. The operands must be `repeatable`."""
    if NULL in operands:
        return [True], NULL
    names = dict.fromkeys(name for operand in operands for name in names_in(operand))
    return [IsMissing(name) for name in names], NULL


def names_in(tree: Node | Test) -> Iterator[str]:
    """The features and steps that it reads."""
    for part in _walk(tree):
        match part:
            case Feature(name) | IsMissing(name) | IsIn(name):
                yield name
            case SameLevel(first, second):
                yield from (first, second)


def _walk(tree: Node | Test) -> Iterator[Node | Test]:
    yield tree
    for part in _parts(tree):
        yield from _walk(part)


def _parts(tree: Node | Test) -> tuple[Node | Test, ...]:
    match tree:
        case Call(_, parts) | AllOf(parts):
            return parts
        case Compare(left, _, right):
            return left, right
        case Cases(cases, otherwise):
            return *(part for tests, value in cases for part in (*tests, value)), otherwise
    return ()


def _nested_cases(tree: Node | Test) -> int:
    return isinstance(tree, Cases) + max(map(_nested_cases, _parts(tree)), default=0)


class Calculation:
    """Builds guarded operations, and collects the steps that they name."""

    def __init__(self, taken_names: Collection[str]) -> None:
        self.steps: list[Step] = []
        self._taken_names = set(taken_names)
        self._named: dict[Node, Feature] = {}
        self._step_sizes: dict[str, Sizes] = {}

    def define(self, name: str, value: Node) -> None:
        """Add a feature, which is null beyond MAX_NUMBER."""
        if self._sizes(value).high > ANY_FEATURE.high:
            value = self.repeatable(value)
            is_beyond = compare(call("abs", value), ">", Number(MAX_NUMBER))
            value = first_of(null_if_missing(value), ([is_beyond], NULL), otherwise=value)
        self.steps.append(Step(name, value))

    def repeatable(self, value: Node) -> Node:
        """Either a name, or a short formula that is null only if a name in it is."""
        is_short = len(list(_walk(value))) <= MAX_REPEATED_NODES
        return value if is_short and not _nested_cases(value) else self._name(value)

    def shallow(self, value: Node) -> Node:
        return value if _nested_cases(value) <= MAX_NESTED_CASES else self._name(value)

    def sum(self, left: Node, sign: Literal["+", "-"], right: Node) -> Node:
        if self._sizes(call(sign, left, right)).high < ANY_DOUBLE.high:
            return call(sign, left, right)
        left = self.repeatable(left)
        right = self.repeatable(right)
        room = call("-", Number(LARGEST_DOUBLE), call("abs", left))
        overflows = compare(call("abs", right), ">", room)
        return first_of(
            null_if_missing(left, right), ([overflows], NULL), otherwise=call(sign, left, right)
        )

    def product(self, left: Node, right: Node) -> Node:
        sizes = self._sizes(call("*", left, right))
        if sizes.low >= ANY_DOUBLE.low and sizes.high <= ANY_DOUBLE.high:
            return call("*", left, right)
        left = self.repeatable(left)
        right = self.repeatable(right)
        return first_of(
            null_if_missing(left, right),
            ([compare(left, "==", ZERO), compare(right, "==", ZERO)], ZERO),
            *_beyond_doubles(call("+", _log_size(left), _log_size(right)), sizes),
            otherwise=call("*", left, right),
        )

    def quotient(self, left: Node, right: Node) -> Node:
        left = self.repeatable(left)
        right = self.repeatable(right)
        result = call("/", left, right)
        return first_of(
            null_if_missing(left, right),
            ([compare(right, "==", ZERO)], NULL),
            ([compare(left, "==", ZERO)], ZERO),
            *_beyond_doubles(call("-", _log_size(left), _log_size(right)), self._sizes(result)),
            otherwise=result,
        )

    def power(self, base: Node, exponent: Node) -> Node:
        base = self.repeatable(base)
        exponent = self.repeatable(exponent)
        log_size = self.repeatable(self.product(exponent, self.logarithm(call("abs", base))))
        is_zero = compare(base, "==", ZERO)
        is_fraction = compare(exponent, "!=", call("floor", exponent))
        return first_of(
            null_if_missing(base, exponent),
            ([compare(exponent, "==", ZERO)], ONE),
            ([all_of(is_zero, compare(exponent, ">", ZERO))], ZERO),
            null_if_missing(log_size),
            ([all_of(compare(base, "<", ZERO), is_fraction)], NULL),
            *_beyond_doubles(log_size),
            otherwise=call("pow", base, exponent),
        )

    def exponential(self, value: Node) -> Node:
        value = self.repeatable(value)
        guards = _beyond_doubles(value)
        return first_of(null_if_missing(value), *guards, otherwise=call("exp", value))

    def logarithm(self, value: Node) -> Node:
        return self._unless_zero_is(">=", "ln", value)

    def square_root(self, value: Node) -> Node:
        return self._unless_zero_is(">", "sqrt", value)

    def extreme(self, relation: Literal["<=", ">="], values: list[Node]) -> Node:
        """The least or the greatest. Databases disagree on what LEAST makes of a null."""
        if len(values) == 1:
            return values[0]
        middle = len(values) // 2
        first = self.repeatable(self.extreme(relation, values[:middle]))
        second = self.repeatable(self.extreme(relation, values[middle:]))
        first_wins = compare(first, relation, second)
        return first_of(null_if_missing(first, second), ([first_wins], first), otherwise=second)

    def _unless_zero_is(self, relation: Relation, function: Function, value: Node) -> Node:
        value = self.repeatable(value)
        fails = compare(ZERO, relation, value)
        return first_of(null_if_missing(value), ([fails], NULL), otherwise=call(function, value))

    def _name(self, value: Node) -> Feature:
        if value not in self._named:
            name = f"step {len(self._named) + 1}"
            while name in self._taken_names:
                name += "_"
            self.steps.append(Step(name, value))
            self._named[value] = Feature(name)
            self._step_sizes[name] = self._sizes(value)
        return self._named[value]

    def _sizes(self, value: Node) -> Sizes:
        """They show which guards are not needed, as for 12 * installment."""
        match value:
            case Number(constant) if constant:
                return Sizes(math.log(abs(constant)), math.log(abs(constant)))
            case Feature(name):
                return self._step_sizes.get(name, ANY_FEATURE)
            case Call(function, arguments):
                return _sizes_of_result(function, *map(self._sizes, arguments))
            case Cases(cases, otherwise):
                outcomes = [otherwise, *(outcome for _, outcome in cases)]
                lows, highs = zip(*map(self._sizes, outcomes), strict=True)
                return Sizes(max(min(lows), ANY_DOUBLE.low), min(max(highs), ANY_DOUBLE.high))
        return Sizes(0.0, 0.0)


def _sizes_of_result(function: Function, first: Sizes, second: Sizes = ANY_DOUBLE) -> Sizes:
    by_function = {
        "+": Sizes(ANY_DOUBLE.low, max(first.high, second.high) + math.log(2)),
        "*": Sizes(first.low + second.low, first.high + second.high),
        "/": Sizes(first.low - second.high, first.high - second.low),
        "abs": first,
        "sqrt": Sizes(first.low / 2, first.high / 2),
        "ln": ANY_LOGARITHM,
    }
    return by_function.get("+" if function == "-" else function, ANY_DOUBLE)


def _log_size(value: Node) -> Node:
    return call("ln", call("abs", value))


def _beyond_doubles(log_size: Node, sizes: Sizes | None = None) -> Iterator[Case]:
    """Overflow gives null and underflow 0, unless the result's `sizes` rule them out."""
    if sizes is None or sizes.high > ANY_DOUBLE.high:
        yield [compare(log_size, ">", Number(ANY_DOUBLE.high))], NULL
    if sizes is None or sizes.low < ANY_DOUBLE.low:
        yield [compare(log_size, "<", Number(ANY_DOUBLE.low))], ZERO
