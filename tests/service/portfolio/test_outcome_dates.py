"""Reports with the day on which the loan ended, and of offers that were not taken up."""

import csv
import hashlib
import json
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from service.decisions.loans import all_loans
from service.platform.db import tables
from service.portfolio import outcomes
from tests.service.console.support import text
from tests.service.support import approvable, change, count, expect, places, refusal


def day(days_ago):
    return (tables.now() - timedelta(days_ago)).date().isoformat()


def decided_earlier(api, database, key, days_ago=100):
    [decision] = api.decide(approvable(key))
    chosen = update(tables.decisions).filter_by(decision_id=decision["decision_id"])
    change(database, chosen.values(created_at=tables.now() - timedelta(days_ago)))
    return f"/decisions/{decision['decision_id']}"


@pytest.mark.postgres
def test_another_date_is_a_correction_and_shows_wherever_the_outcome_does(live, database):
    address = decided_earlier(live, database, "a")
    live.decide(approvable("a"))  # a quote after the loan's end cannot have granted it
    expect(live.post_outcomes(("a", "bad", None, day(50))))
    assert expect(live.post_outcomes(("a", "bad", None, day(50))))["unchanged"] == 1
    assert expect(live.post_outcomes(("a", "bad", None, day(40))))["corrected"] == 1

    assert live.get(address)["outcome"]["outcome_at"] == day(40)
    assert f"ended bad on {day(40)}" in text(live.client.get(f"/console{address}"))
    exported = csv.DictReader(live.client.get("/decisions.csv").text.splitlines())
    assert [row["outcome_at"] for row in exported] == [day(40), ""]
    held = live.get("/subject-access", application_id="a")["outcomes"]
    assert [report["outcome_at"] for report in held] == [day(50), day(40)]
    events = live.everything("/audit", action="outcomes.reported")
    assert [event["details"]["with_outcome_at"] for event in events] == [1, 1]
    assert live.problems() == []


def test_impossible_reports_are_refused(live, database):
    live.decide(*map(approvable, "abc"))
    response = live.post_outcomes(
        ("a", "bad", None, day(-2)), ("b", "bad", None, day(30)), ("c", "not_taken_up", 5)
    )
    assert places(response) == [(1, "outcome_at"), (2, "outcome_at"), (3, "realised_profit")]
    assert "decide them again with their applied_at" in refusal(response)["errors"][1]["message"]
    assert count(database, tables.outcomes) == 0


def test_an_offer_that_was_not_taken_up_is_no_loan(live):
    [decision] = live.decide(approvable("a"))
    expect(live.post_outcomes(("a", "not_taken_up")))
    page = live.client.get(f"/console/decisions/{decision['decision_id']}")
    assert "The offer was not taken up." in text(page)
    expect(live.post_review(decision, "decline", reasons=["The offer lapsed"]))


def loans_of(database):
    with database.read() as connection:
        return [(loan.application_id, loan.outcome) for loan in all_loans(connection, "default")]


@pytest.mark.postgres
def test_an_id_that_is_approved_again_after_a_lapsed_offer_is_an_open_loan(live, database):
    live.decide(approvable("a"))
    for _ in range(2):
        assert expect(live.post_outcomes(("a", "not_taken_up")))["stored"] == 1
        assert loans_of(database) == []
        live.decide(approvable("a"))
        assert loans_of(database) == [("a", None)]
    assert live.get("/models/default/monitoring")["book"]["open_loans"] == 1
    assert expect(live.post_outcomes(("a", "bad")))["corrected"] == 0
    live.decide(approvable("a"))
    assert loans_of(database) == [("a", "bad")]


