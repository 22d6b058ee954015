"""A term as one expression, which SQL and PMML then spell in their own ways.

Both read a value as the version does: with its codes for missing, and its spellings of booleans.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cssvm.scoring import Axis, Term, Value
from service.domain.input_rules import InputRule


class IsMissing(NamedTuple):
    feature: str


class IsIn(NamedTuple):
    feature: str
    values: Sequence[float] | Sequence[str]
    any_case: bool = False


class Curve(NamedTuple):
    """The points of the first case with a true test. Else a number's line through the knots."""

    feature: str
    # Missing is tested first, since other tests of a missing value have no answer.
    cases: list[tuple[list[IsMissing | IsIn], float]]
    knots: list[float]
    # One for each knot. A category has a single one, for any other level.
    points: list[float]


def sum_of_products(term: Term, rules: Mapping[str, InputRule]) -> list[list[Curve]]:
    """For a pair: the applicant's share in each row of its table, times that row's points."""
    *others, last = term.axes
    if not others:
        return [[_curve(last, term.points.tolist(), rules[last.feature])]]
    [first] = others
    return [
        [
            _curve(first, share.tolist(), rules[first.feature]),
            _curve(last, row.tolist(), rules[last.feature]),
        ]
        for share, row in zip(np.eye(first.size), term.points, strict=True)
    ]


def _curve(axis: Axis, points: list[float], rule: InputRule) -> Curve:
    name, count = axis.feature, len(axis.knots)
    if_missing = points[int(axis.locate([None])[0])]
    cases: list[tuple[list[IsMissing | IsIn], float]] = [([IsMissing(name)], if_missing)]
    grouped = zip(axis.groups, points[count:-1], strict=True)
    if axis.type == "number":
        by_codes: list[tuple[Any, float]] = [(sorted(rule.codes), if_missing), *grouped]
        cases += [
            ([IsIn(name, list(map(float, codes)))], each) for codes, each in by_codes if codes
        ]
        return Curve(name, cases, axis.knots, points[:count])
    cases += [(list(_tests(name, levels, rule)), each) for levels, each in grouped]
    return Curve(name, cases, [], points[-1:])


def _tests(name: str, levels: list[Value], rule: InputRule) -> Iterator[IsIn]:
    synonyms = {"": None, "true": "true", "false": "false"} | rule.synonyms
    spellings = {
        False: [each for each in levels if isinstance(each, str) and each.lower() not in synonyms],
        True: [text for text, level in synonyms.items() if level in levels],
    }
    for any_case, texts in spellings.items():
        # A column of codes may be stored as floats.
        floats = [f"{each}.0" for each in texts if re.fullmatch("-?[0-9]+", each)]
        if texts:
            yield IsIn(name, texts + floats, any_case)
