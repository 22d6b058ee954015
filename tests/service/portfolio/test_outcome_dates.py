"""Reports with the day on which the loan ended, and of offers that were not taken up."""

import csv
import hashlib
import json
from datetime import timedelta

import pytest
from sqlalchemy import select, update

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

    def overtaken(connection, reports):
        checked = check_reports(connection, reports)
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
