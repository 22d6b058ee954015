"""Requests that are answered together stay apart."""

import asyncio

import pytest
from sqlalchemy import event

from service import tables
from service.applications.schemas import Applications
from service.applications.uploads import listed
from service.decisions import desk
from service.decisions.answering import Question
from service.errors import InvalidInput, NotFound, Unavailable
from service.idempotency import Once
from service.models.registry import Registry
from tests.service.support import applicant, book, count


def question(*applications, model="default", key=None):
    upload = listed(Applications(applications=applications).applications)
    return Question(model, None, upload, "test", key and Once.of("test", "/predict", key))


def together(database, *questions):
    async def ask():
        own = desk.Desk(database, Registry(database))
        return await asyncio.gather(*map(own.answer, questions), return_exceptions=True)

    return asyncio.run(ask())


def test_a_group_shares_one_commit_and_a_faulty_request_fails_alone(live, database):
    commits, loans = [], book(5, seed=1)
    event.listen(database.engine, "commit", commits.append)
    first, faulty, lost, last = together(
        database,
        question(*loans[:2]),
        question(loans[2], applicant(amount="lots")),
        question(loans[2], model="other"),
        question(*loans[2:]),
    )
    assert (len(commits), count(database, tables.decisions)) == (1, 5)
    assert (type(faulty.refusal), type(lost.refusal)) == (InvalidInput, NotFound)
    for loan, ours in zip(
        loans, first.prediction.decisions + last.prediction.decisions, strict=True
    ):
        [alone] = live.decide(loan)
        assert ours.application_id == loan["application_id"]
        assert ours.score == pytest.approx(alone["score"], abs=1e-9)


def test_a_request_beside_its_own_repeat_is_decided_once(live, database):
    one, other, repeat = together(database, *(question(applicant(), key=key) for key in "aba"))
    assert one.reply == repeat.reply != other.reply != ""
    assert count(database, tables.decisions) == 2


def test_a_full_queue_refuses_the_rest(live, database, monkeypatch):
    monkeypatch.setattr(desk, "MAX_WAITING", 3)
    answers = together(database, *[question(applicant())] * 5)
    assert [isinstance(each, Unavailable) for each in answers] == [False] * 3 + [True] * 2
    assert count(database, tables.decisions) == 3
