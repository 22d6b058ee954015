"""Requests that are answered together stay apart."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event, select, update

from service.core.application import Applications
from service.core.callers import Caller
from service.core.errors import InvalidInput, NotFound, Unavailable
from service.decisions import batching
from service.decisions.requests import PredictRequest
from service.models.registry import Registry
from service.platform import batcher
from service.platform.db import tables
from service.platform.db.engine import Database
from service.platform.db.idempotency import IdempotencyHeader
from tests.service.support import applicant, book, change, count, expect, refusal


def request(*applications, model="default", key=None):
    parsed = [
        application.to_stored()
        for application in Applications(applications=applications).applications
    ]
    return PredictRequest(
        model,
        None,
        parsed,
        Caller("test"),
        key and IdempotencyHeader("test", "/predict", key).key_for(),
    )


def batched(database):
    return closing(batching.BatchedDecisions(database, Registry(database)))


def together(database, *requests):
    async def ask():
        with batched(database) as decisions:
            return await asyncio.gather(*map(decisions.answer, requests), return_exceptions=True)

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
    monkeypatch.setattr(batching, "MAX_WAITING", 3)
    results = together(database, *[request(applicant())] * 5)
    assert [isinstance(result, Unavailable) for result in results] == [False] * 3 + [True] * 2
    assert count(database, tables.decisions) == 3


@pytest.fixture
def before_deciding(monkeypatch):
    """Takes a function, which is then called with each batch in the thread that decides it."""
    decide_requests = batching.decide_requests

    def watch(observer):
        def observed(serving, artefacts, requests):
            observer(requests)
            return decide_requests(serving, artefacts, requests)

        monkeypatch.setattr(batching, "decide_requests", observed)

    return watch


def test_a_request_that_breaks_its_batch_fails_alone(live, database, before_deciding):
    broken = request(applicant())

    def fail(requests):
        if any(sent is broken for sent in requests):
            raise ZeroDivisionError

    before_deciding(fail)
    _, failed, _ = together(database, request(applicant()), broken, request(applicant()))
    assert isinstance(failed, ZeroDivisionError)
    assert count(database, tables.decisions) == 2


@pytest.mark.postgres
def test_a_known_version_decides_on_the_event_loop_with_one_transaction(
    live, database, before_deciding, monkeypatch
):
    monkeypatch.setattr(batching, "EVENT_LOOP_SECONDS", 60)
    threads = []
    transactions = []
    before_deciding(lambda _: threads.append(threading.current_thread()))

    async def ask():
        with batched(database) as decisions:
            await decisions.answer(request(applicant(), key="a"))
            event.listen(database.engine, "begin", transactions.append)
            await decisions.answer(request(applicant(), key="b"))

    asyncio.run(ask())
    assert [thread is threading.current_thread() for thread in threads] == [False, True]
    assert len(transactions) == 1


def test_a_costly_version_keeps_no_other_waiting(trained, database, before_deciding):
    trained.train(model="costly")
    other_is_answered = threading.Event()
    waits = []

    def be_slow(requests):
        if requests[0].model != "costly":
            return
        if count(database, tables.decisions):
            waits.append(other_is_answered.wait(10))
        busy_until = time.thread_time() + 2 * batching.EVENT_LOOP_SECONDS
        while time.thread_time() < busy_until:
            pass

    async def ask():
        with batched(database) as decisions:
            await decisions.answer(request(applicant(), model="costly"))
            slow = asyncio.create_task(decisions.answer(request(applicant(), model="costly")))
            await decisions.answer(request(applicant()))
            other_is_answered.set()
            await slow

    before_deciding(be_slow)
    asyncio.run(ask())
    assert waits == [True]


def test_a_locked_database_leaves_health_answering(live, database):
    live.decide(applicant())
    with ThreadPoolExecutor(1) as thread:
        with database.write():
            waiting = thread.submit(live.decide, applicant())
            for _ in range(20):
                assert live.get("/health")
            assert not (database.is_sqlite and waiting.done())
        assert waiting.result()


@pytest.mark.postgres
def test_the_next_request_after_an_activation_has_the_new_version_and_is_stored_once(
    trained, database
):
    trained.revise(labels={"amount": "Loan"})
    for version in (1, 2, 1):
        trained.post_activate(version)
        assert [trained.decide(applicant())[0]["version"] for _ in range(2)] == [version] * 2
    with database.read() as connection:
        stored = connection.scalars(select(tables.decisions.c.version).order_by("id")).all()
    assert stored == [1, 1, 2, 2, 1, 1]


def test_what_the_last_live_version_would_refuse_is_put_to_the_new_one(trained):
    trained.decide(applicant())
    trained.train(exclude=["amount"], activate=False)
    without_amount = applicant()
    del without_amount["features"]["amount"]
    refusal(trained.post_predict(without_amount))
    expect(trained.post_activate(2))
    assert trained.decide(without_amount)[0]["version"] == 2


def test_a_damaged_version_stops_nothing_once_another_is_live(trained, database):
    trained.train(activate=False)
    is_first = tables.versions.c.version == 1
    change(database, update(tables.versions).where(is_first).values(artefact=b"damaged"))
    refusal(trained.post_predict(applicant()), 503)
    expect(trained.post_activate(2))
    assert trained.decide(applicant())[0]["version"] == 2


@pytest.mark.postgres
def test_a_named_version_stores_nothing_once_it_is_retired(trained, database):
    trained.train(activate=False)
    trained.decide(applicant(), version=2)
    expect(trained.post_retire(2))
    refusal(trained.post_predict(applicant(), version=2), 409)
    assert count(database, tables.decisions) == 1


def test_closing_hands_back_the_writers_connection(live, database):
    """SQLite merges its write-ahead log into the file only when the last connection closes."""
    together(database, request(applicant()))
    assert database.engine.pool.checkedout() == 0


def test_a_repeat_gets_its_first_reply_while_nothing_can_be_written(live, url):
    async def ask(database):
        with batched(database) as decisions:
            first = await decisions.answer(request(applicant(), key="a"))
            with database.write() as other:
                if not database.is_sqlite:
                    other.exec_driver_sql("LOCK replies IN SHARE MODE")
                with pytest.raises(batching.UNAVAILABLE):
                    await decisions.answer(request(applicant(), key="b"))
                return first, await decisions.answer(request(applicant(), key="a"))

    with closing(Database(url, wait_seconds=1)) as impatient:
        first, repeat = asyncio.run(ask(impatient))
    assert repeat.reply == first.reply


def test_what_timed_out_behind_a_hung_batch_is_never_run(monkeypatch):
    monkeypatch.setattr(batcher, "GRACE_SECONDS", 0)
    started = threading.Event()
    released = threading.Event()
    ran = []

    def hang(items):
        ran.extend(items)
        started.set()
        released.wait(10)
        return items

    async def ask():
        with closing(batcher.Batcher(hang, 0.5)) as shared:
            hung = shared.submit("hung")
            started.wait(10)
            errors = await asyncio.gather(hung, shared.submit("behind"), return_exceptions=True)
            released.set()
            return errors, await shared.submit("later")

    errors, later = asyncio.run(ask())
    assert [type(error) for error in errors] == [Unavailable] * 2
    assert (later, ran) == ("later", ["hung", "later"])
