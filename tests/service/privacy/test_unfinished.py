"""Erasures and exports that fail, meet a limit, or meet each other."""

import socket

import pytest

from service.core.errors import Conflict
from service.data.export import applications_csv
from service.platform.db.vacuum import vacuum
from service.privacy import erasure
from service.privacy.schemas import ErasureRequest
from tests.service.privacy.planted import (
    ID,
    analyse,
    files_in,
    found_in,
    marked,
    markers_in,
    post_with_key,
    statistics,
)
from tests.service.processes import kill
from tests.service.support import (
    applicant,
    book,
    context_of,
    eventually,
    expect,
    new_applications,
    refusal,
)

pytestmark = pytest.mark.postgres

BODY = {"applications": [marked(applicant())]}


def test_an_erasure_outlasts_the_time_limit(live, url, temporary, shared_app, monkeypatch):
    others = new_applications(400)
    live.decide(*others)
    expect(post_with_key(live, "/predict", "k", json=BODY))
    monkeypatch.setattr(shared_app[1], "request_seconds", 0.001)
    refusal(live.client.get("/decisions.xlsx"), 413)
    assert (
        live.erase(*(application["application_id"] for application in others), ID)["decisions"]
        == 401
    )
    refusal(post_with_key(live, "/predict", "k", json=BODY), 409)
    assert found_in(url, temporary) == set()


def test_an_erasure_that_fails_leaves_no_copy_of_those_it_erased(live, database, url):
    others = new_applications(60)
    live.decide(*others)
    expect(post_with_key(live, "/predict", "k", json=BODY))
    analyse(database)
    ids = [ID, *(application["application_id"] for application in others)]

    def interrupt(stage, done, _):
        if stage == "Records" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        erasure.erase(
            context_of(database), ErasureRequest(application_ids=ids, reason="x"), interrupt
        )
    assert (
        sum(decision["erased"] for decision in live.everything("/decisions")) == erasure.MIN_BATCH
    )
    vacuum(database)  # the repeat would, and it removes no row
    assert found_in(url) == set()


def test_a_retry_gets_nothing_even_if_the_erasure_was_killed(live, database):
    expect(post_with_key(live, "/predict", "k", json=BODY))
    erasure.seal(database)
    list(erasure._erase(context_of(database), ErasureRequest(application_ids=[ID], reason="x")))
    assert refusal(post_with_key(live, "/predict", "k", json=BODY), 409)["code"] == "reply_erased"


def test_the_statistics_of_a_table_that_became_empty_go_too(idle_api, database, url):
    if database.is_sqlite:
        pytest.skip("only PostgreSQL keeps samples")
    idle_api.store([marked(book(1)[0]), *book(5, seed=1)])
    analyse(database)
    assert idle_api.client.delete("/datasets/loans").is_success
    assert ID in markers_in(statistics(url))
    idle_api.erase(ID)
    assert found_in(url) == set()


@pytest.mark.slow
def test_an_export_goes_on_without_those_who_are_erased_meanwhile(idle_api, database):
    ids = [loan["application_id"] for loan in book(1200)]
    idle_api.store(book(1200))
    export, doomed = (applications_csv(database, "loans", excel=False) for _ in range(2))
    sent = next(export) + next(export)
    next(doomed), next(doomed)
    idle_api.erase(ids[1100])
    rows = (sent + "".join(export)).splitlines()[1:]
    assert [row.split(",")[0].strip('"') for row in rows] == ids[:1100] + ids[1101:]
    assert idle_api.client.delete("/datasets/loans").is_success
    with pytest.raises(Conflict):
        next(doomed)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["the client leaves", "the server crashes"])
def test_an_unfinished_workbook_leaves_no_file(live, commands, temporary, ending):
    live.decide(*[marked(applicant())] * 4000)
    commands.environment["TMPDIR"] = str(temporary)
    commands.new_interpreters = True
    server = commands.serve("--no-trainer")

    def holds_the_person():
        return any(ID.encode() in file.read_bytes() for file in files_in(temporary))

    with socket.create_connection(("127.0.0.1", server.client.base_url.port)) as client:
        client.sendall(b"GET /decisions.xlsx HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        eventually(holds_the_person)
        if ending == "the server crashes":
            kill(server.process)
            assert holds_the_person()
            commands.serve("--no-trainer")
    eventually(lambda: not list(temporary.glob("cssvm-child-*")), 10)
    assert not holds_the_person()
