"""Formulas on an application's features: amounts of money, and the conditions of policy rules."""

import ast
from collections.abc import Iterable, Iterator
from itertools import permutations, tee
from typing import Any

from service.domain.costs import MAX_MONEY, FourCosts, from_gain_and_loss
from service.domain.expressions import (
    Codes,
    ConditionEvaluator,
    Evaluator,
    Parsed,
    Unknown,
    Values,
    feature_name,
)
from service.domain.values import Value

EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
NOT_A_NUMBER = "the formula treats text as a number, or misuses a function"


class Formula(Parsed):
    """An amount of money."""

    def __call__(self, features: Values) -> float:
        """Raises ValueError, with the cause, unless the result is a usable amount."""
        [amount] = self.amounts([(features, {})])
        if isinstance(amount, ValueError):
            raise amount
        return amount

    def amounts(
        self, rows: Iterable[tuple[Values, Values]], clip: bool = False
    ) -> Iterator[float | ValueError]:
        """For each row's features and figures. With `clip`, a result below 0 counts as 0."""
        evaluator = Evaluator()
        for features, figures in rows:
            try:
                amount = evaluator.result(self._tree, features, figures) + 0.0
            except TypeError:
                yield ValueError(NOT_A_NUMBER)
            except (Unknown, OverflowError) as error:
                yield ValueError(f"the formula has no result: {error}")
            else:
                yield _usable(0.0 if clip and isinstance(amount, float) and amount < 0 else amount)


class Condition(Parsed):
    EXAMPLE = "a condition such as age < 18 or (grade == 'E' and debt_ratio > 0.4)"

    def truths(
        self, rows: Iterable[tuple[Values, Values]], codes: Codes
    ) -> Iterator[bool | Unknown]:
        """For each row's features and figures: whether it holds, or why that is not known."""
        evaluator = ConditionEvaluator(codes)
        for features, figures in rows:
            try:
                yield bool(evaluator.result(self._tree, features, figures))
            except TypeError:
                yield Unknown(NOT_A_NUMBER)
            except ValueError as error:
                yield Unknown(error)

    def check_types(self, features: Values, figures: Values) -> None:
        """Try each part on values of the right types. Raises ValueError if one makes no sense."""
        evaluator, parts = ConditionEvaluator({}), [self._tree]
        for node in ast.walk(self._tree):
            parts += node.values if isinstance(node, ast.BoolOp) else []
            parts += [node.operand] if isinstance(getattr(node, "op", None), ast.Not) else []  # type: ignore[attr-defined]
        for part in parts:
            try:
                is_a_test = isinstance(evaluator.result(part, features, figures), bool)
            except TypeError:
                raise ValueError(NOT_A_NUMBER) from None
            except Unknown:
                continue
            if not is_a_test:
                raise ValueError(
                    f"`{ast.unparse(part)}` is no condition; compare it, as in age < 18 or "
                    "grade == 'A'"
                )

    def compared_values(self) -> Iterator[tuple[str, Value]]:
        """Each feature that is tested for being a constant, with that constant."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], EQUALITIES):
                for one, other in permutations([node.left, node.comparators[0]]):
                    if (name := feature_name(one)) in self.inputs:
                        yield from ((name, each) for each in _constants(other))


def _usable(amount: Any) -> float | ValueError:
    if isinstance(amount, float) and 0 <= amount <= MAX_MONEY:
        return amount
    return ValueError(f"the formula gives {amount}, but must give a finite amount, zero or more")


class FormulaError(ValueError):
    def __init__(self, field: str, cause: ValueError) -> None:
        super().__init__(str(cause))
        self.field = field


class CostFormula:
    def __init__(self, gain: str, loss: str) -> None:
        self._gain, self._loss = Formula(gain), Formula(loss)
        self.inputs = self._gain.inputs | self._loss.inputs

    def costs(self, rows: Iterable[Values]) -> Iterator[FourCosts | FormulaError]:
        """For each row's features."""
        for_gain, for_loss = tee((features, dict[str, Value]()) for features in rows)
        amounts = zip(self._gain.amounts(for_gain), self._loss.amounts(for_loss), strict=True)
        for gain, loss in amounts:
            if isinstance(gain, ValueError):
                yield FormulaError("cost_formula.gain", gain)
            elif isinstance(loss, ValueError):
                yield FormulaError("cost_formula.loss", loss)
            else:
                yield from_gain_and_loss(gain, loss)


def _constants(node: ast.expr) -> list[Any]:
    try:
        value = ast.literal_eval(node)
    except ValueError:
        return []
    return list(value) if isinstance(value, tuple | list) else [value]
