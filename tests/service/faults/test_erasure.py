"""Erasing under a kill, beside live decisions, and under a role that may not."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import make_url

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

pytestmark = pytest.mark.faults


def test_an_erasure_that_is_killed_leaves_a_valid_log_and_can_be_repeated(server, commands, url):
    sent = {"applications": new_applications(3000, prefix="MARKED")}
    server.client.post("/predict", json=sent, headers={"Idempotency-Key": "k"}).raise_for_status()
    head = server.get("/audit/verify")["head"]
    arguments = "erase", *(each["application_id"] for each in sent["applications"])
    erasing = commands.start(*arguments)
    eventually(lambda: server.everything("/audit", action="records.erased"))
    kill(erasing)
    assert 0 < sum(each["erased"] for each in server.everything("/decisions")) < 3000
    assert server.problems(head=head) == []
    with ThreadPoolExecutor() as pool:
        again = pool.submit(commands.run, *arguments)
        while not again.done():
            server.decide(applicant())
        again.result()
    assert b"MARKED" not in stored_bytes(url)
    assert server.problems(head=head) == []


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_the_role_that_serves_cannot_erase_and_says_so(server, commands, database, url):
    role = make_url(url).database
    for statement in (
        f"CREATE ROLE {role} LOGIN",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}",
        "REVOKE UPDATE, DELETE, TRUNCATE ON audit_events, decisions, reviews, outcomes, versions, "
        f"activations, challenges FROM {role}",
        f"REVOKE UPDATE ON digest_lists FROM {role}",
    ):
        change(database, statement)
    commands.environment["CSSVM_DATABASE_URL"] = str(make_url(url).set(username=role))
    limited = commands.serve("--no-trainer")
    limited.decide(applicant() | {"application_id": "a"})
    limited.store(book(5), "spare")
    assert limited.client.delete("/datasets/spare").is_success
    assert "role" in refusal(limited.post_erase("a"), 403)["detail"]
    assert server.erase("a")["decisions"] == 1
    assert limited.problems() == []
