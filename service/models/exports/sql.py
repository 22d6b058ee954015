"""A scorecard as one query: a sqlglot tree, which sqlglot writes in the dialect that is asked for.

Users' names and levels enter the tree only as identifiers and literals, and are never parsed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp
from sqlglot.expressions import Expr

from cssvm.scoring import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS, Scorecard
from service.core.errors import Conflict
from service.core.input_rules import InputRule
from service.core.size_limits import MAX_VALUE_LENGTH
from service.core.values import MAX_NUMBER
from service.models.artefacts import Artefact
from service.models.exports import steps
from service.models.exports.derivations import derivation_steps
from service.models.exports.dialects import DIALECTS, Dialect, filled
from service.models.exports.expressions import (
    Curve,
    IsIn,
    IsMissing,
    missing_words,
    sum_of_products,
)
from service.models.exports.table import NOTE

TABLE = "applications"
ID = "application_id"
POINTS = "points"
# It is no applicant's number, and yet near enough to MAX_NUMBER for the guards of derived features.
UNREADABLE = 1.000000001e100
# ="007" is 007, and 36.00 is 36.
AS_CATEGORY = """
    CASE WHEN :text LIKE '="%"' THEN TRIM(SUBSTRING(:text, 3, LENGTH(:text) - 3))
    WHEN :is_whole_decimal THEN RTRIM(RTRIM(:text, '0'), '.')
    ELSE :text END"""
# A database's LOWER drops the dot of this Turkish letter, unless it is a character of its own.
DOTTED_I = "\u0130"
I_AND_DOT = "I\u0307"
# Oracle's limit on the values after IN.
MAX_LISTED = 1000
MAX_ALIAS_LENGTH = 24
# Databases limit the depth of an expression, so a longer sum is bracketed.
MAX_CHAINED = 100
OPERATORS: dict[str, type[exp.Binary]] = {
    "+": exp.Add,
    "-": exp.Sub,
    "*": exp.Mul,
    "/": exp.Div,
    "<": exp.LT,
    "<=": exp.LTE,
    ">": exp.GT,
    ">=": exp.GTE,
    "==": exp.EQ,
    "!=": exp.NEQ,
}
FUNCTIONS: dict[str, type[exp.Func]] = {
    "pow": exp.Pow,
    "abs": exp.Abs,
    "sqrt": exp.Sqrt,
    "ln": exp.Ln,
    "exp": exp.Exp,
}


class Stage(NamedTuple):
    """A common table expression, which computes some columns from those of the one before."""

    name: str
    columns: dict[str, Expr]
    comment: str = ""


def scorecard_sql(
    card: Scorecard, artefact: Artefact, title: str, dialect_name: str | None = None
) -> str:
    """`title` goes into a comment, so it must be no user's free text."""
    dialect = DIALECTS[dialect_name]
    sent = {name: artefact.rules[name] for name in artefact.derived.sources(card.features)}
    derived = derivation_steps(artefact, card.features)
    _check_names(sent, dialect)
    writer = _Writer(dialect, _aliases([*sent, *(step.name for step in derived)]))
    stages = [
        Stage(
            "texts",
            {writer.aliases[name]: writer.text(name, rule) for name, rule in sent.items()},
            f"{title}. {NOTE} By way of its text, a 999.99 of single precision stays 999.99.",
        ),
        Stage(
            "inputs",
            {writer.aliases[name]: writer.input(name, rule) for name, rule in sent.items()},
            f"{UNREADABLE!r} marks what is not a plain number. Its applicant gets null.",
        ),
        *(
            Stage(f"derived_{number}", dict(map(writer.step, layer)))
            for number, layer in enumerate(_layers(derived), 1)
        ),
        Stage("scored", {POINTS: writer.points(card, artefact, sent)}),
    ]
    if dialect.max_stages and len(stages) > dialect.max_stages:
        raise Conflict(
            f"The derived features need {len(stages)} steps, one after another, and {dialect.name} "
            f"allows {dialect.max_stages}. Shorten their formulas, or choose another dialect."
        )
    return dialect.write(_query(stages, writer.outputs(artefact.overlay.grades), dialect)) + "\n"


