"""The audit log under PostgreSQL's float printing and timeouts."""

import time
from contextlib import closing

import pytest
from sqlalchemy import event, make_url

from service.core.callers import BACKGROUND
from service.platform.audit import chain as audit_chain
from service.platform.audit.range_digests import digest_range
from service.platform.audit.sealing import seal
from service.platform.audit.verification import verify
from service.platform.db import engine
from service.platform.db.engine import Database
from tests.service.support import applicant, change, context_of, expect, refusal

pytestmark = pytest.mark.postgres


@pytest.fixture
def url(url):
    if url.startswith("sqlite"):
        pytest.skip("it is about PostgreSQL")
    return url


def on_a_host_that_rounds_floats(url):
    return closing(
        Database(make_url(url).update_query_dict({"options": "-c extra_float_digits=0"}))
    )


def test_a_seal_covers_every_digit_whatever_the_host_prints(live, database, url):
    live.decide(*[applicant(amount=1000 * n) for n in range(1, 21)])
    with on_a_host_that_rounds_floats(url) as rounding:
        seal(rounding)
    assert verify(context_of(database)).valid
    change(database, "UPDATE decisions SET score = score::numeric")  # this keeps 15 digits
    assert not verify(context_of(database)).valid


def test_an_earlier_seal_of_rounded_floats_verifies_until_a_row_is_edited(
    live, database, url, monkeypatch
):
    live.decide(*[applicant(amount=1000 * n) for n in range(1, 21)])
    with monkeypatch.context() as earlier_release:
        earlier_release.delitem(engine.POSTGRESQL_SESSION, "extra_float_digits", raising=False)
        with on_a_host_that_rounds_floats(url) as rounding, rounding.write() as connection:
            covers = [digest_range(connection, "decisions", 1, 20)]
            audit_chain.append_event(connection, "decisions.sealed", BACKGROUND, covers=covers)
    live.decide(applicant())
    result = verify(context_of(database))
    assert (result.valid, result.sealed_decisions) == (True, 21)
    change(database, "UPDATE decisions SET score = score * (1 + 1e-13) WHERE id = 7")
    [problem] = verify(context_of(database)).problems
    assert "decisions with id 1 to 20" in problem.message


@pytest.mark.parametrize("before", ["INSERT INTO audit_events", "commit"])
def test_a_request_that_stalls_with_the_audit_lock_gets_a_503_and_can_be_repeated(
    live, monkeypatch, before
):
    [decision] = live.decide(applicant())
    server = live.client.app.state.database.engine

    def stall(_connection, _cursor=None, statement="commit", *_):
        if statement.startswith(before):
            time.sleep(0.6)

    moment = "commit" if before == "commit" else "before_cursor_execute"
    with monkeypatch.context() as impatient:
        impatient.setattr(audit_chain, "MAX_PAUSE", "300ms")
        event.listen(server, moment, stall)
        refusal(live.post_review(decision, "approve"), 503)
        event.remove(server, moment, stall)
    expect(live.post_review(decision, "approve"))
    assert len(live.everything("/audit", action="decision.reviewed")) == 1
