"""Offers: other terms on which the same version approves a declined application."""

import csv
import io
import json
from dataclasses import replace
from datetime import date
from itertools import product
from string import Template

import numpy as np
import pytest
from sqlalchemy import select, update

from cssvm.limits import NEGATIVE
from service.core.application import Application
from service.core.offers import Offers
from service.data.synthetic import as_known_on, with_bureau_codes, with_end_dates
from service.decisions import engine
from service.decisions.inputs import read_inputs
from service.decisions.letters import write_letter
from service.models.registry import Registry
from service.platform.db import tables
from tests.service.console.support import MARKUP, filled_in, finished, text
from tests.service.privacy.planted import post_with_key
from tests.service.support import (
    QUICK,
    as_csv,
    book,
    change,
    codes,
    declinable,
    expect,
    new_applications,
    places,
    refusal,
    rule,
    stored_bytes,
)

FORMULA = {"gain": "0.55 * amount * interest_rate * term_months / 12", "loss": "0.65 * amount"}
OFFERS = {
    "term_months": ["36"],
    "amount": ["0.75 * amount", "0.5 * amount"],
    "interest_rate": ["interest_rate + 0.02"],
}
# The same in Python, by name.
OTHER_VALUES = {
    "amount": lambda own: [0.75 * own["amount"], 0.5 * own["amount"]],
    "interest_rate": lambda own: [round(own["interest_rate"] + 0.02, 9)],
    "term_months": lambda own: [36],
}
SCORECARD = {"kernel": "scorecard", "pairs": 0, "C": 1.0}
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
DERIVED = {"loan_to_income": "amount / income", "burden": "12 * loan_to_income / term_months"}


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


def accepted(application, offer):
    return {"features": application["features"] | offer["changes"], "costs": offer["costs"]}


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


def with_offers(applications, decisions):
    pairs = zip(applications, decisions, strict=True)
    return [(application, decision) for application, decision in pairs if decision.get("offers")]


def check_all_are_approved(api, applications, decisions, **named):
    pairs = [
        (accepted(application, offer), offer)
        for application, decision in with_offers(applications, decisions)
        for offer in decision["offers"]
    ]
    again = api.decide(*(application for application, _ in pairs), dry_run=True, **named)
    for (_, offer), decision in zip(pairs, again, strict=True):
        assert decision["decision"] == "approve"
        assert decision["probability_bad"] == pytest.approx(offer["probability_bad"], abs=1e-9)
        assert decision["expected_cost"] == pytest.approx(offer["expected_cost"], abs=1e-6)


@pytest.fixture
def offering(trained):
    """Its live version, the second, makes offers."""
    labels = {"amount": "Loan amount"}
    trained.train(cost_formula=FORMULA, policy={"offers": OFFERS}, labels=labels, activate=True)
    return trained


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


def test_offers_that_could_not_work_are_refused_at_once(idle_api):
    loans = book(100)
    for place, loan in enumerate(loans):
        loan["features"] |= {"sex": "fm"[place % 2], "branch": place % 3, "empty": None}
    idle_api.store(loans)

    def complaint(offers, **options):
        body = {"cost_formula": FORMULA, "policy": {"offers": offers}} | options
        return refusal(idle_api.post_train(**body))["detail"]

    assert "needs cost_formula" in complaint(OFFERS, cost_formula=None)
    assert "55 combinations" in complaint({"amount": ["1"] * 7, "term_months": ["2"] * 6})
    assert "'amout' is not a feature" in complaint({"amout": ["1"]})
    assert "did you mean 'amount'" in complaint({"amount": ["0.5 * amout"]})
    assert "if it is text, quote it" in complaint({"purpose": ["car"]})
    assert "in quotes" in complaint({"purpose": ["36 months"]})
    assert "without quotes" in complaint({"term_months": ["'36'"]})
    assert "wrong type" in complaint({"amount": ["2 * purpose"]})
    assert "works for no application" in complaint({"amount": ["amount / 0"]})
    assert "comma" in complaint({"amount": ["min(amount, 7,500)"]})
    assert "has no value" in complaint({"empty": ["1"]})
    assert "policy.offers.amount" in complaint({"amount": []})
    assert "policy.offers.amount" in complaint({"amount": "0.5 * amount"})
    assert "vary one of 'amount'" in complaint({"burden": ["0.1"]}, derived=DERIVED)
    assert "cannot turn a decline" in complaint({"branch": ["1"]}, exclude=["branch"])
    assert "protected" in complaint({"branch": ["1"]}, protected=["branch"])
    assert "protected" in complaint({"sex": ["'f'"]})
    assert "protected" in complaint({"amount": ["1000 if sex == 'f' else 2000"]})
    fifty = {"amount": [str(2000 + step) for step in range(50)]}
    expect(idle_api.post_train(cost_formula=FORMULA, policy={"offers": fifty}), 202)


