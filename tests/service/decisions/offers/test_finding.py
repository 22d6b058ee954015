"""Which other terms a declined application is offered."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from cssvm.limits import NEGATIVE
from service.core.application import Application
from service.core.offers import Offers
from service.data.synthetic import with_bureau_codes
from service.decisions import engine
from service.decisions.inputs import read_inputs
from service.models.registry import Registry
from tests.service.decisions.offers.support import (
    DERIVED,
    FORMULA,
    OFFERS,
    SCORECARD,
    accepted,
    check_all_are_approved,
    with_offers,
)
from tests.service.support import (
    QUICK,
    as_csv,
    book,
    declinable,
    new_applications,
    places,
    rule,
)

# The same in Python, by name.
OTHER_VALUES = {
    "amount": lambda own: [0.75 * own["amount"], 0.5 * own["amount"]],
    "interest_rate": lambda own: [round(own["interest_rate"] + 0.02, 9)],
    "term_months": lambda own: [36],
}
STRICT = {
    "rules": [
        rule("burden", "loan_to_income > 0.35", if_unknown="pass"),
        rule("arrears", "late_payments > 1"),
        rule("usury", "interest_rate > 0.15", "refer"),
        rule("thin", "gain < 250 or probability_bad > 0.3"),
    ],
    "adjust": {"gain": "gain - 0.01 * amount", "loss": "1.1 * loss"},
    "limits": {"bad_approved": 0.3},
    "referral": {"fee": 300, "accuracy": 0.8},
}


def priced(features):
    amount = features["amount"]
    gain = 0.55 * amount * features["interest_rate"] * features["term_months"] / 12
    return {"gain": gain, "loss": 0.65 * amount}


def with_each_form_of_costs(applications):
    """A third have none, a third a gain and a loss, and a third all four."""
    for application in applications[0::3]:
        del application["costs"]
    for application in applications[1::3]:
        gain, loss = application["costs"].values()
        application["costs"] = {
            "approve_good": 20 - gain,
            "approve_bad": loss + 5,
            "decline_good": 20,
            "decline_bad": 5,
        }
    return applications


def stakes_of(application):
    costs = application.get("costs") or priced(application["features"])
    if "gain" in costs:
        return costs
    gain = costs["decline_good"] - costs["approve_good"]
    return {"gain": gain, "loss": costs["approve_bad"] - costs["decline_bad"]}


def candidates_of(application, ranges):
    """By brute force: each allowed combination as an offer, in the manual's order."""
    own = application["features"]
    lists = [enumerate([own[name], *values(own)]) for name, values in OTHER_VALUES.items()]

    def rank(combination):
        steps = [place for place, _ in combination]
        return sum(steps), np.count_nonzero(steps), [-place for place in steps]

    found = []
    for combination in sorted(product(*lists), key=rank):
        values = dict(zip(OTHER_VALUES, (value for _, value in combination), strict=True))
        changes = {name: value for name, value in values.items() if value != own[name]}
        is_inside = all(ranges[name][0] <= changes[name] <= ranges[name][1] for name in changes)
        before = priced(own)
        after = priced(own | changes)
        costs = {
            part: sent * after[part] / before[part] for part, sent in stakes_of(application).items()
        }
        if changes and is_inside and changes not in [offer["changes"] for offer in found]:
            found.append({"changes": changes, "costs": costs})
    return found


def ranges_of(loans):
    columns = {name: [loan["features"][name] for loan in loans] for name in OTHER_VALUES}
    return {name: (min(values), max(values)) for name, values in columns.items()}


