"""Formulas on an application's features: amounts of money, and the conditions of policy rules."""

import ast
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from service.core.compiler import (
    Compiled,
    Unknown,
    Values,
    Vocabulary,
    compile_condition,
    compile_formula,
)
from service.core.costs import MAX_MONEY, FourCosts, from_gain_and_loss
from service.core.expressions import Parsed

NOT_A_NUMBER = "the formula treats text as a number, or misuses a function"


class Expression(Parsed):
    """A parsed formula with the vocabulary to compile it. It is compiled on first use."""

    def __init__(
        self, text: str, figures: Collection[str] = (), vocabulary: Vocabulary | None = None
    ) -> None:
        super().__init__(text, figures)
        self.vocabulary = vocabulary or Vocabulary()


class Formula(Expression):
    """An amount of money."""

    def __call__(
        self, features: Values, figures: Values | None = None, clip: bool = False
    ) -> float:
        """Raises ValueError, with the cause, unless the result is a usable amount.

        With `clip`, a result below 0 counts as 0.
        """
        try:
            result = self._compiled(features, figures or {})
            if isinstance(result, Unknown):
                raise ValueError(f"the formula has no result: {result}")
            amount = result + 0.0
        except TypeError:
            raise ValueError(NOT_A_NUMBER) from None
        except OverflowError as error:
            raise ValueError(f"the formula has no result: {error}") from None
        if clip and isinstance(amount, float) and amount < 0:
            return 0.0
        return _usable(amount)

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_formula(self, self.vocabulary)


class Condition(Expression):
    EXAMPLE = "a condition such as age < 18 or (grade == 'E' and debt_ratio > 0.4)"

    def __call__(self, features: Values, figures: Values) -> bool | Unknown:
        """Whether it holds, or why that is not known."""
        try:
            result = self._compiled(features, figures)
        except TypeError:
            return self._wrong_type
        if isinstance(result, str):
            return self._wrong_type
        return result if isinstance(result, Unknown) else bool(result)

    def check_types(self, features: Values, figures: Values) -> None:
        """Try each part on values of the right types. Raises ValueError if one makes no sense."""
        for part in self._tests():
            try:
                result = compile_condition(part, self.figures, self.vocabulary)(features, figures)
            except TypeError:
                raise ValueError(f"{NOT_A_NUMBER}, in `{ast.unparse(part)}`") from None
            if not isinstance(result, bool | Unknown):
                raise ValueError(
                    f"`{ast.unparse(part)}` is no condition; compare it, as in age < 18 or "
                    "grade == 'A'"
                )

    def _tests(self) -> Iterator[ast.expr]:
        """The parts that must be true or false."""
        yield self.tree
        for node in ast.walk(self.tree):
            if isinstance(node, ast.BoolOp):
                yield from node.values
            elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                yield node.operand

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_condition(self.tree, self.figures, self.vocabulary)

    @cached_property
    def _wrong_type(self) -> Unknown:
        return Unknown("type", sorted(self.inputs))


def _usable(amount: Any) -> float:
    if isinstance(amount, float) and 0 <= amount <= MAX_MONEY:
        return amount
    raise ValueError(f"the formula gives {amount}, but must give a finite amount, zero or more")


class FormulaError(ValueError):
    def __init__(self, field: str, cause: ValueError) -> None:
        super().__init__(str(cause))
        self.field = field


class CostFormula:
    """The formulas that give an application's gain and loss from its features."""

    def __init__(self, gain: str, loss: str, vocabulary: Vocabulary | None = None) -> None:
        self.parts = {
            "cost_formula.gain": Formula(gain, vocabulary=vocabulary),
            "cost_formula.loss": Formula(loss, vocabulary=vocabulary),
        }
        self.inputs = {name for formula in self.parts.values() for name in formula.inputs}

    def costs(self, rows: Iterable[Values]) -> Iterator[FourCosts | FormulaError]:
        """Each row's four costs, or the error that its features cause."""
        return map(self._costs_of, rows)

    def _costs_of(self, features: Values) -> FourCosts | FormulaError:
        stakes = []
        for field, formula in self.parts.items():
            try:
                stakes.append(formula(features))
            except ValueError as error:
                return FormulaError(field, error)
        return from_gain_and_loss(*stakes)