def loans_with_instalments():
    loans = book()
    for loan in loans:
        features = loan["features"]
        total = features["amount"] + loan["costs"]["gain"]
        features["instalment"] = round(total / features["term_months"], 2)
    return loans


def test_offers_that_would_be_priced_on_a_stale_instalment_block_the_version(api):
    api.store(loans_with_instalments())
    policy = {"offers": {"amount": ["100 * floor(amount / 300)"]}}
    formula = FORMULA | {"gain": "instalment * term_months - amount"}
    [blocker] = api.train(cost_formula=formula, policy=policy)["blockers"]
    assert (blocker["code"], blocker["subject"]) == ("offer_mispriced", "amount")
    assert api.get("/models/default")["active_version"] is None
    assert api.revise(policy={})["blockers"] == []
    assert api.train(cost_formula=FORMULA, policy=policy)["blockers"] == []
    expect(api.post_activate(1, accept=["offer_mispriced"]))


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


@pytest.mark.parametrize("varied", ["amount", "term_months"])
def test_a_sent_instalment_that_no_offer_moves_draws_a_warning(api, varied):
    api.store(loans_with_instalments())

    def stale(**options):
        policy = {"offers": {varied: OFFERS[varied]}}
        notices = api.train(cost_formula=FORMULA, policy=policy, **options)["notices"]
        return [found for found in notices if found["code"] == "offer_leaves_stale"]

    [warning] = stale(allow=["instalment", "amount"])
    assert warning["subject"] == varied
    assert "instalment" in warning["parameters"]["features"]
    assert not stale(exclude=["instalment"], derived={"monthly": "amount / term_months"})


def test_the_record_counts_the_offers_that_predict_makes_to_the_test_rows(api):
    loans = book(600)
    for loan in loans:
        loan["features"]["weight"] = 3 if loan["outcome"] == "good" else 1
        loan["features"]["interest_rate"] /= 4
        del loan["costs"]
    api.store(loans)
    options = {"cost_formula": FORMULA, "policy": {"offers": OFFERS}, "weight_feature": "weight"}
    record = api.train(refit=False, **options)
    metrics = record["metrics"]
    test = [loan for loan in loans if loan["applied_at"] >= metrics["since"]]
    assert len(test) == metrics["rows"]
    decisions = api.decide(*({"features": loan["features"]} for loan in test), dry_run=True)

    offered = with_offers(test, decisions)
    weights = np.array([loan["features"]["weight"] for loan, _ in offered])
    is_bad = np.array([loan["outcome"] == "bad" for loan, _ in offered])
    gains, losses = np.transpose([[*own["offers"][0]["costs"].values()] for _, own in offered])
    figures = metrics["offers"]
    assert figures["declined"] == sum(own["decision"] == "decline" for own in decisions)
    assert (figures["offered"], figures["bad"]) == (len(offered), is_bad.sum())
    assert 0 < figures["bad"] < figures["offered"] < figures["declined"]
    assert figures["bad_rate"] == pytest.approx(weights @ is_bad / weights.sum())
    assert figures["profit"] == pytest.approx(weights @ np.where(is_bad, -losses, gains))
    expected = -np.array([own["offers"][0]["expected_cost"] for _, own in offered])
    assert figures["expected_profit"] == pytest.approx(weights @ expected)
    # A refit has seen the test rows, and so must not be the one that is measured.
    assert api.train(**options)["metrics"]["offers"] == pytest.approx(figures)


