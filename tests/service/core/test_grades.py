"""Reading risk grades, and giving one to a probability."""

import math

import pytest
from pydantic import ValidationError

from service.core.errors import InvalidInput
from service.core.grades import grade_each, grades_from
from service.core.policy import Policy


def test_a_grade_includes_its_highest_probability_whatever_the_order_of_the_keys():
    grades = Policy(grades={"AA": 0.05, "B": 1, "AAA": 0.02}).grades
    probabilities = [0, 0.02, math.nextafter(0.02, 1), 0.05, 0.06, 1]
    assert grade_each(grades, probabilities) == ["AAA", "AAA", "AA", "AA", "B", "B"]


@pytest.mark.parametrize(
    ("grades", "complaint"),
    [
        ({}, "at least two"),
        ({"A": 1}, "at least two"),
        ({"A": 0.1, "B": 0.1, "C": 1}, "'A' and 'B' at the same probability"),
        ({"A": 2, "B": 100}, "write 0.05 for 5%"),
        ({"A": 0, "B": 1}, "above 0"),
        ({"A": 0.1, "B": 0.99}, "'B' at 99%"),
        ({"A": "0.1", "B": 1}, "valid number"),
        ({"A": 0.1, "B": True}, "valid number"),
        ({"A": math.nan, "B": 1}, "finite"),
        ({"a": 0.1, "A": 1}, "cannot tell apart"),
        ({"": 0.1, "A": 1}, "printable"),
        ({"A\x00": 0.1, "B": 1}, "printable"),
    ],
)
def test_grades_that_cannot_work_are_refused(grades, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Policy(grades=grades)


def test_typed_grades_are_fractions_or_percentages():
    assert grades_from(["<=2 = 0.02", "B=7.3%", "C=1"]) == {"<=2": 0.02, "B": 0.073, "C": 1}
    assert grades_from(["A=0.5%", "B = 100 %"]) == {"A": 0.005, "B": 1}
    for texts in (["A"], ["A=low"], ["A="], ["A=120%"], ["A=0.1", "A=1"]):
        with pytest.raises(InvalidInput, match="grade 'A"):
            grades_from(texts)
