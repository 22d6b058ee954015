"""A version's derived features as `steps`, which give what `core.compiler` does.

A condition is 1 or 0. What a category's level means in a formula is asked of the compiler itself.
"""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from service.core.compiler import SAME_WITHIN, Unknown, compile_part
from service.core.derived import Derivation
from service.core.errors import Conflict
from service.core.expressions import (
    EQUALITIES,
    ChainLink,
    constants_of,
    feature_name,
    features_in,
    links_of,
    tested_feature,
)
from service.core.spellings import TRUTH_OF
from service.core.values import Value, as_category, is_number
from service.models.artefacts import Artefact
from service.models.exports.expressions import IsIn, IsMissing, tests_by_level
from service.models.exports.steps import (
    NULL,
    ONE,
    ZERO,
    Calculation,
    Case,
    Feature,
    Node,
    Number,
    Relation,
    SameLevel,
    Step,
    Test,
    all_of,
    call,
    compare,
    first_of,
    names_in,
    null_if_missing,
    number,
)

RELATIONS: dict[type, Relation] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
# Stands for a level that is neither true nor false.
NEITHER = -1.0


def derivation_steps(artefact: Artefact, features: Iterable[str]) -> list[Step]:
    """The steps, in order, that compute the derived ones among these features.

    A derived feature's step has its name. No other step has the name of any feature.
    Raises Conflict for a formula that only the service can compute.
    """
    formulas = artefact.derived.formulas
    wanted = set(features)
    needed = artefact.derived.upstream(wanted)
    calculation = Calculation({*artefact.rules, *formulas})
    for name, formula in formulas.items():
        if name in needed:
            lowering = _Lowering(name, formula, artefact, calculation)
            calculation.define(name, lowering.value(formula.tree))
    return _steps_behind(wanted, calculation.steps)


def _steps_behind(names: set[str], steps: list[Step]) -> list[Step]:
    read = set(names)
    for step in reversed(steps):
        if step.name in read:
            read.update(names_in(step.value))
    return [step for step in steps if step.name in read]


