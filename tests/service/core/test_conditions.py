"""The conditions of rules: their logic, how they match values, and the advice on a misspelling."""

import random
import sqlite3
from contextlib import closing
from fractions import Fraction
from itertools import product

import pytest

from service.core.compiler import Unknown, Vocabulary
from service.core.expressions import Parsed
from service.core.formulas import Condition
from service.core.spellings import KnownLevels, Spellings


def holds(text, features, **vocabulary):
    result = Condition(text, vocabulary=Vocabulary(**vocabulary))(features, {})
    return result.cause if isinstance(result, Unknown) else result


def random_condition(rng, depth=3):
    """In a form that SQLite reads too."""
    if depth and rng.random() < 0.7:
        one, other = (random_condition(rng, depth - 1) for _ in range(2))
        return rng.choice([f"({one} and {other})", f"({one} or {other})", f"(not {one})"])
    number = rng.choice(["a", "b", "a + b", "a - 2 * b", "a / b"])
    return rng.choice(
        [
            f"{number} {rng.choice(['<', '<=', '==', '!=', '>'])} {rng.randint(-1, 2)}",
            f"{number} {rng.choice(['in', 'not in'])} (0, 2)",
            f"c {rng.choice(['==', '!='])} 'x'",
        ]
    )


def test_the_logic_is_that_of_sql():
    rng = random.Random(0)
    rows = list(product([None, 0.0, 1.0, 2.0], [None, 0.0, 2.0], [None, "x", "y"]))
    results = set()
    with closing(sqlite3.connect(":memory:")) as judge:
        judge.execute("CREATE TABLE loans (a REAL, b REAL, c TEXT)")
        judge.executemany("INSERT INTO loans VALUES (?, ?, ?)", rows)
        for text in (random_condition(rng) for _ in range(300)):
            condition = Condition(text)
            for *row, expected in judge.execute(f"SELECT a, b, c, {text} FROM loans"):
                result = condition(dict(zip("abc", row, strict=True)), {})
                assert (None if isinstance(result, Unknown) else result) == expected, (text, row)
                results.add(expected)
    assert results == {None, 0, 1}


def test_decimal_arithmetic_compares_as_exact_fractions_do():
    rng = random.Random(0)
    for _ in range(2000):
        a, b = (Fraction(rng.randint(1, 10 ** rng.randint(1, 9)), 100) for _ in range(2))
        sign, exact = rng.choice([("+", a + b), ("-", a - b), ("* 1.1 +", a * 11 / 10 + b)])
        off = rng.choice([-1, 0, 1])
        threshold = float(exact + Fraction(off, 1000))
        features = {"a": float(a), "b": float(b)}
        for test, expected in ((">", off < 0), ("==", off == 0), (">=", off <= 0)):
            assert holds(f"a {sign} b {test} {threshold}", features) is expected, (a, sign, b)


@pytest.mark.parametrize(
    ("text", "features", "cause"),
    [
        ("months < 6", {"months": -7}, "special"),
        ("months + age < 6", {"months": -7, "age": None}, "null"),
        ("1 < months < age", {"months": -7, "age": None}, "null"),
        ("months < 6 or age < 18", {"months": -7}, "absent"),
        ("age < 18 or income < 5", {"income": None}, "null"),
        ("amount / income > 6", {"amount": 5, "income": 0}, "division"),
        ("log(income) > 6", {"income": 0}, "arithmetic"),
        ("a * 1e300 - a * 1e300 > 6", {"a": 1e100}, "arithmetic"),
        ("income > 6", {"income": "lots"}, "type"),
    ],
)
def test_the_least_excusable_cause_speaks_for_an_unknown_condition(text, features, cause):
    assert holds(text, features, codes={"months": [-7]}) == cause


