"""The language of formulas: what they may hold, and how they are evaluated."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from simpleeval import DEFAULT_OPERATORS, InvalidExpression, SimpleEval

from service.domain.values import Value, as_category

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
}
ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
SYNTAX = (
    *ARITHMETIC,
    *(ast.BinOp, ast.UnaryOp, ast.USub, ast.UAdd, ast.Call, ast.Name, ast.Load, ast.Constant),
    *(ast.IfExp, ast.BoolOp, ast.And, ast.Or, ast.Not),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.In, ast.NotIn, ast.Tuple, ast.List),
)
MAX_NODES = 300

Values = Mapping[str, Value]
# By feature, the numbers that are codes.
Codes = Mapping[str, Collection[float]]


def _on_floats(operation: Callable[[float, float], float]) -> Callable[[Any, Any], float]:
    """Floats cannot grow without bound, as repeated text and whole numbers can."""
    return lambda a, b: operation(a + 0.0, b + 0.0)


def _equal(a: Any, b: Any) -> bool:
    """A category equals every spelling of itself: branch == 1 as well as branch == '1'."""
    if isinstance(a, str) or isinstance(b, str):
        return as_category(a) == as_category(b)
    return a == b


class _Level(str):
    """A category's value. As plain text, 'no' would count as true."""

    def __bool__(self) -> bool:
        raise ValueError("a category is no condition; compare it, as in grade == 'A'")


OPERATORS = {
    **DEFAULT_OPERATORS,
    **{node: _on_floats(function) for node, function in ARITHMETIC.items()},
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: not _equal(a, b),
    ast.In: lambda a, listed: any(_equal(a, each) for each in listed),
    ast.NotIn: lambda a, listed: not any(_equal(a, each) for each in listed),
}


class Unknown(ValueError):
    """A formula has no result for these values, although it may have one for others."""


class Evaluator(SimpleEval):
    """Making one takes longer than a formula does, so it is kept for many rows."""

    def __init__(self) -> None:
        super().__init__(OPERATORS, FUNCTIONS)
        self._call_function = self.nodes[ast.Call]
        self.nodes |= {ast.Name: self._name, ast.Call: self._call}
        self.nodes |= dict.fromkeys((ast.Tuple, ast.List), self._list)
        self._features: Values = {}
        self._figures: Values = {}

    def result(self, tree: ast.expr, features: Values, figures: Values) -> Any:
        """Raises TypeError if the formula makes no sense, and Unknown if it has no result."""
        self._features, self._figures = features, figures
        try:
            return self._eval(tree)
        except (ValueError, ArithmeticError, InvalidExpression) as error:
            raise Unknown(error) from None

    def _feature(self, name: str) -> Value:
        value = self._features.get(name)
        if value is None:
            raise Unknown(f"{name!r} is missing")
        if isinstance(value, str):
            return value == "true" if value in ("true", "false") else _Level(value)
        return value

    def _name(self, node: ast.Name) -> Value:
        return self._figures[node.id] if node.id in self._figures else self._feature(node.id)

    def _call(self, node: ast.Call) -> Any:
        if name := feature_name(node):
            return self._feature(name)
        if name := _tested_feature(node):
            wanted = self._eval(node.args[1]) if node.args[1:] else None
            return self._features.get(name) == wanted
        return self._call_function(node)

    def _list(self, node: ast.Tuple | ast.List) -> list[Any]:
        return [self._eval(each) for each in node.elts]


class ConditionEvaluator(Evaluator):
    """As in SQL, `unknown or true` is true, and `unknown and false` is false."""

    def __init__(self, codes: Codes) -> None:
        super().__init__()
        self.nodes[ast.BoolOp], self._codes = self._and_or, codes

    def _feature(self, name: str) -> Value:
        value = super()._feature(name)
        if value in self._codes.get(name, ()):
            raise Unknown(f"{name!r} has the special value {value:.12g}")
        return value

    def _and_or(self, node: ast.BoolOp) -> bool:
        settling, unknown = isinstance(node.op, ast.Or), None
        for part in node.values:
            try:
                if bool(self._eval(part)) is settling:
                    return settling
            except (ValueError, ArithmeticError) as error:
                unknown = unknown or error
        if unknown:
            raise unknown
        return not settling


class Parsed:
    """Features are named bare, or as feature("Loan amount").

    A bare name among the `figures`, such as `gain`, is no feature. The caller gives its value.
    """

    EXAMPLE = "arithmetic such as 0.5 * amount"

    def __init__(self, text: str, figures: Collection[str] = ()) -> None:
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ValueError(f"is not a formula; write {self.EXAMPLE}") from None
        nodes = list(ast.walk(self._tree))
        if len(nodes) > MAX_NODES:
            raise ValueError("is too long; compute part of it as a feature")
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        is_known = all(isinstance(node, SYNTAX) for node in nodes) and _lists_follow_in(nodes)
        if not is_known or not all(map(_is_allowed, calls)):
            raise ValueError(
                "may hold only features, numbers, + - * / **, comparisons, `x in [a, b]`, "
                '`a if test else b`, feature("name"), missing(x), special(x, code) and '
                f"{', '.join(FUNCTIONS)}"
            )
        if any(isinstance(node, ast.Constant) and node.value is None for node in nodes):
            raise ValueError("cannot compare with None; write missing(x)")
        called = [call.func for call in calls]
        self.inputs = {
            name for node in nodes if node not in called and (name := feature_name(node, figures))
        }
        self.inputs |= {name for call in calls if (name := _tested_feature(call))}


def is_among(constant: Value, levels: Iterable[Value]) -> bool:
    """Whether a formula would find one of a category's levels equal to the constant."""
    as_read = (each == "true" if each in ("true", "false") else each for each in levels)
    return any(_equal(each, constant) for each in as_read if each is not None)


def feature_name(node: ast.AST, figures: Collection[str] = ()) -> str | None:
    match node:
        case ast.Name(id=name) if name not in figures:
            return name
        case ast.Call(func=ast.Name(id="feature"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def _tested_feature(call: ast.Call) -> str | None:
    match call:
        case ast.Call(func=ast.Name(id="missing"), args=[feature]):
            return feature_name(feature)
        case ast.Call(func=ast.Name(id="special"), args=[feature, _]):
            return feature_name(feature)
    return None


def _is_allowed(call: ast.Call) -> bool:
    is_function = isinstance(call.func, ast.Name) and call.func.id in FUNCTIONS
    return bool(is_function or feature_name(call) or _tested_feature(call))


def _lists_follow_in(nodes: list[ast.AST]) -> bool:
    """Whether every `in` is followed by a list, and lists stand nowhere else."""
    after_in = {
        operand
        for node in nodes
        if isinstance(node, ast.Compare)
        for operation, operand in zip(node.ops, node.comparators, strict=True)
        if isinstance(operation, ast.In | ast.NotIn)
    }
    return after_in == {node for node in nodes if isinstance(node, ast.Tuple | ast.List)}
