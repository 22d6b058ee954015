"""Requests that are answered together stay apart."""

import asyncio
import json
from functools import partial

import pytest
from sqlalchemy import event

from service.core.application import Applications
from service.core.errors import InvalidInput, NotFound, Unavailable
from service.decisions.predict import answer_batch
from service.decisions.requests import PredictRequest
from service.models.registry import Registry
from service.platform.db import tables
from service.platform.db.idempotency import IdempotencyHeader
from service.platform.http import batcher
from tests.service.support import applicant, book, count


def request(*applications, model="default", key=None):
    parsed = [
        application.to_stored()
        for application in Applications(applications=applications).applications
    ]
    return lambda: PredictRequest(
        model, None, parsed, "test", key and IdempotencyHeader("test", "/predict", key).key_for()
    )


def together(database, *requests):
    async def ask():
        shared = batcher.Batcher(
            partial(answer_batch, database, Registry(database)), database.wait_seconds
        )

        async def one(submission):
            return await shared.submit(submission)

        return await asyncio.gather(*map(one, requests), return_exceptions=True)

    return asyncio.run(ask())


@pytest.mark.postgres
def test_a_group_shares_one_commit_and_a_faulty_request_fails_alone(live, database):
    commits = []
    loans = book(5, seed=1)
    event.listen(database.engine, "commit", commits.append)
    first, faulty, lost, last = together(
        database,
        request(*loans[:2]),
        request(loans[2], applicant(amount="lots")),
        request(loans[2], model="other"),
        request(*loans[2:]),
    )
    assert (len(commits), count(database, tables.decisions)) == (1, 5)
    assert (type(faulty), type(lost)) == (InvalidInput, NotFound)
    for loan, ours in zip(
        loans,
        [
            decision
            for answer in (first, last)
            for decision in json.loads(answer.reply)["decisions"]
        ],
        strict=True,
    ):
        [alone] = live.decide(loan)
        assert ours["application_id"] == loan["application_id"]
        assert ours["score"] == pytest.approx(alone["score"], abs=1e-9)


@pytest.mark.postgres
def test_a_request_beside_its_own_repeat_is_decided_once(live, database):
    one, other, repeat = together(database, *(request(applicant(), key=key) for key in "aba"))
    assert one.reply == repeat.reply != other.reply
    assert count(database, tables.decisions) == 2


def test_a_full_queue_refuses_the_rest(live, database, monkeypatch):
    monkeypatch.setattr(batcher, "MAX_WAITING", 3)
    results = together(database, *[request(applicant())] * 5)
    assert [isinstance(result, Unavailable) for result in results] == [False] * 3 + [True] * 2
    assert count(database, tables.decisions) == 3
