"""Evaluating a formula on many rows at once, with the results that it gives row by row.

Arithmetic on numbers runs in NumPy. A row with a missing value, a special value or a step that
fails is left to the formula's compiled closure, and so is any part that is not arithmetic.
"""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.core.compiler import Compiled, Values, Vocabulary, compile_part
from service.core.expressions import feature_name, features_in
from service.core.values import FeatureType, Value

# A number's values as floats, with NaN for a missing one. Any other feature's as objects.
Arrays = Mapping[str, NDArray]
# Takes the columns, and a list to which it adds the value of each step.
Step = Callable[[Arrays, list[Any]], Any]

OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
OF_ONE = {"abs": np.abs, "floor": np.floor, "sqrt": np.sqrt, "log": np.log, "exp": np.exp}
OF_SEVERAL = {"min": np.minimum, "max": np.maximum}


class Columnwise:
    """A formula whose result is a number. It reads no figures, such as `gain`."""

    def __init__(self, tree: ast.expr, vocabulary: Vocabulary, numbers: Collection[str]) -> None:
        """`numbers` are the features whose columns will be floats."""
        self._vocabulary = vocabulary
        self._numbers = numbers
        self._in_arrays = self._step(tree)
        self._by_row = self._row_by_row(tree)
        self._inputs = features_in(tree, ())

    def __call__(self, columns: Arrays, rows: int) -> NDArray:
        """Each row's number. It is NaN, or not finite, where the formula has no result."""
        steps: list[Any] = []
        results = np.empty(rows)
        with np.errstate(all="ignore"):
            results[:] = self._in_arrays(columns, steps)
            # A later step may hide a failure, as min(1 / 0, 5) does.
            is_sound = np.isfinite(sum(steps, results))
        if not is_sound.all():
            others = {name: columns[name][~is_sound] for name in self._inputs}
            results[~is_sound] = self._by_row(others, [])
        return results

    def _step(self, node: ast.expr) -> Step:
        name = feature_name(node)
        if name and name in self._numbers:
            return _read(name, list(self._vocabulary.codes.get(name, ())))
        match node:
            case ast.BinOp(left=left, op=operator, right=right):
                return self._applied(OPERATORS[type(operator)], [left, right])
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return self._applied(OPERATORS[type(sign)], [operand])
            case ast.Call(func=ast.Name(id=called), args=[argument]) if called in OF_ONE:
                return self._applied(OF_ONE[called], [argument])
            case ast.Call(func=ast.Name(id=called), args=[_, _, *_]) if called in OF_SEVERAL:
                return self._applied(lambda *values: reduce(OF_SEVERAL[called], values), node.args)
        return self._row_by_row(node)

    def _applied(self, function: Callable[..., Any], arguments: list[ast.expr]) -> Step:
        operands = [self._step(argument) for argument in arguments]

        def applied(columns: Arrays, steps: list[Any]) -> Any:
            values = [operand(columns, steps) for operand in operands]
            steps += values
            return function(*values)

        return applied

    def _row_by_row(self, node: ast.expr) -> Step:
        """Rows that agree in what this part reads are evaluated once."""
        compiled = compile_part(node, self._vocabulary)
        names = features_in(node, ())
        if not names:
            constant = _number_from(compiled, {})
            return lambda columns, steps: constant

        def row_by_row(columns: Arrays, steps: list[Any]) -> NDArray:
            rows = list(zip(*(as_values(columns[name]) for name in names), strict=True))
            results = {
                row: _number_from(compiled, dict(zip(names, row, strict=True))) for row in set(rows)
            }
            return np.array([results[row] for row in rows])

        return row_by_row


def number_features(types: Mapping[str, FeatureType | None]) -> set[str]:
    return {name for name, kind in types.items() if kind == "number"}


def as_array(values: Sequence[Value] | NDArray, kind: FeatureType | None) -> NDArray:
    return np.asarray(values, float if kind == "number" else object)


def as_values(column: NDArray) -> list[Value]:
    """Plain values, with None for a missing one."""
    if column.dtype != object and np.isnan(column).any():
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    return column.tolist()


def _read(name: str, codes: list[float]) -> Step:
    if codes:
        return lambda columns, steps: np.where(np.isin(columns[name], codes), np.nan, columns[name])
    return lambda columns, steps: columns[name]


def _number_from(compiled: Compiled, features: Values) -> float:
    try:
        return compiled(features, {}) + 0.0
    except (TypeError, OverflowError):  # text and an `Unknown` cannot be added to
        return np.nan
