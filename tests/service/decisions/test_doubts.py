"""In doubt, an application is referred and not approved."""

import pytest

from service.data.api_examples import APPLICANT
from tests.service.console.support import filled_in, text
from tests.service.support import (
    QUICK,
    applicant,
    book,
    codes,
    expect,
    new_applications,
    refusal,
    rule,
)

CHEAP = {"gain": 1000, "loss": 10}
DEAR = {"gain": 0, "loss": 1000}
NOTHING = dict.fromkeys(APPLICANT)


def verdicts(decisions):
    return [(decision["decision"], decision["rule"]) for decision in decisions]


def alerts(api):
    return {(e["kind"], e["subject"]) for e in api.get("/models/default/monitoring")["alerts"]}


@pytest.mark.parametrize("svm", [QUICK, {"kernel": "scorecard"}, {}])
def test_an_application_unlike_the_trainings_is_referred_unless_that_is_turned_off(api, svm):
    api.store(book(600))
    api.train(svm=svm)
    doubtful = [
        applicant(CHEAP, **NOTHING),
        applicant(CHEAP, **NOTHING | {"debt_ratio": 0.2}),
        applicant(CHEAP, amount=5_000_000),
        applicant(CHEAP, debt_ratio=-50),
        applicant({"gain": 100, "loss": 0}, debt_ratio=0.95, late_payments=9),
    ]
    referred = api.decide(*doubtful)
    assert set(verdicts(referred)) == {("refer", "out_of_range")}
    reasons = [decision["reasons"][0] for decision in referred]
    assert [reason["feature"] for reason in reasons][2:] == ["amount", "debt_ratio", "costs"]
    assert all(
        decision["expected_cost"] == decision["expected_costs"]["refer"] for decision in referred
    )
    assert all(api.replay(decision)["matches"] for decision in referred)
    assert "out of range" in text(
        api.client.get(f"/console/decisions/{referred[0]['decision_id']}")
    )

    others = applicant(CHEAP, amount=200_000, income=None), applicant(DEAR, amount=5_000_000)
    assert [decision["decision"] for decision in api.decide(*others)] == ["approve", "decline"]
    api.revise(policy={"out_of_range": "decide"}, activate=True)
    assert set(verdicts(api.decide(*doubtful))) == {("approve", "expected_cost")}


def test_what_training_had_is_no_doubt(api):
    loans = book()
    mostly_missing = NOTHING | {"amount": 9000, "term_months": 36, "purpose": "car"}
    loans[0]["features"] = mostly_missing
    loans[1]["costs"] = {"gain": 100, "loss": 0}
    api.store(loans)
    api.train(special_values={"late_payments": {"99999": "No file"}})
    sent = [
        applicant(CHEAP, **mostly_missing),
        applicant({"gain": 100, "loss": 0}),
        applicant(CHEAP, late_payments=99999),
        applicant(CHEAP, **mostly_missing | {"purpose": None}),
    ]
    assert [decision["decision"] for decision in api.decide(*sent)] == ["approve"] * 3 + ["refer"]


@pytest.mark.parametrize(
    ("if_unknown", "action"), [(None, "refer"), ("pass", "approve"), ("fire", "decline")]
)
def test_a_rule_that_cannot_be_checked_does_as_it_was_told(api, if_unknown, action):
    api.store(book())
    rules = [
        rule("new_job", "years_employed < 1", if_unknown=if_unknown),
        rule("stretched", "amount / income > 6", if_unknown=if_unknown),
    ]
    api.train(policy={"rules": rules}, exclude=["years_employed"])
    absent = applicant(CHEAP)
    del absent["features"]["years_employed"]
    decisions = api.decide(
        absent, applicant(CHEAP, years_employed=None), applicant(CHEAP, income=0)
    )
    assert [decision["decision"] for decision in decisions] == [action] * 3
    assert all("rule_unknown" in codes(decision["notices"]) for decision in decisions)
    if action == "refer":
        for decision, name in zip(decisions, ["years_employed"] * 2 + ["income"], strict=True):
            [reason] = decision["reasons"]
            assert (decision["rule"], reason["feature"]) == ("policy_rule", name)
            assert name in reason["text"]


def test_rules_formulas_and_the_model_match_any_spelling(api):
    api.store(
        [
            loan | {"features": loan["features"] | {"sanctioned": "YN"[place % 20 > 0]}}
            for place, loan in enumerate(book())
        ]
    )
    api.train(
        exclude=["sanctioned"],
        cost_formula={"gain": "900 if purpose == 'CAR' else 1", "loss": "10"},
        policy={"rules": [rule("listed", "sanctioned == 'Y'")]},
    )
    sent = [
        applicant(CHEAP, sanctioned=spelling) for spelling in ("y", True, "yes ", 1, "n", False)
    ]
    assert [decision["decision"] for decision in api.decide(*sent)] == ["decline"] * 4 + [
        "approve"
    ] * 2
    plain, shouted = api.decide(*(applicant(sanctioned="N", purpose=e) for e in ("car", " Car ")))
    assert shouted["probability_bad"] == pytest.approx(plain["probability_bad"], abs=1e-12)
    assert (shouted["warnings"], shouted["costs"]["approve_good"]) == ([], -900)


def test_missing_inputs_and_a_jump_in_doubt_raise_alerts(api):
    api.store(book())
    api.train(policy={"rules": [rule("new", "years_employed < 0.1")]}, exclude=["years_employed"])
    api.decide(*new_applications(60))
    assert alerts(api) == set()
    lacking = new_applications(80, prefix="lacking")
    for application in lacking:
        del application["features"]["years_employed"]
    api.decide(*lacking[:30])
    assert ("doubt_rate", "version 1") in alerts(api)
    assert ("rule_input", "new") not in alerts(api)
    api.decide(*lacking[30:])
    assert ("rule_input", "new") in alerts(api)


def test_a_review_that_declines_leaves_the_applicant_with_reasons(live):
    def reasons_after(decision, verdict, **more):
        return expect(live.post_review(decision, verdict, **more))["reviews"][-1].get("reasons")

    approved, declined = live.decide(applicant(CHEAP), applicant(DEAR))
    assert codes(refusal(live.post_review(approved, "decline"))["errors"]) == ["reasons_needed"]
    assert reasons_after(approved, "decline", reasons=["Forged"]) == ["Forged"]
    assert reasons_after(approved, "decline", note="Checked again") == ["Forged"]
    assert reasons_after(declined, "approve") is None
    assert reasons_after(declined, "decline") == [reason["text"] for reason in declined["reasons"]]


def test_the_console_stores_a_decision_by_the_versions_that_serve_now(trained):
    client = trained.client
    form = filled_in(client.get("/console/try")) | {"store": "yes", "feature-0": "5000"}
    trained.revise(labels={"amount": "Sum"}, activate=True)
    text(client.post("/console/try?model=default", data=form))
    trained.revise(labels={"amount": "Total"})
    expect(trained.put_challenger(3, 1))
    text(client.post("/console/try?model=default", data=form | {"gain": "9", "loss": "9"}))
    assert "only be tried" in text(client.post("/console/try?version=1", data=form), 409)
    assert [decision["version"] for decision in trained.everything("/decisions")] == [2, 3]

    trained.train(exclude=["amount"], activate=True)
    refused = client.post("/console/try", data=form | {"feature-1": "0.31"})
    assert "other features" in text(refused, 409)
    assert filled_in(refused)["feature-0"] == "0.31", "the debt ratio has moved up"