@pytest.mark.parametrize("svm", [QUICK, SCORECARD], ids=["kernel", "scorecard"])
@pytest.mark.parametrize("policy", [{}, STRICT], ids=["plain", "strict"])
def test_the_offers_are_the_first_three_that_brute_force_finds(api, svm, policy):
    loans = book(600)
    # An end that five loans share is the end of a scorecard's range too.
    for name, ends in ranges_of(loans).items():
        for loan, end in zip(loans, 5 * ends, strict=False):
            loan["features"][name] = end
    api.store(loans)
    api.train(svm=svm, derived=DERIVED, cost_formula=FORMULA, policy=policy | {"offers": OFFERS})
    applications = with_each_form_of_costs(new_applications(240))
    decisions = api.decide(*applications, version=1, dry_run=True)

    ranges = ranges_of(loans)
    declined = [
        (application, decision, candidates_of(application, ranges))
        for application, decision in zip(applications, decisions, strict=True)
        if decision["decision"] == "decline"
    ]
    tried = [accepted(sent, offer) for sent, _, candidates in declined for offer in candidates]
    answers = iter(api.decide(*tried, version=1, dry_run=True))
    for _, decision, candidates in declined:
        approved = [offer for offer in candidates if next(answers)["decision"] == "approve"]
        assert decision["reasons"]
        for offer, expected in zip(decision["offers"], approved[:3], strict=True):
            assert offer["changes"] == expected["changes"]
            assert offer["costs"] == pytest.approx(expected["costs"])

    assert {len(decision["offers"]) for _, decision, _ in declined} >= {0, 1, 3}
    assert sum("offers" in decision for decision in decisions) == len(declined)
    check_all_are_approved(api, applications, decisions, version=1)


def test_the_order_does_not_depend_on_the_order_of_the_keys():
    one = Offers.of({"b": ["1"], "a": ["1", "2"]})
    other = Offers.of({"a": ["1", "2"], "b": ["1"]})
    assert one.combinations.tolist() == other.combinations.tolist()
    assert one.combinations.tolist() == [[1, 0], [0, 1], [2, 0], [1, 1], [2, 1]]


def test_a_category_and_a_feature_that_only_a_formula_reads_can_be_varied(api):
    def reworded(loans):
        for loan in loans:
            features = loan["features"]
            features["term"] = f"{features['term_months']} months"
            features["months"] = str(features.pop("term_months"))
        return loans

    api.store(as_csv(reworded(book())), category=["term", "months"])
    years = "(2 if term == '24 months' else 3 if term == '36 months' else 5)"
    formula = {"gain": f"0.55 * amount * interest_rate * {years}", "loss": "0.65 * exposure"}
    offers = {
        "term": ["'60 MONTHS'", "'48 months'"],
        "months": ["36"],
        "owns_home": ["True"],
        "interest_rate": ["interest_rate + 0.02"],
        "amount": ["min(amount, 5000)"],
    }
    record = api.train(
        derived={"exposure": "amount + 100"},
        exclude=["interest_rate", "amount", "exposure"],
        cost_formula=formula,
        policy={"offers": offers},
    )
    [never] = [found for found in record["notices"] if found["code"] == "offer_never_made"]
    assert never["parameters"]["formula"] == "'48 months'"

    applications = with_each_form_of_costs(reworded(new_applications(150)))
    decisions = api.decide(*applications)
    changes = [offer["changes"] for decision in decisions for offer in decision.get("offers", ())]
    offered = {name: {own[name] for own in changes if name in own} for name in offers}
    assert offered["term"] == {"60 months"}
    assert offered["months"] == {"36"}
    assert offered["amount"] == {5000}
    assert [json.dumps(value) for value in offered["owns_home"]] == ["true"]
    assert all(rate == round(rate, 3) for rate in offered["interest_rate"])
    check_all_are_approved(api, applications, decisions)

    # A caller who sends costs need not send the formula's inputs, but then they cannot be scaled.
    sent = next(sent for sent, _ in with_offers(applications, decisions) if "costs" in sent)
    unreadable = sent | {"features": sent["features"] | {"interest_rate": "high"}}
    del sent["features"]["interest_rate"]
    assert [decision["offers"] for decision in api.decide(sent, unreadable)] == [[], []]


def test_no_offer_holds_or_rests_on_a_special_value(api):
    api.store(with_bureau_codes(book()))
    offers = {
        "amount": ["5000", "6000 + months_since_arrears", "2 * income", "4000"],
    }
    api.train(
        special_values={"months_since_arrears": {"-7": "None"}, "amount": {"5000": "Not stated"}},
        cost_formula=FORMULA,
        policy={"offers": offers, "rules": [rule("large", "amount > 9000")]},
    )

    def amounts_offered(**features):
        safe = {"late_payments": 0, "debt_ratio": 0.05, "amount": 10_000, "income": 90_000}
        sent = new_applications(1)[0]["features"] | safe | features
        [decision] = api.decide({"features": sent, "costs": {"gain": 5000, "loss": 100}})
        return [offer["changes"]["amount"] for offer in decision["offers"]]

    assert amounts_offered(months_since_arrears=12) == [6012, 4000]
    assert amounts_offered(months_since_arrears=-7) == [4000]
    assert amounts_offered(months_since_arrears=None, income=None) == [4000]


