import pytest
from sqlalchemy import event, exc

from service.data.api_examples import APPLICANT
from service.platform.db import tables
from tests.service.support import applicant, book, count, expect, places, refusal

FORMULA = {"gain": "0.2 * amount", "loss": "0.5 * amount"}


def without(name, costs=None):
    return {
        "features": {key: value for key, value in APPLICANT.items() if key != name},
        "costs": costs,
    }


def test_the_cheapest_action_is_chosen_from_the_requests_costs(trained):
    trained.revise(policy={"out_of_range": "decide"}, activate=True)  # for the tie's loss of 0
    four = {"approve_good": -90, "approve_bad": 700, "decline_good": 20, "decline_bad": 5}
    costs = [{"gain": 1000, "loss": 100}, {"gain": 1, "loss": 10_000}, {"gain": 0, "loss": 0}, four]
    rich, poor, tie, full = decisions = trained.decide(*map(applicant, costs))
    p = rich["probability_bad"]
    assert [decision["decision"] for decision in (rich, poor, tie)] == [
        "approve",
        "decline",
        "approve",
    ]
    assert rich["costs"] == {
        "approve_good": -1000,
        "approve_bad": 100,
        "decline_good": 0,
        "decline_bad": 0,
    }
    assert full["expected_costs"] == pytest.approx(
        {"approve": -90 * (1 - p) + 700 * p, "decline": 20 * (1 - p) + 5 * p}
    )
    for decision in decisions:
        assert (decision["rule"], decision["cost_source"]) == ("expected_cost", "request")
        assert (
            decision["expected_cost"]
            == decision["expected_costs"][decision["decision"]]
            == min(decision["expected_costs"].values())
        )
        assert decision["probability_bad"] == pytest.approx(p, abs=1e-12)


def test_costs_come_from_the_request_else_the_formula_else_an_estimate(trained):
    assert trained.decide(applicant())[0]["cost_source"] == "estimated"
    trained.train(cost_formula=FORMULA, exclude=["amount"], activate=True)
    computed, given = trained.decide(applicant(), without("amount", {"gain": 1, "loss": 2}))
    assert (computed["cost_source"], given["cost_source"]) == ("formula", "request")
    assert (computed["costs"]["approve_good"], computed["costs"]["approve_bad"]) == (-2400, 6000)
    response = trained.post_predict(without("amount"), applicant(amount=None), applicant(amount=-5))
    assert places(response) == [(1, "amount"), (2, "cost_formula.gain"), (3, "cost_formula.gain")]


def test_svm_sign_follows_the_score_whatever_the_costs(trained):
    trained.train(policy={"rule": "svm_sign"}, activate=True)
    decisions = trained.decide(
        *({"features": x["features"], "costs": {"gain": 0, "loss": 9}} for x in book(60, 1))
    )
    assert {
        (decision["decision"], decision["score"] >= 0, decision["rule"]) for decision in decisions
    } == {
        ("approve", True, "svm_sign"),
        ("decline", False, "svm_sign"),
    }


def test_the_score_ignores_key_order_number_forms_and_the_rest_of_the_batch(api):
    loans = book()
    for number, loan in enumerate(loans):
        loan["features"]["branch"] = 1 if loan["outcome"] == "bad" and number % 2 else number % 3
    api.store(loans, category="branch")
    api.train()
    [alone] = api.decide(applicant(branch=1))
    forms = [
        {"features": dict(reversed(applicant(branch=1)["features"].items()))},
        applicant(branch="1", term_months="36", owns_home="TRUE"),
        applicant(branch=1.0, term_months=36.0),
        applicant(branch="1.0", term_months=" 3.6e1", purpose="car "),
    ]
    *same, other = api.decide(*forms, applicant(branch=2))
    for decision in same:
        assert decision["score"] == pytest.approx(alone["score"], abs=1e-9)
        assert decision["warnings"] == []
    assert other["score"] != pytest.approx(alone["score"], abs=1e-3)


def test_missing_values_extremes_and_unseen_categories_are_scored(trained):
    blank, huge, unseen = trained.decide(
        {"features": dict.fromkeys(APPLICANT)}, applicant(amount=1e99), applicant(purpose="yacht")
    )
    assert all(0 < decision["probability_bad"] < 1 for decision in (blank, huge, unseen))
    assert "outside its training range, 1000 to 60000" in huge["warnings"][0]
    assert unseen["warnings"] == [
        "'purpose' is 'yacht', a category that this version does not know."
    ]
    assert {text.split("'")[1] for text in blank["warnings"]} == APPLICANT.keys() - {"income"}


def test_columns_excluded_or_ignored_earlier_may_be_sent_or_left_out(api):
    api.store(book(), ignore="debt_ratio")
    api.train(exclude=["purpose"])
    decisions = api.decide(
        applicant(), without("purpose"), without("debt_ratio"), applicant(purpose=7)
    )
    assert len({round(decision["score"], 9) for decision in decisions}) == 1


def test_one_faulty_application_stops_the_whole_batch(trained, database):
    response = trained.post_predict(
        applicant(),
        without("income"),
        applicant(incme=1),
        applicant(amount="lots"),
        applicant({"misclassification": 3}),
    )
    assert places(response) == [
        (2, "income"),
        (3, "incme"),
        (4, "amount"),
        (5, "misclassification"),
    ]
    assert places(trained.post_predict()) == [(None, "applications")]
    refusal(trained.client.post("/predict?model=other", json={"applications": [applicant()]}))
    assert count(database, tables.decisions) == 0


@pytest.mark.postgres
def test_a_decision_is_stored_with_its_inputs_and_can_be_found(trained):
    sent = applicant({"gain": 1, "loss": 900}) | {"application_id": "'; --"}
    declined, approved = trained.decide(sent, applicant())
    stored = trained.get(f"/decisions/{declined['decision_id']}")
    assert (
        stored.items()
        >= (declined | {"model": "default", "version": 1, "application": sent}).items()
    )

    def found(**filters):
        return [
            decision["decision_id"]
            for decision in trained.everything("/decisions", limit=1, **filters)
        ]

    assert found(application_id="'; --") == found(decision="decline") == [declined["decision_id"]]
    assert found(model="default", since="2020-01-01") == [
        declined["decision_id"],
        approved["decision_id"],
    ]
    assert found(model="other") == found(before="2020-01-01T10:00+02:00") == []
    refusal(trained.client.get("/decisions?since=0001-01-01T00:00:00%2B05:00"))
    refusal(trained.client.get("/decisions/none"), 404)


@pytest.mark.postgres
def test_a_decision_whose_commit_fails_is_not_answered(trained, database):
    engine = trained.client.app.state.database.engine

    def break_commit(connection):
        raise exc.OperationalError("COMMIT", None, OSError("disk I/O error"))

    event.listen(engine, "commit", break_commit)
    assert "unavailable" in refusal(trained.post_predict(applicant()), 503)["detail"]
    event.remove(engine, "commit", break_commit)
    assert count(database, tables.decisions) == 0
    expect(trained.post_predict(applicant()))
    assert count(database, tables.decisions) == 1
