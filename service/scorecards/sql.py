"""A scorecard as one SELECT that runs on SQLite and on PostgreSQL."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from cssvm.scorecard import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS
from cssvm.scoring import Scorecard
from service.domain.input_rules import InputRule
from service.domain.values import MISSING
from service.scorecards.expressions import Curve, IsIn, IsMissing, sum_of_products
from service.scorecards.table import NOTE

STATEMENT = """\
SELECT -- {title}. {note}
  application_id,
  points,
  1 / (1 + EXP((points - {origin!r}) / {scale!r})) AS probability_bad
FROM (
  SELECT
    application_id,
{points} AS points
  FROM (
    SELECT
{inputs}
    FROM applications
  ) AS inputs
) AS scored
"""
# A table that was loaded from CSV has text for missing, which SQLite would cast to 0.
NO_NUMBER = ", ".join(f"'{each}'" for each in sorted(MISSING))
READ_AS = {
    "number": f"CASE WHEN LOWER(TRIM(CAST({{0}} AS TEXT))) NOT IN ({NO_NUMBER})\n"
    "        THEN CAST({0} AS DOUBLE PRECISION) END",
    "category": "TRIM(CAST({0} AS TEXT))",
}


def scorecard_sql(card: Scorecard, rules: Mapping[str, InputRule], title: str) -> str:
    """`title` goes into a comment, so it must be no user's free text."""
    # Named with its table, an absent column is an error. Alone, SQLite would take it for text.
    inputs = [
        READ_AS[rules[name].type or "number"].format(f"applications.{_quoted(name)}")
        + f" AS {_alias(name)}"
        for name in card.features
    ]
    products = (each for term in card.terms for each in sum_of_products(term, rules))
    summands = [" * ".join(map(_case, each)) for each in products]
    return STATEMENT.format(
        title=title,
        note=NOTE,
        origin=POINTS_AT_EVEN_ODDS,
        scale=POINTS_PER_LOG_ODDS,
        points="\n    + ".join([f"    CAST({card.base_points!r} AS DOUBLE PRECISION)", *summands]),
        inputs=",\n".join(f"      {each}" for each in ["application_id", *inputs]),
    )


def _case(curve: Curve) -> str:
    cases = [
        f"WHEN {' OR '.join(map(_test, tests))} THEN {points!r}" for tests, points in curve.cases
    ]
    lines = ["CASE", *cases, *_line(curve), f"ELSE {curve.points[-1]!r} END"]
    return "\n        ".join(lines)


def _line(curve: Curve) -> Iterator[str]:
    column = _alias(curve.feature)
    if curve.knots:
        yield f"WHEN {column} <= {curve.knots[0]!r} THEN {curve.points[0]!r}"
    for (low, start), (high, end) in pairwise(zip(curve.knots, curve.points, strict=False)):
        rise = f" + {round(end - start, 9)!r} * ({column} - {low!r}) / ({high!r} - {low!r})"
        yield f"WHEN {column} < {high!r} THEN {start!r}{rise * (end != start)}"


def _test(test: IsMissing | IsIn) -> str:
    column = _alias(test.feature)
    if isinstance(test, IsMissing):
        return f"{column} IS NULL"
    values = (_quoted(each, "'") if isinstance(each, str) else repr(each) for each in test.values)
    return f"{f'LOWER({column})' if test.any_case else column} IN ({', '.join(values)})"


def _alias(feature: str) -> str:
    return _quoted(f"_{feature}" if feature.lower() == "application_id" else feature)


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, 2 * mark) + mark
