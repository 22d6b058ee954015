"""Replay and review."""

import pytest
from sqlalchemy import update

from service.platform.db import tables
from tests.service.support import (
    QUICK,
    applicant,
    approvable,
    book,
    change,
    count,
    declinable,
    expect,
    refusal,
)


@pytest.mark.postgres
def test_a_decision_replays_with_its_own_version(trained, database):
    sent = [*book(12, seed=1), applicant(income=None, purpose="yacht"), applicant(amount="9e3")]
    decisions = trained.decide(*sent)
    trained.train(svm=QUICK | {"C": 20}, activate=True)
    for decision in decisions:
        replay = trained.replay(decision)
        assert (replay["matches"], replay["differences"]) == (True, [])
        assert replay["replayed"]["reasons"] == decision["reasons"]
    assert count(database, tables.decisions) == len(sent)
    refusal(trained.client.post("/decisions/none/replay"), 404)


def test_a_replay_names_what_differs(live, database):
    [decision] = live.decide(declinable("a"))
    change(database, update(tables.decisions).values(decision="approve", score=5))
    assert live.replay(decision)["differences"] == ["decision", "score"]
    change(database, update(tables.decisions).values(application={"features": {"amount": 1}}))
    replay = live.replay(decision)
    assert (replay["matches"], replay["differences"]) == (False, ["application"])


@pytest.mark.postgres
def test_an_override_keeps_both_decisions_and_a_retry_adds_nothing(live):
    declined, other = live.decide(declinable("a"), declinable("b"))
    for _ in range(2):
        expect(live.post_review(declined, "approve", "'; -- <b>"))
    stored = live.get(f"/decisions/{declined['decision_id']}")
    assert stored.items() >= declined.items()
    assert (stored["decision"], stored["final_decision"]) == ("decline", "approve")
    assert [(r["note"], r["created_by"]) for r in stored["reviews"]] == [("'; -- <b>", "(no key)")]
    assert live.replay(declined)["matches"]

    again = expect(live.post_review(declined, "decline"))
    assert [review["decision"] for review in again["reviews"]] == ["approve", "decline"]
    assert again["final_decision"] == "decline"
    [waiting] = live.everything("/decisions", reviewed=False)
    assert waiting["decision_id"] == other["decision_id"]
    assert live.everything("/decisions", reviewed=True, model="default", application_id="a") == [
        again
    ]


@pytest.mark.postgres
def test_one_applications_decisions_come_in_order_across_pages(live):
    decisions = live.decide(*map(approvable, "abaa"))
    found = live.everything("/decisions", limit=2, application_id="a")
    assert [e["decision_id"] for e in found] == [decisions[i]["decision_id"] for i in (0, 2, 3)]


def test_a_review_must_settle_a_known_decision_that_can_still_change(live):
    [approved] = live.decide(approvable("a"))
    refusal(live.post_review(approved, "refer"))
    refusal(live.post_review({"decision_id": "none"}, "approve"), 404)
    expect(live.post_outcomes(("a", "good")))
    refusal(live.post_review(approved, "decline"), 409)
