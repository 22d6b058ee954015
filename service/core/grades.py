"""Risk grades: named bands of the probability of default, such as A up to 0.02."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from service.core.errors import InvalidInput
from service.core.formatting import quote
from service.core.spellings import Spellings
from service.core.values import as_category, as_number

# What decisions and rules call the grade.
RISK_GRADE = "risk_grade"
MAX_GRADES = 50
MAX_NAME_LENGTH = 30


def _check_names(names: Iterable[str]) -> None:
    by_key: dict[str, str] = {}
    for name in names:
        is_plain = name.isprintable() and name == name.strip()
        if not is_plain or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise ValueError(
                f"has the name {quote(name)}; use 1 to {MAX_NAME_LENGTH} printable characters, "
                "with no space at either end"
            )
        key = Spellings().key(as_category(name) or name)
        if key in by_key:
            raise ValueError(
                f"has {quote(by_key[key])} and {quote(name)}, which a rule cannot tell apart; "
                "rename one"
            )
        by_key[key] = name


def _check_bounds(grades: Mapping[str, float]) -> None:
    """`grades` are in rising order."""
    for name, highest in grades.items():
        if not 0 < highest <= 1:
            raise ValueError(
                f"gives {quote(name)} the probability {highest:g}, which must be above 0 and at "
                "most 1; write 0.05 for 5%"
            )
    for lower, upper in pairwise(grades):
        if grades[lower] == grades[upper]:
            raise ValueError(
                f"ends {quote(lower)} and {quote(upper)} at the same probability, so one of them "
                "would be empty"
            )
    last, highest = list(grades.items())[-1]
    if highest < 1:
        raise ValueError(
            f"ends with {quote(last)} at {100 * highest:.10g}%, so a riskier applicant would have "
            "no grade; the last grade must reach 1, which is 100%"
        )


def _checked_in_rising_order(grades: dict[str, float]) -> dict[str, float]:
    """A JSON object has no order, so only the probabilities say which grade comes first."""
    if len(grades) < 2:
        raise ValueError("needs at least two grades, each with its highest probability of default")
    in_order = dict(sorted(grades.items(), key=lambda grade: grade[1]))
    _check_names(in_order)
    _check_bounds(in_order)
    return in_order


# Each grade's highest probability, from the safest grade to the riskiest.
Grades = Annotated[
    dict[str, Annotated[float, Field(strict=True)]],
    Field(max_length=MAX_GRADES),
    AfterValidator(_checked_in_rising_order),
]


def grade_each(grades: Mapping[str, float], probabilities: Iterable[float]) -> list[str]:
    """`grades` are in rising order. A probability on a bound gets the safer grade."""
    names = list(grades)
    bounds = list(grades.values())
    return [names[bisect_left(bounds, probability)] for probability in probabilities]


def grades_from(texts: Iterable[str]) -> dict[str, float]:
    """Parse grades as they are typed: A=0.02, or A=2%."""
    grades = {}
    for text in texts:
        name, highest = _typed_grade(text)
        if name in grades:
            raise InvalidInput(f"The grade {quote(name)} is given twice.")
        grades[name] = highest
    return grades


def _typed_grade(text: str) -> tuple[str, float]:
    name, _, bound = (part.strip() for part in text.rpartition("="))
    try:
        number = as_number(bound.removesuffix("%"))
    except ValueError:
        number = None
    if not name or number is None:
        raise InvalidInput(f"Write the grade {quote(text)} as NAME=PROBABILITY, such as A=2%.")
    if not bound.endswith("%"):
        return name, number
    if not 0 < number <= 100:
        raise InvalidInput(f"The grade {quote(name)} must end above 0% and at most at 100%.")
    return name, round(number / 100, 12)