@pytest.mark.parametrize(
    ("levels", "text", "matching", "others"),
    [
        (["casino", "car"], "x == 'casino'", ["Casino", "CASINO"], ["car", "casinos"]),
        (["casino", "car"], "x in (' Casino ')", ["casino"], ["c", "car"]),
        (["Y", "N"], "x == 'Y'", ["y", "true", "yes", "1", "T"], ["N", "false", "0", "maybe"]),
        (["Y", "y", "N"], "x == 'Y'", ["y", "Y"], ["N"]),
        (["N"], "x == True", ["Y", "true"], ["N"]),
        (["Y", "N", "U"], "x == 'N'", ["false", "no"], ["U", "Y"]),
        (["Y", "N"], "x", ["y", "1"], ["no"]),
        (["F", "N"], "x == 'F'", ["f"], ["N", "0"]),
        (["F", "M"], "x == 'F'", ["f"], ["N", "0", "false"]),
        (["A", "a", "B"], "x == 'A'", ["A"], ["a", "B"]),
        (["ab", "AB"], "x == 'Ab'", ["ab", "AB"], ["b"]),
        (["1", "2", "3+"], "x in (1, '3+')", ["1", "3+"], ["2"]),
    ],
)
def test_spellings_match_unless_training_told_them_apart(levels, text, matching, others):
    spellings = {"x": Spellings.of(levels, Parsed(text).constants)}
    results = {value: holds(text, {"x": value}, spellings=spellings) for value in matching + others}
    assert [value for value in results if results[value] is True] == matching


def test_a_flag_that_is_neither_yes_nor_no_cannot_be_checked():
    def results(levels, text):
        spellings = {"x": Spellings.of(levels, ())}
        return [holds(text, {"x": value}, spellings=spellings) for value in ("y", "no", "U")]

    assert results("YN", "x == 'Y'") == [True, False, "no_boolean"]
    assert results("YN", "x == 'U'") == [False, False, True]
    assert results("YNU", "x == 'Y'") == [True, False, False]


@pytest.mark.parametrize(
    ("text", "matching", "others"),
    [("x == 'N'", ["n", "No", "false"], ["F", "0", "Y"]), ("x in ('N', '1')", ["n", "1"], ["Y"])],
)
def test_without_levels_only_plain_words_are_taken_for_a_boolean(text, matching, others):
    assert [value for value in matching + others if holds(text, {"x": value})] == matching


@pytest.mark.parametrize("levels", [("YN", "YNUX"), ("012", "01234"), ("FNS", "FNS")])
def test_two_categories_are_equal_where_their_levels_are(levels):
    spellings = {name: Spellings.of(known, ()) for name, known in zip("ab", levels, strict=True)}
    for a, b in product(*levels):
        assert holds("a == b", {"a": a, "b": b}, spellings=spellings) is (a == b)


def test_a_model_gets_the_spelling_that_it_knows():
    known = KnownLevels(["Car", "a", "A", None])
    assert known.respelled(["car", "a", "A", "boat", None]) == ["Car", "a", "A", "boat", None]
    assert KnownLevels(["Y", "N"]).respelled(["true", "no", "y"]) == ["Y", "N", "Y"]


def test_an_earlier_release_compared_literally():
    features = {"purpose": "Casino", "a": 0.1, "b": 0.2}
    for text, then in (("purpose == 'casino'", False), ("a + b > 0.3", True)):
        assert holds(text, features, is_literal=True) is then
        assert holds(text, features) is not then
    assert holds("a < log(b) or True", {"a": None, "b": "text"}, is_literal=True) is True


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("income is null", "`missing(x)`"),
        ("income IS NOT NULL", "`not missing(x)`"),
        ("purpose = 'car'", "`==`"),
        ("a > 1 AND b > 1", "lower case"),
        ("a > 1 || b > 1", "`or` for |"),
        ("purpose <> 'a=b'", "`!=`"),
        ("amount > 25,000", "without a comma"),
        ("utilisation > 90%", "0.9 for 90%"),
        ("age between 1 and 2", "1 <= x <= 5"),
    ],
)
def test_a_misspelling_is_answered_with_the_right_spelling(text, advice):
    with pytest.raises(ValueError, match="is not a formula") as refusal:
        Condition(text)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("min(0.5 * amount, 7,500)", "7,500"),
        ("min(0,5 * amount, 7500)", "0,5"),
        ("max(amount,1,250,000)", "1,250,000"),
        ("min(amount, 250,500)", "250,500"),
        ("amount in (1,000, 2,000)", "1,000"),
        ("min(0.5 * amount, 7, 500)", "7, 500"),
        ("min(0.5 * amount, 7.500)", "7.500"),
        ("min(0.500 * amount, 1.125 * fee, 7500)", None),
        ("max(0,100 * rate)", None),
        ("branch in (101,102) or term in (12,24,120) or name == '7,500'", None),
    ],
)
def test_a_comma_inside_a_number_is_found(text, number):
    assert Parsed(text).split_number() == number
