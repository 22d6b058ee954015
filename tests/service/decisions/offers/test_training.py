"""What a training or a revision refuses, warns of and measures about a policy's offers."""

from datetime import date

import numpy as np
import pytest

from service.data.synthetic import as_known_on, with_end_dates
from tests.service.decisions.offers.support import (
    DERIVED,
    FORMULA,
    OFFERS,
    SCORECARD,
    check_all_are_approved,
    with_offers,
)
from tests.service.support import (
    book,
    codes,
    expect,
    new_applications,
    refusal,
)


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