@pytest.mark.postgres
def test_a_lapsed_offer_may_be_reported_again_after_a_declining_review(live, database):
    [decision] = live.decide(approvable("a"))
    expect(live.post_outcomes(("a", "not_taken_up")))
    expect(live.post_review(decision, "decline", reasons=["The offer lapsed"]))
    for name in ("application_id", "decision_id"):
        body = {"outcomes": [{name: decision[name], "outcome": "not_taken_up"}]}
        assert expect(live.client.post("/outcomes", json=body))["unchanged"] == 1
    refusal(live.post_outcomes(("a", "good")))
    refusal(live.post_outcomes(("a", "not_taken_up", None, day(0))))

    expect(live.post_review(decision, "approve"))
    assert loans_of(database) == [("a", None)]


def test_a_repeat_that_names_the_lapsed_offer_leaves_the_new_one_open(live, database):
    [decision] = live.decide(approvable("a"))
    body = {"outcomes": [{"decision_id": decision["decision_id"], "outcome": "not_taken_up"}]}
    expect(live.client.post("/outcomes", json=body))
    live.decide(approvable("a"))
    assert expect(live.client.post("/outcomes", json=body))["unchanged"] == 1
    assert loans_of(database) == [("a", None)]


def test_an_erased_loan_is_refused_as_a_stranger_is(live):
    live.decide(approvable("a"))
    live.erase("a")
    erased = refusal(live.post_outcomes(("a", "bad")))["detail"]
    stranger = refusal(live.post_outcomes(("b", "bad")))["detail"]
    assert erased == stranger.replace("'b'", "'a'")
    assert "erased" in erased


@pytest.mark.parametrize(
    ("end", "is_possible"),
    [("2020-03-01", True), ("2020-03-14", False), ("2020-02-01", False), (day(-2), False)],
)
def test_a_report_and_a_data_set_agree_on_which_end_dates_are_possible(live, end, is_possible):
    endings = {"a": end, "b": "2021-05-17"}
    loans = [approvable(key) | {"applied_at": "2020-03-15"} for key in endings]
    live.decide(*loans)
    reported = live.post_outcomes(*((key, "bad", None, day) for key, day in endings.items()))
    ended = [
        loan | {"outcome": "bad", "outcome_at": endings[loan["application_id"]]} for loan in loans
    ]
    assert reported.is_success == live.post_data(ended, "other").is_success == is_possible


def test_they_agree_on_tomorrow_too(live):
    live.decide(approvable("a"))
    reported = live.post_outcomes(("a", "bad", None, day(-1)))
    ended = approvable("a") | {"outcome": "bad", "outcome_at": day(-1)}
    assert reported.is_success == live.post_data([ended], "other").is_success


def test_a_request_without_a_date_has_the_hash_that_releases_stored(live, database):
    live.decide(approvable("a"))
    ending = {"application_id": "a", "outcome": "good", "realised_profit": None}
    body = {"model": "default", "outcomes": [ending]}
    expect(live.client.post("/outcomes", json=body, headers={"Idempotency-Key": "1"}))
    content = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).digest()
    with database.read() as connection:
        stored = connection.scalar(select(tables.replies.c.request_sha256))
    assert stored == hashlib.sha256(content).hexdigest()


@pytest.mark.postgres
def test_a_review_between_the_check_and_the_storing_is_noticed(live, database, monkeypatch):
    [decision] = live.decide(approvable("a"))
    check_reports = outcomes.check_reports

    def overtaken(*arguments):
        checked = check_reports(*arguments)
        expect(live.post_review(decision, "decline", reasons=["Withdrawn"]))
        return checked

    monkeypatch.setattr(outcomes, "check_reports", overtaken)
    assert places(live.post_outcomes(("a", "good"))) == [(1, "application_id")]
    assert count(database, tables.outcomes) == 0


def test_a_loan_with_an_earlier_applied_at_may_end_before_its_decision(live):
    live.decide(approvable("a"))
    live.decide(approvable("a") | {"applied_at": day(400)})
    assert (
        f"applied_at, {day(400)}"
        in refusal(live.post_outcomes(("a", "bad", None, day(401))))["detail"]
    )
    assert expect(live.post_outcomes(("a", "bad", None, day(200))))["stored"] == 1
