"""The order that a category's levels have by their text alone: amounts, grades or numbers."""

import math
import re
from collections.abc import Collection
from typing import Literal, NamedTuple

# A letter that may repeat, and a step within it: B, B4, BBB-, Baa2.
GRADE = re.compile(r"([a-z])(\1{1,2}|(?-i:a{1,2}))? ?([1-9+-])?", re.ASCII | re.IGNORECASE)
SIGN_STEPS = {"+": -1, "": 0, "-": 1}
MIN_GRADES = 3
# A few small letters, such as a, b and c, are more often codes than grades.
MIN_SMALL_GRADES = 5

# A hyphen after a digit, a letter or a space joins a range, and is no minus.
NUMBER = re.compile(
    r"(?P<minus>(?:^|(?<=[(\[<>=])|(?<=[,;<>=] )|(?<=to ))-)?"
    r"(?P<digits>[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\binf\b)"
    r"(?P<size>[km]\b)?",
    re.ASCII,
)
SIZES = {None: 1, "k": 1e3, "m": 1e6}
DAYS = {"day": 1, "week": 7, "month": 30, "mo": 30, "year": 360, "yr": 360}
BELOW = {"less", "fewer", "under", "below", "up", "younger"}
ABOVE = {"more", "over", "above", "least", "plus", "greater", "older"}
FILLERS = {"than", "to", "or", "and", "at", "from", "between", "x"}
UNIT_SIGNS = re.compile("[$€£¥%]")


class NaturalOrder(NamedTuple):
    # From low to high. A level without a place, such as "unknown", is left out.
    levels: list[str]
    # A "numbered" level, such as "3" or "Tier 3", may be a step of a scale. A "code", such as "021"
    # or "A43", is more likely a name.
    kind: Literal["amount", "grade", "numbered", "code"]


class _Amount(NamedTuple):
    low: float
    high: float
    # The words that say neither the size nor the unit of time, such as "branch".
    words: frozenset[str]
    has_unit: bool


def natural_order(levels: Collection[str]) -> NaturalOrder | None:
    """None unless at least half of the levels have a place in one order."""
    for found in (_of_grades(levels), _of_amounts(levels)):
        if found and 2 * len(set(found.levels).intersection(levels)) >= len(levels):
            return found
    return None


def _of_grades(levels: Collection[str]) -> NaturalOrder | None:
    places = {level: place for level in levels if (place := _grade_place(level))}
    letters = sorted({letter for letter, _, _ in places.values()})
    fewest = MIN_SMALL_GRADES if all(map(str.islower, places)) else MIN_GRADES
    if len(places) < fewest or len(letters) < 2:
        return None
    # Initials, such as M, O and R for a kind of home, lie scattered over the alphabet.
    if 2 * len(letters) <= ord(letters[-1]) - ord("a") + 1:
        return None
    places |= {level: place for level in _gaps(places) if (place := _grade_place(level))}
    return NaturalOrder(sorted(places, key=lambda level: (places[level], level)), "grade")


def _grade_place(level: str) -> tuple[str, int, int] | None:
    """AAA comes before AA, and A+ before A."""
    parts = GRADE.fullmatch(level.strip())
    if not parts:
        return None
    letter, repeats, step = parts.groups("")
    return letter.lower(), -len(repeats), int(step) if step.isdigit() else SIGN_STEPS[step]


def _gaps(grades: Collection[str]) -> set[str]:
    """The rest of a grid such as A1 to G5.

    So a grade that is too rare to be named has its place, and yet nothing says that anybody had it.
    """
    if not all(re.fullmatch("[A-Z][1-9]?", grade) for grade in grades):
        return set()
    letters = [ord(grade[0]) for grade in grades]
    steps = {grade[1:] for grade in grades}
    if "" in steps and len(steps) > 1:
        return set()
    return {
        chr(letter) + step for letter in range(min(letters), max(letters) + 1) for step in steps
    }


def _of_amounts(levels: Collection[str]) -> NaturalOrder | None:
    with_digits = [level for level in levels if re.search("[0-9]", level)]
    amounts = {level: amount for level in with_digits if (amount := _amount(level))}
    if len(amounts) < max(2, len(with_digits)):
        return None
    if len({amount.words for amount in amounts.values() if amount.words}) > 1:
        return None
    in_order = sorted(amounts, key=lambda level: (amounts[level].low, amounts[level].high, level))
    found = [amounts[level] for level in in_order]
    if _are_quantities(found):
        return NaturalOrder(in_order, "amount")
    numbers = [amount.low for amount in found]
    counts_up = numbers[0] in (0, 1) and numbers[-1] - numbers[0] == len(numbers) - 1
    return NaturalOrder(in_order, "numbered" if counts_up else "code")


def _are_quantities(amounts: list[_Amount]) -> bool:
    """A few ranges prove nothing, since codes of industries have them too."""
    ranges = sum(amount.low < amount.high for amount in amounts)
    has_open_end = any(math.isinf(amount.high - amount.low) for amount in amounts)
    return has_open_end or 2 * ranges > len(amounts) or any(amount.has_unit for amount in amounts)


def _amount(level: str) -> _Amount | None:
    text = UNIT_SIGNS.sub("", level.strip().lower()).replace("≤", "<").replace("≥", ">")
    if re.fullmatch(r"[(\[][^,]*,[^,]*[)\]]", text):  # the comma of an interval marks no thousands
        text = text.replace(",", ", ").replace("  ", " ")
    numbers = list(NUMBER.finditer(text))
    if len(numbers) not in (1, 2):
        return None
    words = set(re.findall(r"[^\W\d_]+", NUMBER.sub(" ", text)))
    values = [_value(number) * _days_in_unit(text[number.end() :]) for number in numbers]
    low = values[0]
    high = values[-1]
    if len(numbers) == 1:
        side = _open_side(text[: numbers[0].start()], text[numbers[0].end() :], words)
        low = -math.inf if side < 0 else low
        high = math.inf if side > 0 else high
    if low > high:
        return None
    others = {word.removesuffix("s") for word in words - BELOW - ABOVE - FILLERS}
    has_unit = bool(others & DAYS.keys() or UNIT_SIGNS.search(level))
    return _Amount(low, high, frozenset(others - DAYS.keys()), has_unit)


def _value(number: re.Match[str]) -> float:
    size = float(number["digits"].replace(",", "")) * SIZES[number["size"]]
    return -size if number["minus"] else size


def _days_in_unit(after: str) -> int:
    """Of the first unit of time that follows a number, so that 6 months come before 1 year."""
    units = (word.removesuffix("s") for word in re.findall("[a-z]+", after))
    return next((DAYS[unit] for unit in units if unit in DAYS), 1)


def _open_side(before: str, after: str, words: set[str]) -> int:
    """-1 if the level holds all below its number, 1 if all above it, and else 0."""
    if "<" in before or ">" in after or (words & BELOW and "and" not in words):
        return -1
    if ">" in before or "<" in after or "+" in after or words & ABOVE or "up" in words:
        return 1
    return -1 if words & BELOW else 0
