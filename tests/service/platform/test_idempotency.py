"""Requests repeated with an Idempotency-Key."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import event, update

from service.platform.db import tables
from service.platform.db.engine import Database
from service.platform.db.idempotency import IdempotencyKey, delete_old_replies, store_new_replies
from tests.service.support import (
    QUICK,
    applicant,
    as_csv,
    bearer,
    book,
    change,
    count,
    expect,
    refusal,
)

pytestmark = pytest.mark.postgres

KEY = {"Idempotency-Key": "k-1"}
NAMELESS = [{key: v for key, v in loan.items() if key != "application_id"} for loan in book(150)]
# The route, a body, another body, and the table that grows.
REQUESTS = {
    "decision": ("/predict", {"applications": [applicant()]}, {"version": 1}, tables.decisions),
    "batch": ("/predict", {"applications": NAMELESS}, {"version": 1}, tables.decisions),
    "job": ("/train", {"dataset": "loans", "svm": QUICK}, {"seed": 1}, tables.jobs),
    "inline job": ("/train", {"applications": NAMELESS}, {"seed": 1}, tables.datasets),
    "upload": (
        "/datasets/new/applications",
        {"applications": NAMELESS},
        {"applications": NAMELESS[:1]},
        tables.datasets,
    ),
}


@pytest.mark.parametrize("kind", REQUESTS)
@pytest.mark.slow
def test_repeats_get_the_first_reply_and_store_nothing_even_in_a_race(live, database, kind):
    path, body, other, table = REQUESTS[kind]
    before = count(database, table)
    events = count(database, tables.audit_events)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: live.client.post(path, json=body, headers=KEY), range(6)))
    replies.append(live.client.post(path, json=body, headers=KEY))
    assert replies[0].is_success, replies[0].text
    assert {(reply.status_code, reply.text) for reply in replies} == {
        (replies[0].status_code, replies[0].text)
    }
    assert "another" in refusal(live.client.post(path, json=body | other, headers=KEY))["detail"]
    assert count(database, table) - before == (len(NAMELESS) if kind == "batch" else 1)
    logged = [e for e in live.everything("/audit")[events:] if e["action"] != "decisions.sealed"]
    assert len(logged) == {"job": 1, "inline job": 2, "upload": 1}.get(kind, 0)


def test_a_repeat_may_be_written_otherwise(live):
    body = {"model": "default", "applications": [applicant()]}
    first = expect(live.client.post("/predict", json=body, headers=KEY))
    again = {"content": json.dumps(body, sort_keys=True, indent=2)}
    headers = KEY | {"Content-Type": "application/json"}
    assert expect(live.client.post("/predict", **again, headers=headers)) == first

    path = "/datasets/new/applications"
    file = {"file": as_csv(NAMELESS).encode()}
    for _ in range(2):  # each form has its own boundary
        expect(live.client.post(path, files=file, headers=KEY), 201)
    assert live.get("/datasets/new")["rows"] == len(NAMELESS)
    refusal(live.client.post(path, files=file, headers=KEY, params={"ignore": "amount"}))


def test_keys_count_per_caller_are_not_used_up_by_a_refusal_and_last_a_day(live, database):
    def decided(caller, **changes):
        body = {"applications": [applicant(**changes)]}
        return live.client.post("/predict", json=body, headers=KEY | caller)

    def age(hours):
        then = tables.now() - timedelta(hours=hours)
        change(database, update(tables.replies).values(created_at=then))
        delete_old_replies(database)

    one, other = (bearer(database, name, "predict") for name in ("one", "other"))
    refusal(decided(one, amount="lots"))
    refusal(decided(one | {"Idempotency-Key": "k" * 256}))
    first = expect(decided(one))
    assert expect(decided(other)) != first
    age(25)
    assert expect(decided(one)) == first
    age(49)
    assert count(database, tables.replies) == 0


def test_two_clean_ups_at_once_spare_a_fresh_reply(database, url):
    def store(key):
        with database.write() as connection:
            store_new_replies(connection, [(IdempotencyKey(key, "request"), "{}")])

    def overtake(*_):
        delete_old_replies(database)
        store("fresh")  # SQLite gives it the old reply's id

    store("old")
    change(database, update(tables.replies).values(created_at=tables.now() - timedelta(days=3)))
    with closing(Database(url)) as slower:
        # The slower one has found the old reply by the time it hands back its connection.
        event.listen(slower.engine, "checkin", overtake, once=True)
        delete_old_replies(slower)
    assert count(database, tables.replies) == 1


def test_a_late_retry_of_a_review_does_not_undo_the_next(live):
    [decision] = live.decide(applicant())
    path = f"/decisions/{decision['decision_id']}"
    body = {"decision": "approve"}
    first = expect(live.client.post(f"{path}/review", json=body, headers=KEY))
    expect(live.post_review(decision, "decline", reasons=["Forged"]))
    assert expect(live.client.post(f"{path}/review", json=body, headers=KEY)) == first
    assert live.get(path)["final_decision"] == "decline"
