"""Costs computed from an application's features."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from simpleeval import DEFAULT_OPERATORS, InvalidExpression, SimpleEval

from service.domain.costs import MAX_MONEY, FourCosts, from_gain_and_loss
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
)
MAX_NODES = 300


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
}


class Formula:
    """Arithmetic on features, named bare or as feature("Loan amount")."""

    def __init__(self, text: str) -> None:
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ValueError("is not a formula; write arithmetic such as 0.5 * amount") from None
        nodes = list(ast.walk(self._tree))
        if len(nodes) > MAX_NODES:
            raise ValueError("is too long; compute part of it as a feature")
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        if not all(isinstance(node, SYNTAX) for node in nodes) or not all(map(_is_allowed, calls)):
            raise ValueError(
                "may hold only features, numbers, + - * / **, comparisons, `a if test else b`, "
                f'feature("name") and {", ".join(FUNCTIONS)}'
            )
        called = [call.func for call in calls]
        self.inputs = {
            node.id for node in nodes if isinstance(node, ast.Name) and node not in called
        }
        self.inputs |= {name for call in calls if (name := _quoted_feature(call))}

    def __call__(self, features: Mapping[str, Value]) -> float:
        """Raises ValueError, with the cause, unless the result is a usable amount."""

        def feature(name: str) -> Value:
            value = features.get(name)
            if value is None:
                raise ValueError(f"{name!r} is missing")
            if value in ("true", "false"):
                return value == "true"
            return _Level(value) if isinstance(value, str) else value

        evaluator = SimpleEval(
            OPERATORS, {**FUNCTIONS, "feature": feature}, lambda node: feature(node.id)
        )
        try:
            amount = evaluator.eval("", previously_parsed=self._tree) + 0.0
        except TypeError:
            raise ValueError("the formula treats text as a number, or misuses a function") from None
        except (ValueError, ArithmeticError, InvalidExpression) as error:
            raise ValueError(f"the formula has no result: {error}") from None
        if not (isinstance(amount, float) and 0 <= amount <= MAX_MONEY):
            raise ValueError(
                f"the formula gives {amount}, but must give a finite amount, zero or more"
            )
        return amount


class FormulaError(ValueError):
    def __init__(self, part: str, cause: ValueError) -> None:
        super().__init__(str(cause))
        self.field = f"cost_formula.{part}"


class CostFormula:
    def __init__(self, gain: str, loss: str) -> None:
        self._parts = {"gain": Formula(gain), "loss": Formula(loss)}
        self.inputs = self._parts["gain"].inputs | self._parts["loss"].inputs

    def costs(self, features: Mapping[str, Value]) -> FourCosts:
        amounts = {}
        for part, formula in self._parts.items():
            try:
                amounts[part] = formula(features)
            except ValueError as error:
                raise FormulaError(part, error) from None
        return from_gain_and_loss(**amounts)


def _quoted_feature(call: ast.Call) -> str | None:
    match call:
        case ast.Call(func=ast.Name(id="feature"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def _is_allowed(call: ast.Call) -> bool:
    return bool(_quoted_feature(call)) or (
        isinstance(call.func, ast.Name) and call.func.id in FUNCTIONS
    )