@pytest.mark.slow
@pytest.mark.parametrize("svm", [{}, {"kernel": "scorecard"}], ids=["default", "scorecard"])
def test_a_revision_measures_its_offers_as_a_training_does(api, svm):
    api.store(book(600))
    api.train(svm=svm, cost_formula=FORMULA)
    revised = api.revise(policy={"offers": OFFERS})
    trained = api.train(svm=svm, like=1, policy={"offers": OFFERS})
    assert trained["metrics"]["offers"]["offered"]
    assert revised["metrics"]["offers"] == pytest.approx(trained["metrics"]["offers"], rel=1e-4)

    changes = api.get("/models/default/versions/2/changes")["changes"]
    assert {found["subject"] for found in changes} == {f"policy.offers.{name}" for name in OFFERS}
    assert api.revise(2, labels={"amount": "Sum"})["metrics"] == revised["metrics"]
    assert "needs cost_formula" in refusal(api.post_revise(2, cost_formula=None))["detail"]
    dropped = api.revise(2, policy={})
    assert "offers" not in dropped["metrics"]
    assert "drops_option" in codes(dropped["notices"])


@pytest.mark.slow
def test_offers_hold_with_open_loans_an_order_a_guarantee_and_a_recalibration(api):
    loans = as_known_on(with_end_dates(book(2500)), date(2023, 12, 31))
    api.store(loans)
    purposes = ["car", "home_improvement", "debt_consolidation", "small_business"]
    offers = OFFERS | {"purpose": ["'car' if purpose > 'home_improvement' else purpose"]}
    guaranteed = {"offers": offers, "limits": {"bad_approved": 0.5, "confidence": 0.8}}
    options = {"svm": SCORECARD, "order": {"purpose": purposes}, "cost_formula": FORMULA}
    records = [
        api.train(policy=guaranteed, **options),
        api.train(policy={"offers": offers}, **options),
        api.revise(2, recalibrate={"bad_rate": 0.3}),
    ]
    applications = new_applications(100)
    for record in records:
        assert record["metrics"]["offers"]["offered"]
        decisions = api.decide(*applications, version=record["version"], dry_run=True)
        changed = {
            sent["features"]["purpose"]
            for sent, decision in with_offers(applications, decisions)
            if any("purpose" in offer["changes"] for offer in decision["offers"])
        }
        assert changed == set(purposes[2:])
        check_all_are_approved(api, applications, decisions, version=record["version"])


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


@pytest.mark.postgres
def test_offers_are_stored_replayed_and_erased(offering, database, url):
    api = offering
    applications = new_applications(40)
    for application in applications:
        application["features"]["amount"] += 0.123456
    reply = expect(post_with_key(api, "/predict", "key", json={"applications": applications}))
    [(sent, decision), (_, other), *_] = with_offers(applications, reply["decisions"])
    planted = json.dumps(decision["offers"][0]["costs"]["gain"]).encode()
    path = f"/decisions/{decision['decision_id']}"
    assert api.get(path)["offers"] == decision["offers"]
    held = api.get("/subject-access", application_id=sent["application_id"])
    assert held["decisions"][0]["offers"] == decision["offers"]
    logged = csv.DictReader(io.StringIO(api.client.get("/decisions.csv").text))
    cells = {row["decision_id"]: row["offers"] for row in logged}
    assert json.loads(cells[decision["decision_id"]]) == decision["offers"]
    assert api.client.get("/decisions.xlsx").is_success
    assert api.replay(decision)["matches"]

    assert planted in stored_bytes(url)
    api.erase(sent["application_id"])
    assert planted not in stored_bytes(url)
    assert "offers" not in api.get(path)

    its_row = tables.decisions.c.decision_id == other["decision_id"]
    with database.read() as connection:
        reply = connection.scalar(select(tables.decisions.c.reply).where(its_row))
    reply["offers"][0]["costs"]["gain"] += 1
    change(database, update(tables.decisions).where(its_row).values(reply=reply))
    assert api.replay(other)["differences"] == ["offers"]


def test_trying_an_application_in_the_console_shows_its_offers(offering):
    applications = [{"features": sent["features"]} for sent in new_applications(20)]
    [(sent, decision), *_] = with_offers(applications, offering.decide(*applications))
    form = filled_in(offering.client.get("/console/try?model=default"))
    for place, name in enumerate(form["names"].split()):
        value = sent["features"][name]
        form[f"feature-{place}"] = "" if value is None else str(value).lower()
    shown = text(offering.client.post("/console/try?model=default", data=form))
    assert "would approve the application with any one of these changes" in shown
    assert all(f"{offer['probability_bad']:.1%}" in shown for offer in decision["offers"])