@dataclass(frozen=True)
class _Lowering:
    name: str
    formula: Derivation
    artefact: Artefact
    calculation: Calculation

    def value(self, node: ast.expr) -> Node:
        """Any part of a formula, as a number. Text is null, since it fails wherever one is due."""
        read = features_in(node, ())
        if not read:
            return _as_node(self._evaluator(node)(None))
        if self._is_category(node):
            return self._by_level(read[0], self._evaluator(node))
        if feature_name(node):
            codes = self.formula.vocabulary.codes.get(read[0], ())
            return self._sent_number(read[0], codes)
        return self.calculation.shallow(self._operation(node))

    def _operation(self, node: ast.expr) -> Node:
        match node:
            case ast.BinOp(left, operator, right):
                return self._arithmetic(self.value(left), operator, self.value(right))
            case ast.UnaryOp(operator, operand):
                return self._unary(operator, self.value(operand))
            case ast.Call():
                return self._missing_or_special(node) if tested_feature(node) else self._call(node)
            case ast.IfExp(test, body, orelse):
                return self._if_else(self.value(test), self.value(body), self.value(orelse))
            case ast.BoolOp(operator, parts):
                return self._short_circuit(operator, list(map(self.value, parts)))
            case ast.Compare():
                return self._short_circuit(ast.And(), list(map(self._comparison, links_of(node))))
        raise AssertionError(f"Parsed allows no {type(node).__name__}")

    def _sent_number(self, name: str, special_values: Iterable[float] = ()) -> Node:
        """Null for these special values, and for the codes that mean missing."""
        rule = self.artefact.rules.get(name)
        codes = tuple(sorted(map(float, {*special_values, *(rule.codes if rule else ())})))
        if not codes:
            return Feature(name)
        return first_of(([IsMissing(name), IsIn(name, codes)], NULL), otherwise=Feature(name))

    def _arithmetic(self, left: Node, operator: ast.operator, right: Node) -> Node:
        match operator:
            case ast.Add():
                return self.calculation.sum(left, "+", right)
            case ast.Sub():
                return self.calculation.sum(left, "-", right)
            case ast.Mult():
                return self.calculation.product(left, right)
            case ast.Div():
                return self.calculation.quotient(left, right)
        return self.calculation.power(left, right)

    def _unary(self, operator: ast.unaryop, operand: Node) -> Node:
        if isinstance(operator, ast.Not):
            return self._if_else(operand, ZERO, ONE)
        return call("-", ZERO, operand) if isinstance(operator, ast.USub) else operand

    def _call(self, node: ast.Call) -> Node:
        calculation = self.calculation
        arguments = list(map(self.value, node.args))
        match ast.unparse(node.func), arguments:
            case "min" | "max" as function, [_, _, *_]:
                return calculation.extreme("<=" if function == "min" else ">=", arguments)
            case "abs", [value]:
                return call("abs", value)
            case "floor", [value]:
                return call("floor", value)
            case "sqrt", [value]:
                return calculation.square_root(value)
            case "exp", [value]:
                return calculation.exponential(value)
            case "log", [value]:
                return calculation.logarithm(value)
            case "log", [_, _]:
                return calculation.quotient(*map(calculation.logarithm, arguments))
        return NULL  # the wrong number of arguments

    def _missing_or_special(self, node: ast.Call) -> Node:
        """Neither is ever null."""
        if self._is_category(node.args[0]):
            return self._of_one_category(node)
        sent = self.calculation.repeatable(self._sent_number(features_in(node.args[0], ())[0]))
        if len(node.args) == 1:
            is_missing, _ = null_if_missing(sent)
            return first_of((is_missing, ONE), otherwise=ZERO)
        code = self.calculation.repeatable(self.value(node.args[1]))
        is_missing, _ = null_if_missing(sent, code)
        return first_of((is_missing, ZERO), ([compare(sent, "==", code)], ONE), otherwise=ZERO)

    def _if_else(self, test: Node, if_true: Node, if_false: Node) -> Node:
        test = self.calculation.repeatable(test)
        holds = compare(test, "!=", ZERO)
        return first_of(null_if_missing(test), ([holds], if_true), otherwise=if_false)

    def _short_circuit(self, operator: ast.boolop, parts: list[Node]) -> Node:
        """As in Python, `fee or 25` is the fee unless that is 0."""
        stops_if: Relation = "!=" if isinstance(operator, ast.Or) else "=="
        cases: list[Case] = []
        for part in map(self.calculation.repeatable, parts[:-1]):
            cases += [null_if_missing(part), ([compare(part, stops_if, ZERO)], part)]
        return first_of(*cases, otherwise=parts[-1])

    def _comparison(self, link: ChainLink) -> Node:
        whole = ast.Compare(link.left, [link.operator], [link.right])
        if not features_in(whole, ()):
            return self.value(whole)
        if isinstance(link.operator, EQUALITIES):
            return self._equality(link, whole)
        if category := self.formula.vocabulary.ordered_side(link, ()):
            left, right = (self._place(side, category, whole) for side in (link.left, link.right))
            return self._order(left, link.operator, right, is_computed=False)
        if self._may_be_text(link.left) and self._may_be_text(link.right):
            raise self._refusal(whole)
        left, right = map(self.value, (link.left, link.right))
        return self._order(left, link.operator, right, link.is_computed(()))

    def _order(self, left: Node, operator: ast.cmpop, right: Node, is_computed: bool) -> Node:
        left = self.calculation.repeatable(left)
        right = self.calculation.repeatable(right)
        relation = RELATIONS[type(operator)]
        if not is_computed:
            return _truth([compare(left, relation, right)], left, right)
        lower, upper = (left, right) if relation in ("<", "<=") else (right, left)
        if relation in ("<", ">"):
            return _truth([_clearly_below(lower, upper)], left, right)
        return _truth([_clearly_below(upper, lower)], left, right, is_negated=True)

    def _equality(self, link: ChainLink, whole: ast.Compare) -> Node:
        is_negated = isinstance(link.operator, ast.NotEq | ast.NotIn)
        if found := link.name_and_constants(()):
            return self._among_constants(*found, whole, is_negated)
        if self._is_category(link.left) and self._is_category(link.right):
            return self._same_level(link, is_negated)
        listed = link.right.elts if isinstance(link.right, ast.Tuple | ast.List) else [link.right]
        sides = [link.left, *listed]
        if any(map(self._may_be_text, sides)):
            raise self._refusal(whole)
        left, *others = (self.calculation.repeatable(self.value(side)) for side in sides)
        if link.is_computed(()):
            tests = [test for other in others for test in _within_rounding(left, other)]
        else:
            tests = [compare(left, "==", other) for other in others]
        return _truth(tests, left, *others, is_negated=is_negated)

    def _among_constants(
        self, name: str, constants: list[Any], whole: ast.Compare, is_negated: bool
    ) -> Node:
        if self.artefact.derived.types.get(name) == "category":
            return self._of_one_category(whole)
        # A number also equals its text, and 1 equals 'yes'.
        candidates = {0.0, 1.0, *(float(str(item)) for item in constants if is_number(item))}
        evaluate = self._evaluator(whole)
        listed = [value for value in sorted(candidates) if evaluate(value) is (not is_negated)]
        codes = self.formula.vocabulary.codes.get(name, ())
        sent = self.calculation.repeatable(self._sent_number(name, codes))
        tests = [compare(sent, "==", number(value)) for value in listed]
        return _truth(tests, sent, is_negated=is_negated)

    def _same_level(self, link: ChainLink, is_negated: bool) -> Node:
        """Two categories. If either is a boolean, any word for its truth is the same as it."""
        sides = [link.left, link.right]
        truths = [self._reading(side, _boolean_or_neither) for side in sides]
        words = [self._reading(side, _word_or_neither) for side in sides]
        are_text = all_of(*(compare(truth, "==", Number(NEITHER)) for truth in truths))
        same_text = all_of(are_text, SameLevel(*(features_in(side, ())[0] for side in sides)))
        same, different = (ZERO, ONE) if is_negated else (ONE, ZERO)
        return first_of(
            null_if_missing(*truths),
            ([same_text], same),
            ([are_text], different),
            ([compare(words[0], "==", words[1])], same),
            otherwise=different,
        )

    def _place(self, side: ast.expr, category: str, whole: ast.Compare) -> Node:
        """The place of a constant, or of a category's level, in this category's order."""
        place_of = self.formula.vocabulary.places(category)
        if self._is_category(side):
            return self._reading(side, place_of)
        if features_in(side, ()):
            raise self._refusal(whole)
        return _as_node(place_of(self._evaluator(side)(None)))

    def _reading(self, category: ast.expr, meaning: Callable[[Value], float | None]) -> Node:
        """A number for each level that is not missing."""
        evaluate = self._evaluator(category)

        def read(level: Value) -> float | None:
            operand = evaluate(level)
            return None if operand is None else meaning(operand)

        return self.calculation.repeatable(self._by_level(features_in(category, ())[0], read))

    def _of_one_category(self, node: ast.expr) -> Node:
        read = features_in(node, ())
        if len(read) > 1:
            raise self._refusal(node)
        return self._by_level(read[0], self._evaluator(node))

    def _by_level(self, name: str, evaluate: Callable[[Value], Any]) -> Node:
        """A table of results. It lists the levels that the formula can tell from any other."""
        vocabulary = self.formula.vocabulary
        rule = self.artefact.rules[name]
        spellings = vocabulary.spellings.get(name)
        trained = {level for order in vocabulary.orders.values() for level in order}
        trained |= spellings.distinct if spellings else set()
        parts = (part for part in ast.walk(self.formula.tree) if isinstance(part, ast.expr))
        constants = (constant for part in parts for constant in constants_of(part) or ())
        written = filter(None, map(as_category, constants))

        def result(text: str | None) -> Node:
            return _as_node(evaluate(rule.read(text)[0]))

        otherwise = result("\0any other level")
        tests = tests_by_level(name, rule, written, trained, partial(map, result), otherwise)
        cases: list[Case] = [([test], value) for test, value in tests]
        return first_of(([IsMissing(name)], result(None)), *cases, otherwise=otherwise)

    def _evaluator(self, node: ast.expr) -> Callable[[Value], Any]:
        """The compiler's result for a part, given the one feature in it. None if there is none."""
        compiled = compile_part(node, self.formula.vocabulary)
        names = features_in(node, ())

        def evaluate(value: Value) -> Any:
            try:
                result = compiled(dict.fromkeys(names, value), {})
            except (TypeError, OverflowError):
                return None
            return None if isinstance(result, Unknown) else result

        return evaluate

    def _is_category(self, node: ast.expr) -> bool:
        return self.artefact.derived.types.get(feature_name(node) or "") == "category"

    def _may_be_text(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(constant):
                return isinstance(constant, str)
            case ast.IfExp(_, body, orelse):
                return self._may_be_text(body) or self._may_be_text(orelse)
            case ast.BoolOp(_, parts):
                return self._may_be_text(parts[-1])
            case ast.Call(ast.Name("min" | "max"), parts):
                return any(map(self._may_be_text, parts))
        return self._is_category(node)

    def _refusal(self, node: ast.expr) -> Conflict:
        return Conflict(
            f"The derived feature {self.name!r} cannot be exported, because of the way that "
            f"`{ast.unparse(node)}` compares text. Compare a category with its levels or with "
            "another category, and give it an order before using <."
        )


def _truth(tests: list[Test | bool], *operands: Node, is_negated: bool = False) -> Node:
    """Whether any test of these operands holds."""
    if_true, if_false = (ZERO, ONE) if is_negated else (ONE, ZERO)
    return first_of(null_if_missing(*operands), (tests, if_true), otherwise=if_false)


def _clearly_below(lower: Node, upper: Node) -> Test | bool:
    """By more than rounding. Unlike a difference, these products cannot overflow or underflow."""
    return all_of(compare(lower, "<", _shrunk(upper)), compare(_shrunk(lower), "<", upper))


def _within_rounding(left: Node, right: Node) -> list[Test | bool]:
    """As `math.isclose`: one test for positive numbers, and one for negative numbers."""
    relations: list[Relation] = ["<=", ">="]
    return [
        all_of(compare(_shrunk(left), relation, right), compare(_shrunk(right), relation, left))
        for relation in relations
    ]


def _shrunk(value: Node) -> Node:
    return call("*", value, Number(1 - SAME_WITHIN))


def _as_node(result: Any) -> Node:
    return number(result) if isinstance(result, int | float) else NULL


def _boolean_or_neither(operand: Value) -> float:
    return float(operand) if isinstance(operand, bool) else NEITHER


def _word_or_neither(operand: Value) -> float:
    return float(TRUTH_OF.get(str(operand).casefold(), NEITHER))
