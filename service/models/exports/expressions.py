"""A term as one expression, which SQL and PMML then spell in their own ways.

Both first tidy a category's text as `InputRule` does. Which texts then belong to a cell is asked of
the version's own reader, so that an export cannot disagree with it.
"""

import string
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cssvm.scoring import Axis, Term
from service.core.input_rules import NO_NUMBER, InputRule
from service.core.spellings import BOOLEAN_WORDS
from service.core.values import as_category
from service.models.artefacts import Artefact

CASES = (str, str.lower, str.upper, str.title, str.capitalize, str.swapcase, str.casefold)
ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
Result = TypeVar("Result")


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


def sum_of_products(term: Term, artefact: Artefact) -> list[list[Curve]]:
    """For a pair: the applicant's share in each row of its table, times that row's points."""
    if len(term.axes) == 1:
        return [_curves(term.axes[0], [term.points.tolist()], artefact)]
    first, second = term.axes
    shares = _curves(first, np.eye(first.size).tolist(), artefact)
    rows = _curves(second, term.points.tolist(), artefact)
    return [[share, row] for share, row in zip(shares, rows, strict=True)]


def missing_words(rule: InputRule) -> list[str]:
    """The texts that mean no value among a feature's numbers, in lower case."""
    return sorted(_lowered(NO_NUMBER.union(*map(_spellings, rule.missing))))


def tests_by_level(
    name: str,
    rule: InputRule,
    written: Iterable[str],
    trained: Collection[str],
    results_of: Callable[[list[str]], Iterable[Result]],
    otherwise: Result,
) -> list[tuple[IsIn, Result]]:
    """Tests, to be tried in order, for the texts of a category that do not give `otherwise`.

    A word gives one result in any letter case, but for spellings that training told apart.
    """
    exact: dict[Result, set[str]] = {}
    any_case: dict[Result, set[str]] = {}
    for word in sorted({"", *written, *trained, *rule.synonyms, *BOOLEAN_WORDS}):
        texts = _spellings(word)
        results = dict(zip(texts, results_of(texts), strict=True))
        untrained = (text for text in texts if as_category(text) not in trained)
        usual = results[next(untrained, word)]
        for text, result in results.items():
            if result != usual:
                exact.setdefault(result, set()).add(text)
            elif result != otherwise:
                any_case.setdefault(result, set()).update(_lowered([text]))
    return [
        (IsIn(name, tuple(sorted(listed)), any_case=by_result is any_case), result)
        for by_result in (exact, any_case)
        for result, listed in by_result.items()
    ]


def _curves(axis: Axis, rows: list[list[float]], artefact: Artefact) -> list[Curve]:
    """A curve for each row of points, which has an entry for each of the axis's cells."""
    is_number = axis.type == "number"
    tests = _number_tests(axis, artefact) if is_number else _category_tests(axis, artefact)
    missing_cell = int(axis.locate([None])[0])
    by_cell: list[tuple[list[Any], int]] = [([IsMissing(axis.feature)], missing_cell), *tests]
    curves = []
    for points in rows:
        cases = [(tests, points[cell]) for tests, cell in by_cell if tests]
        otherwise = points[: len(axis.knots)] if is_number else points[-1:]
        curves.append(Curve(axis.feature, cases, axis.knots, otherwise))
    return curves


def _number_tests(axis: Axis, artefact: Artefact) -> list[tuple[list[IsIn], int]]:
    """The codes for missing, and then the special values."""
    is_sent = axis.feature not in artefact.derived
    missing_codes = sorted(artefact.rules[axis.feature].codes) if is_sent else []
    groups: list[tuple[int, Any]] = [
        (axis.size - 1, missing_codes),
        *enumerate(axis.groups, len(axis.knots)),
    ]
    return [
        ([IsIn(axis.feature, list(map(float, codes)))], cell) for cell, codes in groups if codes
    ]


def _category_tests(axis: Axis, artefact: Artefact) -> list[tuple[list[IsIn], int]]:
    """The tests that match every spelling of the groups' levels, each with its cell."""
    name = axis.feature
    rule = artefact.rules[name]
    levels = {level for group in axis.groups for level in group if isinstance(level, str)}

    def cells_of(texts: list[str]) -> list[int]:
        """The cell into which a decision would put each text."""
        read = [rule.read(text)[0] for text in texts]
        positions = axis.locate(artefact.respelled({name: read})[name])
        return list(map(int, positions))

    tests = tests_by_level(name, rule, (), levels, cells_of, otherwise=axis.size - 1)
    return [([test], cell) for test, cell in tests]


def _spellings(word: str) -> list[str]:
    """In the usual letter cases, with each accent as a part of its letter or after it."""
    cased = [change(word) for change in CASES]
    return cased + [unicodedata.normalize("NFD", text) for text in cased]


def _lowered(texts: Iterable[str]) -> set[str]:
    """What an evaluator may make of them. SQLite's LOWER changes only A to Z."""
    return {lowered for text in texts for lowered in (text.lower(), text.translate(ASCII_LOWER))}
