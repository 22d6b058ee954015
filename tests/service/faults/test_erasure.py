"""Erasing under a kill, beside live decisions, and under a role that may not."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import make_url

from service.data.catalog import list_datasets
from service.platform.db.engine import Database
from service.platform.db.paging import Paging
from service.platform.migrate import migrate
from tests.project import examples
from tests.service.faults.cluster import in_ci_on
from tests.service.processes import kill
from tests.service.support import (
    applicant,
    book,
    change,
    eventually,
    new_applications,
    refusal,
    stored_bytes,
)
from tests.service.test_stored_databases import restore

pytestmark = pytest.mark.faults


@in_ci_on("sqlite")
def test_an_erasure_that_is_killed_leaves_a_valid_log_and_can_be_repeated(server, commands, url):
    sent = {"applications": new_applications(3000, prefix="MARKED")}
    server.client.post("/predict", json=sent, headers={"Idempotency-Key": "k"}).raise_for_status()
    head = server.get("/audit/verify")["head"]
    arguments = "erase", *(application["application_id"] for application in sent["applications"])
    erasing = commands.start(*arguments)
    eventually(lambda: server.everything("/audit", action="records.erased"))
    kill(erasing)
    assert 0 < sum(decision["erased"] for decision in server.everything("/decisions")) < 3000
    assert server.problems(head=head) == []
    refusal(server.client.post("/predict", json=sent, headers={"Idempotency-Key": "k"}), 409)
    with ThreadPoolExecutor() as pool:
        # It exits with 1, since nothing is held any more on those that the first one erased.
        again = pool.submit(commands.run, *arguments, succeeds=False)
        while not again.done():
            server.decide(applicant())
        assert "Erased" in again.result().stdout
    assert b"MARKED" not in stored_bytes(url)
    assert server.problems(head=head) == []


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_the_role_that_serves_cannot_erase_and_says_so(server, commands, database, url):
    role = make_url(url).database
    [documented] = examples("how-to/deploy", "sql")
    change(database, f"CREATE ROLE {role} LOGIN")
    change(database, documented.replace("serving_role", role))
    commands.environment["CSSVM_DATABASE_URL"] = str(make_url(url).set(username=role))
    limited = commands.serve("--no-trainer")
    limited.decide(applicant() | {"application_id": "a"})
    limited.store(book(5), "spare")
    assert limited.client.delete("/datasets/spare").is_success
    assert "role" in refusal(limited.post_erase("a"), 403)["detail"]
    assert server.erase("a")["decisions"] == 1
    assert limited.problems() == []


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_role_that_served_before_the_upgrade_can_still_read_data_sets(url, tmp_path):
    role = make_url(url).database
    restore("0008", url, tmp_path)
    with closing(Database(url)) as owner:
        change(owner, f"CREATE ROLE {role} LOGIN")
        change(owner, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
        migrate(owner)
    as_role = str(make_url(url).set(username=role))
    with closing(Database(as_role)) as database, database.read() as connection:
        assert list_datasets(connection, Paging()).items[0].rows > 0