def _check_names(features: Iterable[str], dialect: Dialect) -> None:
    by_column: dict[str, str] = {}
    for feature in features:
        column = dialect.column_name(feature)
        other = by_column.setdefault(
            column.lower() if dialect.ignores_case_of_names else column, feature
        )
        if other != feature:
            raise Conflict(
                f"The features {other!r} and {feature!r} would be one column in {dialect.name}. "
                "Rename one of them, and train again."
            )


def _aliases(names: Iterable[str]) -> dict[str, str]:
    """The query's own column for each name. Every database takes these, and tells them apart."""
    aliases = {}
    taken = {ID, POINTS}
    for name in names:
        words = "_".join(re.findall("[a-z0-9]+", name.lower()))
        stem = (words if words[:1].isalpha() else f"x{words}")[:MAX_ALIAS_LENGTH]
        numbered = (f"{stem}_{number}" for number in range(2, len(taken) + 2))
        aliases[name] = next(alias for alias in (stem, *numbered) if alias not in taken)
        taken.add(aliases[name])
    return aliases


def _layers(derived: list[steps.Step]) -> Iterable[list[steps.Step]]:
    """The steps in groups, each of which reads only earlier groups."""
    depths: dict[str, int] = {}
    layers: dict[int, list[steps.Step]] = {}
    for step in derived:
        read = (depths.get(name, 0) for name in steps.names_in(step.value))
        depths[step.name] = max(read, default=0) + 1
        layers.setdefault(depths[step.name], []).append(step)
    return layers.values()


def _query(stages: list[Stage], outputs: list[Expr], dialect: Dialect) -> exp.Select:
    """It is built from the end, so that a stage hands on only the columns that are still read."""
    tables = [TABLE, *(stage.name for stage in stages)]
    query = exp.select(*outputs, copy=False).from_(tables[-1], copy=False)
    common_tables: list[exp.CTE] = []
    select = query
    for stage, source in reversed(list(zip(stages, tables, strict=False))):
        still_read = {column.name for column in select.find_all(exp.Column)}
        handed_on = sorted(still_read - {ID, *stage.columns})
        computed = (exp.Alias(this=tree, alias=_name(name)) for name, tree in stage.columns.items())
        select = exp.select(_column(ID), *map(_column, handed_on), *computed, copy=False)
        select.from_(source, copy=False)
        if stage.comment:
            select.add_comments([stage.comment])
        common_table = exp.CTE(
            this=dialect.computed_once(select),
            alias=exp.TableAlias(this=exp.to_identifier(stage.name)),
            materialized=dialect.has_materialized or None,
        )
        common_tables.insert(0, common_table)
    query.set("with_", exp.With(expressions=common_tables))
    return query