def test_a_formulas_gain_of_zero_adds_its_change_to_the_callers(api):
    api.store(book())
    offers = {"interest_rate": ["0.1"], "amount": ["0.5 * amount"]}
    rules = [rule("large_and_free", "amount > 9000 and interest_rate == 0")]
    api.train(cost_formula=FORMULA, policy={"offers": offers, "rules": rules})
    free = {"interest_rate": 0, "amount": 10_000, "term_months": 24}
    features = new_applications(1)[0]["features"] | free
    [decision] = api.decide({"features": features, "costs": {"gain": 500, "loss": 10}})
    assert [offer["costs"] for offer in decision["offers"]] == [
        pytest.approx({"gain": gain, "loss": loss})
        for gain, loss in ((500, 5), (500 + 1100, 10), (500 + 550, 5))
    ]


def test_a_scorecard_offers_nothing_beyond_the_true_range_and_stores_no_extreme(api, database):
    loans = book()
    for loan in loans:
        loan["features"]["amount"] = np.clip(loan["features"]["amount"], 2000, 30_000).item()
    loans[0]["features"]["amount"] = 1234.56
    loans[1]["features"]["amount"] = 45_678.9
    api.store(loans)
    offers = {"amount": ["1234", "45679", "1240", "45600"]}
    rules = [rule("odd", "amount == 7777")]
    api.train(svm=SCORECARD, cost_formula=FORMULA, policy={"offers": offers, "rules": rules})
    features = loans[2]["features"] | {"amount": 7777}
    [decision] = api.decide({"features": features, "costs": {"gain": 5000, "loss": 1}})
    assert [offer["changes"]["amount"] for offer in decision["offers"]] == [1240, 45_600]
    [varied] = Registry(database).load("default", 1).overlay.offers.varied
    assert varied.bounds == (1240, 45_600)


def test_a_decline_that_lacks_an_input_of_its_offers_says_so(api):
    api.store(book())
    api.train(cost_formula=FORMULA, exclude=["interest_rate"], policy={"offers": OFFERS})
    complete = declinable("a")
    lacking = declinable("b")
    del lacking["features"]["interest_rate"]
    without, warned = api.decide(complete, lacking)
    assert (without["offers"], without["warnings"]) == ([], [])
    [found] = warned["notices"]
    assert (found["code"], found["subject"]) == ("offers_need_input", "interest_rate")
    assert api.replay(warned)["matches"]


def test_a_decline_without_candidates_has_no_offers_and_a_fault_is_still_named(offering):
    features = new_applications(1)[0]["features"]
    hopeless = {"costs": {"gain": 0, "loss": 1000}}
    no_other_terms = {"amount": 1000, "term_months": 36, "interest_rate": 0.9}
    for terms in (no_other_terms, {"amount": None}, {"amount": 1e100}, {"amount": -5}):
        [decision] = offering.decide(hopeless | {"features": features | terms})
        assert (decision["decision"], decision["offers"]) == ("decline", [])
    for sent in ({}, hopeless):
        faulty = sent | {"features": features | {"amount": "much"}}
        assert places(offering.post_predict(faulty)) == [(1, "amount")]


def test_only_a_decline_that_is_answered_pays_for_offers(offering, database, monkeypatch):
    artefact = Registry(database).load("default", 2)
    applications = new_applications(40)
    sent = [Application(**application).to_stored() for application in applications]
    inputs = read_inputs(artefact, sent).inputs
    asked = []

    def read_for_offers(rows):
        asked.extend(rows)
        return inputs.read_for_offers(rows)

    watched = replace(inputs, read_for_offers=read_for_offers)
    engine.decide(artefact, watched)
    assert asked == []
    decisions = engine.decide(artefact, watched, "reasons")
    assert asked == np.flatnonzero(decisions.actions == NEGATIVE).tolist()

    monkeypatch.setattr("service.decisions.offers.CANDIDATES_AT_ONCE", 25)
    in_small_batches = engine.decide(artefact, inputs, "reasons").offers
    for row, offers in decisions.offers.items():
        assert [own["changes"] for own in in_small_batches[row]] == [
            own["changes"] for own in offers
        ]