def test_the_inference_protocol_gives_offers(offering):
    applications = [{"features": sent["features"]} for sent in new_applications(20)]
    expected = [decision.get("offers", []) for decision in offering.decide(*applications)]
    inputs = [
        {
            "name": name,
            "datatype": "BYTES",
            "shape": [len(applications)],
            "data": [json.dumps(sent["features"][name]).strip('"') for sent in applications],
        }
        for name in applications[0]["features"]
    ]
    outputs = expect(offering.client.post("/v2/models/default/infer", json={"inputs": inputs}))
    [offers] = [output["data"] for output in outputs["outputs"] if output["name"] == "offers"]
    assert any(expected)
    assert list(map(json.loads, offers)) == expected
    assert "offers" in offering.client.get("/v2/models/default").text
    assert "offers" not in offering.client.get("/v2/models/default/versions/1").text


def test_the_notice_gives_the_terms_alone_until_somebody_reviews(api, database):
    loans = book()
    for loan in loans:
        loan["features"]["interest_rate"] = f"{100 * loan['features']['interest_rate']:.1f}%"
    api.store(as_csv(loans))
    rules = [rule("dear", "amount > 9000 or interest_rate < 0.11")]
    policy = {"offers": OFFERS, "rules": rules}
    api.train(cost_formula=FORMULA, policy=policy, labels={"amount": MARKUP})
    terms = {"amount": 10_001, "interest_rate": 0.1, "term_months": 36}
    sent = {"features": loans[0]["features"] | terms, "costs": {"gain": 4321, "loss": 17}}
    [decision] = api.decide(sent)
    path = f"/decisions/{decision['decision_id']}"
    offers = (
        "We could approve your application on other terms, if nothing else in it changes:\n\n"
        f"- {MARKUP}: 7500.75; Interest rate: 12%\n- {MARKUP}: 5000.5; Interest rate: 12%"
    )
    assert f".\n\n{offers}\n\nIf you have" in api.client.get(f"{path}/letter").text
    own_template = Template("$offers|$reasons")
    letter = write_letter(database, own_template, decision["decision_id"])
    assert letter.startswith(f"{offers}|1. ")
    assert letter.count("We could approve") == 1
    page = api.client.get(f"/console{path}")
    assert f"{MARKUP}: 7500.75; interest_rate: 0.12" in text(page)
    assert "<img" not in page.text

    expect(api.post_review(decision, "decline", reasons=["Income could not be confirmed"]))
    assert "other terms" not in api.client.get(f"{path}/letter").text
    assert "no longer in the notice" in text(api.client.get(f"/console{path}"))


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


@pytest.mark.slow
def test_the_console_and_the_commands_take_and_show_offers(trained, commands):
    flags = ["--gain", FORMULA["gain"], "--loss", FORMULA["loss"]]
    lines = [f"{name}={formula}" for name in OFFERS for formula in OFFERS[name]]
    for line in lines:
        flags += ["--offer", line]
    shown = commands.run("models", "revise", "default", "1", *flags).stdout
    assert "declined test rows get an offer" in shown
    expect(trained.post_activate(2))
    (commands.folder / "new.csv").write_text(as_csv(new_applications(30)))
    decided = list(csv.DictReader(io.StringIO(commands.run("predict", "new.csv").stdout)))
    assert {row["decision"] for row in decided if row["offers"]} == {"decline"}

    for path in ("/console/models/default/versions/2", "/models/default/versions/2/report"):
        shown = text(trained.client.get(path))
        assert "0.75 * amount" in shown
        assert shown.count("only seen the terms that borrowers chose") == 1

    path = "/console/models/default/versions/2/revise"
    form = filled_in(trained.client.get(path))
    assert sorted(form["offers"].splitlines()) == sorted(lines)
    assert "FEATURE=FORMULA" in text(trained.client.post(path, data=form | {"offers": "half"}), 422)
    refused = trained.client.post(path, data=form | {"offers": "amount=amount / 0"})
    assert "“Offers”" in text(refused, 422)
    finished(trained, trained.client.post(path, data=form | {"offers": "amount = 0.9 * amount"}))
    assert trained.get("/models/default/versions/3")["policy"]["offers"] == {
        "amount": ["0.9 * amount"]
    }