@dataclass(frozen=True)
class _Writer:
    """Makes the tree of each column."""

    dialect: Dialect
    aliases: dict[str, str]

    def text(self, feature: str, rule: InputRule) -> Expr:
        dialect = self.dialect
        # Named with its table, an absent column is an error. Alone, SQLite would take it for text.
        column = exp.column(exp.to_identifier(dialect.column_name(feature), quoted=True), TABLE)
        if rule.type != "category":
            return exp.Lower(this=dialect.without_padding(dialect.number_as_text(column)))
        text = dialect.without_padding(dialect.as_text(column))
        text = self._replaced(text, DOTTED_I, I_AND_DOT)
        return self._replaced(text, "\u00a0", " ") if rule.plain_spaces else text

    def input(self, feature: str, rule: InputRule) -> Expr:
        """SQLite and MySQL would cast any text to a number, and PostgreSQL would stop at it."""
        dialect = self.dialect
        if rule.type == "category":
            is_whole_decimal = dialect.is_whole_decimal(self._read(feature))
            return filled(AS_CATEGORY, text=self._read(feature), is_whole_decimal=is_whole_decimal)
        is_missing = self._any_of([IsMissing(feature), IsIn(feature, missing_words(rule))])
        is_within_bounds = exp.Between(
            this=dialect.as_number_of_any_size(self._read(feature)),
            low=dialect.number(-MAX_NUMBER),
            high=dialect.number(MAX_NUMBER),
        )
        cases = [
            (is_missing, exp.null()),
            (dialect.is_no_number(self._read(feature)), dialect.number(UNREADABLE)),
            (is_within_bounds, dialect.as_double(self._read(feature))),
        ]
        return _case(cases, dialect.number(UNREADABLE))

    def step(self, step: steps.Step) -> tuple[str, Expr]:
        value = self._value(step.value)
        is_constant = isinstance(step.value, steps.Number | steps.Null)
        return self.aliases[step.name], self.dialect.as_double(value) if is_constant else value

    def points(self, card: Scorecard, artefact: Artefact, sent: Mapping[str, InputRule]) -> Expr:
        products = (product for term in card.terms for product in sum_of_products(term, artefact))
        summands = (_joined(exp.Mul, list(map(self._curve, product))) for product in products)
        base_points = self.dialect.as_double(self.dialect.number(card.base_points))
        points = _joined(exp.Add, [base_points, *summands])
        refusals = [self._is_refused(name, rule) for name, rule in sent.items()]
        return _case([(_joined(exp.Or, refusals), exp.null())], points) if refusals else points

    def outputs(self, grades: Mapping[str, float]) -> list[Expr]:
        """The last grade has a test too, so that an applicant without points gets no grade."""
        columns = [_column(ID), _column(POINTS), self._probability().as_("probability_bad")]
        cases = [
            (self._operation(self._probability(), "<=", highest), self.dialect.string(name))
            for name, highest in grades.items()
        ]
        return [*columns, _case(cases).as_("risk_grade")] if cases else columns

    def _replaced(self, text: Expr, old: str, new: str) -> Expr:
        string = self.dialect.string
        return exp.Replace(this=text, expression=string(old), replacement=string(new))

    def _probability(self) -> Expr:
        above_even = self._operation(_column(POINTS), "-", POINTS_AT_EVEN_ODDS)
        odds = exp.Exp(this=self._operation(above_even, "/", POINTS_PER_LOG_ODDS))
        return self._operation(1.0, "/", self._operation(1.0, "+", odds))

    def _is_refused(self, feature: str, rule: InputRule) -> Expr:
        if rule.type == "category":
            return exp.Length(this=self._read(feature)) > MAX_VALUE_LENGTH
        return self._operation(self._read(feature), ">", MAX_NUMBER)

    def _curve(self, curve: Curve) -> Expr:
        cases = [(self._any_of(tests), self._number(points)) for tests, points in curve.cases]
        return _case([*cases, *self._line(curve)], self._number(curve.points[-1]))

    def _line(self, curve: Curve) -> Iterator[tuple[Expr, Expr]]:
        """The cases that interpolate between the knots."""
        if curve.knots:
            is_below = self._operation(self._read(curve.feature), "<=", curve.knots[0])
            yield is_below, self._number(curve.points[0])
        for (low, start), (high, end) in pairwise(zip(curve.knots, curve.points, strict=False)):
            points = self._number(start)
            if end != start:
                if low == 0:  # PostgreSQL stops if the arithmetic on a tiny number underflows
                    is_tiny = self._operation(self._read(curve.feature), "<", high / 1e20)
                    yield is_tiny, self._number(start)
                way = self._operation(self._read(curve.feature), "-", low)
                rise = self._operation(round(end - start, 9), "*", way)
                width = self._operation(high, "-", low)
                points = exp.Add(this=points, expression=self._operation(rise, "/", width))
            yield self._operation(self._read(curve.feature), "<", high), points

    def _value(self, node: steps.Node) -> Expr:
        match node:
            case steps.Number(value):
                return self._number(value)
            case steps.Feature(name):
                return self._read(name)
            case steps.Call(function, (left, right)) if function in OPERATORS:
                return self._operation(self._value(left), function, self._value(right))
            case steps.Call("floor", (value,)):
                # MariaDB would store the result in a column of 17 digits.
                return self.dialect.as_double(exp.Floor(this=self._value(value)))
            case steps.Call(function, arguments):
                return FUNCTIONS[function].from_arg_list(list(map(self._value, arguments)))
            case steps.Cases(cases, otherwise):
                choices = [(self._any_of(tests), self._value(value)) for tests, value in cases]
                # A choice among literals would be a decimal in PostgreSQL.
                return self.dialect.as_double(_case(choices, self._value(otherwise)))
        return exp.null()

    def _any_of(self, tests: Iterable[steps.Test]) -> Expr:
        return _joined(exp.Or, list(map(self._test, tests)))

    def _test(self, test: steps.Test) -> Expr:
        match test:
            case IsMissing(feature):
                return exp.Is(this=self._read(feature), expression=exp.null())
            case IsIn(_, values):
                starts = range(0, len(values), MAX_LISTED)
                lists = (values[start : start + MAX_LISTED] for start in starts)
                return _joined(exp.Or, [self._is_in(test, listed) for listed in lists])
            case steps.Compare(left, relation, right):
                return self._operation(self._value(left), relation, self._value(right))
            case steps.SameLevel(first, second):
                return self._read(first, any_case=True).eq(self._read(second, any_case=True))
        return _joined(exp.And, list(map(self._test, test.tests)))

    def _is_in(self, test: IsIn, listed: Sequence[float] | Sequence[str]) -> Expr:
        dotted_i = I_AND_DOT.lower() if test.any_case else I_AND_DOT
        literals = [
            self.dialect.string(value.replace(DOTTED_I, dotted_i))
            if isinstance(value, str)
            else self._number(value)
            for value in listed
        ]
        return exp.In(this=self._read(test.feature, test.any_case), expressions=literals)

    def _operation(self, left: Expr | float, operator: str, right: Expr | float) -> Expr:
        kind = OPERATORS[operator]
        this, other = (
            side if isinstance(side, Expr) else self._number(side) for side in (left, right)
        )
        if not issubclass(kind, exp.Predicate):
            this, other = map(_bracketed, (this, other))
        # Both are doubles, so sqlglot need not guard against a division of integers.
        options = {"typed": True} if kind is exp.Div else {}
        return kind(this=this, expression=other, **options)

    def _number(self, value: float) -> Expr:
        return self.dialect.number(value)

    def _read(self, name: str, any_case: bool = False) -> Expr:
        column = _column(self.aliases[name])
        return exp.Lower(this=column) if any_case else column


def _name(alias: str) -> exp.Identifier:
    """A feature may be called `order`, so its alias is quoted."""
    return exp.to_identifier(alias, quoted=alias not in (ID, POINTS))


def _column(alias: str) -> Expr:
    return exp.Column(this=_name(alias))


def _case(cases: Iterable[tuple[Expr, Expr]], otherwise: Expr | None = None) -> Expr:
    return exp.Case(ifs=[exp.If(this=test, true=value) for test, value in cases], default=otherwise)


def _bracketed(operand: Expr) -> Expr:
    is_operation = isinstance(operand, exp.Binary) and not isinstance(operand, exp.Pow)
    return exp.Paren(this=operand) if is_operation else operand


def _joined(kind: type[exp.Binary], parts: Sequence[Expr]) -> Expr:
    """The parts must bind at least as tightly as `kind` does."""
    if len(parts) > MAX_CHAINED:
        starts = range(0, len(parts), MAX_CHAINED)
        parts = [_bracketed(_joined(kind, parts[start : start + MAX_CHAINED])) for start in starts]
    return reduce(lambda left, right: kind(this=left, expression=right), parts)
