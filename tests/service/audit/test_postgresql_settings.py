"""The audit log under PostgreSQL's float printing and timeouts."""

from contextlib import closing

import pytest
from sqlalchemy import make_url

from service.audit.sealing import seal
from service.audit.verification import verify
from service.db import engine
from service.db.engine import Database
from tests.service.support import applicant, change

pytestmark = pytest.mark.postgres


@pytest.fixture
def url(url):
    if url.startswith("sqlite"):
        pytest.skip("it is about PostgreSQL")
    return url


def seal_on_a_host_that_rounds_floats(url):
    rounding = make_url(url).update_query_dict({"options": "-c extra_float_digits=0"})
    with closing(Database(rounding)) as database:
        seal(database)


def test_a_seal_covers_every_digit_whatever_the_host_prints(live, database, url):
    live.decide(*[applicant(amount=1000 * n) for n in range(1, 21)])
    seal_on_a_host_that_rounds_floats(url)
    assert verify(database).valid
    change(database, "UPDATE decisions SET score = score::numeric")  # this keeps 15 digits
    assert not verify(database).valid


def test_an_earlier_seal_of_rounded_floats_verifies_until_a_row_is_edited(
    live, database, url, monkeypatch
):
    live.decide(*[applicant(amount=1000 * n) for n in range(1, 21)])
    with monkeypatch.context() as earlier_release:
        earlier_release.delitem(engine.POSTGRESQL_SESSION, "extra_float_digits", raising=False)
        seal_on_a_host_that_rounds_floats(url)
    live.decide(applicant())
    result = verify(database)
    assert (result.valid, result.sealed_decisions) == (True, 21)
    change(database, "UPDATE decisions SET score = score * (1 + 1e-13) WHERE id = 7")
    [problem] = verify(database).problems
    assert "decisions with id 1 to 20" in problem.message
