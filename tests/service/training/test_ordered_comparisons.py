"""Comparing a category that has an order with `<`, in rules and formulas."""

import numpy as np
import pytest

from tests.service.support import applicant, book, codes, refusal, rule

# Not the order of the alphabet.
ORDER = {"standing": ["poor", "fair", "good", "excellent"]}
CHEAP = {"gain": 1000, "loss": 10}


def loans_with_standing():
    loans = book(800)
    for loan in loans:
        place = 3 - int(np.searchsorted([0.2, 0.3, 0.4], loan["features"]["debt_ratio"]))
        loan["features"]["standing"] = ORDER["standing"][place]
    return loans


@pytest.mark.parametrize("excluded", [[], ["standing"]])
def test_a_rule_compares_levels_by_their_order_in_any_spelling(api, excluded):
    api.store(loans_with_standing())
    api.train(order=ORDER, exclude=excluded)
    api.revise(policy={"rules": [rule("low", "standing < 'Good'")]}, activate=True)
    levels = ["poor", " FAIR ", "good", "excellent", "unheard of", None]
    decisions = api.decide(*(applicant(CHEAP, standing=level) for level in levels))
    actions = [decision["decision"] for decision in decisions]
    assert actions == ["decline", "decline", "approve", "approve", "refer", "refer"]
    assert decisions[0]["reasons"][0]["feature"] == "standing"
    assert "rule_unknown" in codes(decisions[4]["notices"])
    assert "not in its order" in decisions[4]["reasons"][0]["text"]
    assert api.replay(decisions[1])["matches"]


def test_a_cost_formula_and_a_derived_feature_compare_them_too(api):
    api.store(loans_with_standing())
    record = api.train(
        svm={"kernel": "scorecard"},
        order=ORDER,
        monotone={"standing": "decreasing"},
        derived={"weak": "'poor' <= standing <= 'fair'"},
        cost_formula={"gain": "100", "loss": "10 if standing >= 'good' else 20 + weak"},
    )
    decisions = api.decide(*(applicant(standing=level) for level in ORDER["standing"]))
    assert [decision["costs"]["approve_bad"] for decision in decisions] == [21, 21, 10, 10]
    assert record["monotone"]["weak"] == "increasing"
    assert np.diff([decision["probability_bad"] for decision in decisions]).max() <= 1e-12


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ("standing < 'god'", "is not in the order of 'standing': poor, fair"),
        ("standing < 2", "is not in the order"),
        ("standing < purpose", "compare 'standing' with one of its levels"),
        ("purpose < 'car'", "give it an order"),
    ],
)
def test_a_comparison_without_a_place_in_an_order_is_refused(idle_api, when, said):
    idle_api.store(loans_with_standing())
    problem = idle_api.post_train(order=ORDER, policy={"rules": [rule("low", when)]})
    assert said in refusal(problem)["errors"][0]["message"]
