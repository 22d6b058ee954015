import pytest

from service.core.errors import InvalidInput
from service.core.policy import rules_from


def test_a_typed_rule_may_have_colons_and_bars_in_its_text():
    assert rules_from(["a: code == 'x|y:z' | It's this: a | b"], ["b:age < 18"]) == [
        {"name": "a", "when": "code == 'x|y:z'", "then": "decline", "reason": "It's this: a | b"},
        {"name": "b", "when": "age < 18", "then": "refer", "reason": None},
    ]


def test_a_typed_rule_needs_a_name():
    with pytest.raises(InvalidInput, match="NAME: CONDITION"):
        rules_from(["age < 18"], [])


@pytest.mark.parametrize("rest", ["income < 1000", "| income < 1000", "missing(income) | Too thin"])
def test_a_bar_that_was_meant_as_or_is_refused(rest):
    with pytest.raises(InvalidInput, match="reads as a condition"):
        rules_from([f"thin: age < 18 |{rest}"], [])
