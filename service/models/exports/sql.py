"""A scorecard as one query that runs on SQLite and on PostgreSQL.

The two share no regular expressions, so the query takes text apart by trimming it.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from cssvm.scoring import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS, Scorecard
from service.core.input_rules import InputRule
from service.core.size_limits import MAX_VALUE_LENGTH
from service.core.values import MAX_NUMBER
from service.data.reading.table import SPACES
from service.models.artefacts import Artefact
from service.models.exports.expressions import (
    Curve,
    IsIn,
    IsMissing,
    missing_words,
    sum_of_products,
)
from service.models.exports.table import NOTE

# Without MATERIALIZED, both databases would read a value again wherever a term mentions it.
STATEMENT = """\
WITH -- {title}. {note}
padding AS (
  -- A line feed, a carriage return, a tab and each kind of space.
  SELECT CAST('{padding}' AS TEXT) AS marks
),
texts AS MATERIALIZED (
  -- By way of its text, a 999.99 of single precision stays 999.99.
  SELECT
{texts}
  FROM applications, padding
),
inputs AS MATERIALIZED (
  -- {unreadable!r} marks what is not a plain number. Its applicant gets null.
  SELECT
{inputs}
  FROM texts
),
scored AS MATERIALIZED (
  SELECT
    application_id,
    CASE WHEN {is_refused} THEN NULL ELSE
{points}
    END AS points
  FROM inputs
)
SELECT
  application_id,
  points,
  {outputs}
FROM scored
"""
PROBABILITY = f"1 / (1 + EXP((points - {POINTS_AT_EVEN_ODDS!r}) / {POINTS_PER_LOG_ODDS!r}))"
PADDING = "\n\r\t" + "".join(mark for mark in SPACES if unicodedata.category(mark) == "Zs")
# Beyond MAX_NUMBER, so that it is no applicant's number.
UNREADABLE = 1e300
# The second WHEN is the opposite of `values.NUMBER`. SQLite would cast any such text to a number,
# and PostgreSQL would stop at it.
AS_NUMBER = """\
CASE
      WHEN {text} IS NULL OR {text} IN ({missing}) THEN NULL
      WHEN RTRIM(LTRIM(LTRIM({text}, '+-'), '.0123456789'), '0123456789')
          NOT IN ('', 'e', 'e+', 'e-')
        OR LTRIM({text}, '+-.') = LTRIM({text}, '+-.0123456789')
        OR RTRIM({text}, 'e+-') <> {text}
        OR SUBSTR({text}, 2, 1) IN ('+', '-')
        OR {text} LIKE '%.%.%' THEN {unreadable!r}
      WHEN CAST({text} AS NUMERIC) NOT BETWEEN -{largest!r} AND {largest!r} THEN {unreadable!r}
      ELSE CAST({text} AS DOUBLE PRECISION) END"""
# ="007" is 007, and 36.00 is 36.
AS_CATEGORY = """\
CASE
      WHEN {text} LIKE '="%"' THEN TRIM(SUBSTR({text}, 3, LENGTH({text}) - 3))
      WHEN {text} LIKE '%_.0%' AND RTRIM(LTRIM(LTRIM({text}, '-'), '0123456789'), '0') = '.'
        THEN RTRIM(RTRIM({text}, '0'), '.')
      ELSE {text} END"""


def scorecard_sql(card: Scorecard, artefact: Artefact, title: str) -> str:
    """`title` goes into a comment, so it must be no user's free text."""
    rules = {name: artefact.rules[name] for name in card.features}
    products = (product for term in card.terms for product in sum_of_products(term, artefact))
    summands = [" * ".join(map(_case, product)) for product in products]
    refusals = [_is_refused(name, rule) for name, rule in rules.items()]
    return STATEMENT.format(
        title=title,
        note=NOTE,
        padding=PADDING,
        unreadable=UNREADABLE,
        texts=_select_list({name: _text(name, rule) for name, rule in rules.items()}),
        inputs=_select_list({name: _input(name, rule) for name, rule in rules.items()}),
        is_refused="\n      OR ".join(refusals) or "FALSE",
        points="\n    + ".join([f"    CAST({card.base_points!r} AS DOUBLE PRECISION)", *summands]),
        outputs=_outputs(artefact.overlay.grades),
    )


def _outputs(grades: Mapping[str, float]) -> str:
    """The last grade has a test too, so that an applicant without points gets no grade."""
    probability = f"{PROBABILITY} AS probability_bad"
    if not grades:
        return probability
    cases = [
        f"    WHEN {PROBABILITY} <= {highest!r} THEN {_literals([name])}"
        for name, highest in grades.items()
    ]
    return "\n".join([f"{probability},", "  CASE", *cases, "  END AS risk_grade"])


def _select_list(by_feature: dict[str, str]) -> str:
    columns = [f"{expression} AS {_alias(name)}" for name, expression in by_feature.items()]
    return ",\n".join(f"    {column}" for column in ["application_id", *columns])


def _text(feature: str, rule: InputRule) -> str:
    # Named with its table, an absent column is an error. Alone, SQLite would take it for text.
    text = f"TRIM(CAST(applications.{_quoted(feature)} AS TEXT), padding.marks)"
    if rule.type != "category":
        return f"LOWER({text})"
    return f"REPLACE({text}, '\u00a0', ' ')" if rule.plain_spaces else text


def _input(feature: str, rule: InputRule) -> str:
    if rule.type == "category":
        return AS_CATEGORY.format(text=_alias(feature))
    return AS_NUMBER.format(
        text=_alias(feature),
        missing=_literals(missing_words(rule)),
        largest=MAX_NUMBER,
        unreadable=UNREADABLE,
    )


def _is_refused(feature: str, rule: InputRule) -> str:
    if rule.type == "category":
        return f"LENGTH({_alias(feature)}) > {MAX_VALUE_LENGTH}"
    return f"{_alias(feature)} = {UNREADABLE!r}"


def _case(curve: Curve) -> str:
    cases = [
        f"WHEN {' OR '.join(map(_test, tests))} THEN {points!r}" for tests, points in curve.cases
    ]
    lines = ["CASE", *cases, *_line(curve), f"ELSE {curve.points[-1]!r} END"]
    return "\n        ".join(lines)


def _line(curve: Curve) -> Iterator[str]:
    """The WHEN clauses that interpolate between the knots."""
    column = _alias(curve.feature)
    if curve.knots:
        yield f"WHEN {column} <= {curve.knots[0]!r} THEN {curve.points[0]!r}"
    for (low, start), (high, end) in pairwise(zip(curve.knots, curve.points, strict=False)):
        points = repr(start)
        if end != start:
            points += f" + {round(end - start, 9)!r} * ({column} - {low!r}) / ({high!r} - {low!r})"
        yield f"WHEN {column} < {high!r} THEN {points}"


def _test(test: IsMissing | IsIn) -> str:
    column = _alias(test.feature)
    if isinstance(test, IsMissing):
        return f"{column} IS NULL"
    tested = f"LOWER({column})" if test.any_case else column
    return f"{tested} IN ({_literals(test.values)})"


def _literals(values: Iterable[float | str]) -> str:
    return ", ".join(
        _quoted(value, "'") if isinstance(value, str) else repr(value) for value in values
    )


def _alias(feature: str) -> str:
    return _quoted(f"_{feature}" if feature.lower() == "application_id" else feature)


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, 2 * mark) + mark
