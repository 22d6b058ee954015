import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import insert, select, text, update

from service.identity.keys import revoke_key
from service.platform.audit import chain as audit_chain
from service.platform.audit import sealing, verification
from service.platform.db import tables
from service.privacy.erasure import erase
from service.privacy.schemas import ErasureRequest
from tests.project import run_examples
from tests.service.support import (
    applicant,
    approvable,
    bearer,
    book,
    change,
    context_of,
    declinable,
    eventually,
    expect,
)

pytestmark = pytest.mark.postgres

# Each with what the problem says.
EDITS = {
    "UPDATE audit_events SET created_by = 'other' WHERE id = 2": "event was edited",
    "UPDATE audit_events SET created_at = '2020-01-01T00:00:00.000000Z' WHERE id = 1": "event was",
    "UPDATE audit_events SET details = '[]' WHERE action = 'decisions.sealed'": "event was edited",
    "DELETE FROM audit_events WHERE id = 2": "one before it was removed",
    "UPDATE decisions SET decision = 'approve' WHERE id = 2": "decisions with id 2 and",
    "UPDATE decisions SET score = score + 1e-9 WHERE id = 1": "decisions with id 1 and",
    "UPDATE decisions SET application = '{}' WHERE id = 1": "decisions with id 1 and",
    "UPDATE decisions SET created_at = '2020-01-01 00:00:00.000000' WHERE id = 3": "with id 3 and",
    "UPDATE decisions SET application_id = 'other' WHERE id = 3": "decisions with id 3 and",
    "DELETE FROM decisions WHERE id = 3": "decisions with id 3 was removed",
    "UPDATE decisions SET id = 99 WHERE id = 3": "decisions with id 3 was removed",
    "UPDATE applications SET outcome = NULL WHERE position = 7": "and position 7 was edited",
    "UPDATE applications SET outcome = 'bad' WHERE position = 8": "and position 8 was edited",
    "UPDATE applications SET position = 9999 WHERE position = 7": "and position 9999 was added",
    """UPDATE imports SET feature_names = '["other"]'""": "feature_names with id 1 was edited",
    "UPDATE imports SET feature_names = NULL": "feature_names with id 1 was removed",
    "UPDATE imports SET rows = 10 WHERE status = 'published'": "imports with id 1 was edited",
    "UPDATE versions SET metrics = '{}'": "versions with id 1 was edited",
    "UPDATE versions SET artefact = 'x'": "versions with id 1 was edited",
    "UPDATE activations SET activated_by = 'other'": "activations with id 1 was edited",
    "UPDATE models SET active_version = NULL": "not the one last activated",
    "UPDATE reviews SET note = 'other'": "reviews with id 1 and",
    "UPDATE outcomes SET outcome = 'good'": "outcomes with id 1 and",
    "UPDATE api_keys SET revoked_at = NULL": "revocations with id 1 was removed",
    """UPDATE api_keys SET scopes = '["approve"]' WHERE name = 'old'""": "keys with id 1 was",
    "INSERT INTO api_keys (id, name, sha256, scopes, created_at) "
    "SELECT 9, 'x', 'x', scopes, created_at FROM api_keys LIMIT 1": ("does not know 1 of the keys"),
    "INSERT INTO reviews (id, decision_id, created_at, created_by, decision) "
    "SELECT 9, decision_id, created_at, 'x', 'decline' FROM reviews": (
        "does not know 1 of the reviews"
    ),
    "INSERT INTO applications (import_id, position, application_id, features) "
    "VALUES (1, 10000, 'x', '{}')": "does not know 1 of the applications",
    "UPDATE digest_lists SET digests = salts WHERE view_name = 'decisions'": "digests of the",
    "DELETE FROM digest_lists WHERE view_name = 'reviews'": "digests of the reviews",
}


@pytest.fixture
def busy(live, database):
    """A service in which everything that the log records has happened."""
    bearer(database, "old", "predict")
    with database.write() as connection:
        revoke_key(connection, "old")
    live.client.headers.update(bearer(database, "desk", "train", "predict", "review", "audit"))
    _, declined, _ = live.decide(approvable("a"), declinable("b"), declinable("c"))
    expect(live.post_review(declined, "approve", "A private note"))
    expect(live.post_outcomes(("a", "bad", -5)))
    live.store(book(5), "spare")
    live.client.delete("/datasets/spare")
    live.client.post(f"/jobs/{live.post_train().json()['job_id']}/cancel")
    return live


@pytest.mark.slow
def test_the_log_says_who_did_what_and_an_auditor_can_recompute_its_hashes(busy):
    result = busy.get("/audit/verify")
    events = busy.everything("/audit", limit=5)
    assert [(e["action"], e["created_by"]) for e in events if e["created_by"] != "(service)"] == [
        ("dataset.imported", "(no key)"),
        ("training.queued", "(no key)"),
        ("training.succeeded", "(no key)"),
        ("version.activated", "(no key)"),
        ("key.created", "(command line)"),
        ("key.revoked", "(command line)"),
        ("key.created", "(command line)"),
        ("decision.reviewed", "desk"),
        ("outcomes.reported", "desk"),
        ("dataset.imported", "desk"),
        ("dataset.deleted", "desk"),
        ("training.queued", "desk"),
        ("training.cancelled", "desk"),
    ]
    head = run_examples("reference/audit")["head_of"](events)
    assert (result["valid"], result["head"], result["sealed_decisions"]) == (True, head, 3)
    assert "private" not in json.dumps(events)
    assert len(busy.everything("/audit", action="key.created")) == 2


@pytest.mark.parametrize("with_erasure", [False, True])
@pytest.mark.slow
def test_verify_names_an_edited_row(busy, database, with_erasure):
    """The edits reach erased rows too."""
    if with_erasure:
        erase(
            context_of(database), ErasureRequest(application_ids=["c", "synthetic-0-9"], reason="x")
        )
    assert busy.problems() == []
    for edit, named in EDITS.items():
        with database.write() as connection:
            connection.execute(text(edit))
            found = verification.check(connection).problems
            connection.rollback()
        assert any(named in problem.message for problem in found), (edit, found)


def test_verify_survives_rows_that_can_no_longer_be_read(live, database):
    if not database.is_sqlite:
        change(database, "UPDATE versions SET created_at = 'infinity'")
        assert "versions" in live.get("/audit/verify")["problems"][0]["message"]
        return
    change(database, "UPDATE versions SET created_at = 'yesterday'")
    assert "versions" in live.get("/audit/verify")["problems"][0]["message"]
    change(database, "UPDATE audit_events SET details = '{' WHERE id = 2")
    assert "read" in live.get("/audit/verify")["problems"][0]["message"]


def test_only_a_kept_head_shows_a_cut_chain(live, database, commands):
    live.decide(applicant())
    [kept] = commands.run("audit", "verify").stdout.split()
    live.store(book(5), "later")
    assert live.get("/audit/verify", head=kept)["valid"]
    live.decide(applicant())
    kept = live.get("/audit/verify")["head"]
    change(database, f"DELETE FROM audit_events WHERE hash = '{kept}'")
    change(database, "DELETE FROM decisions WHERE id = 2")
    assert live.get("/audit/verify")["valid"]
    assert not live.get("/audit/verify", head=kept)["valid"]
    assert not live.get("/audit/verify", head="")["valid"]
    assert "cut" in commands.run("audit", "verify", "--head", kept, succeeds=False).stderr


def test_only_a_kept_head_shows_a_rewritten_chain(live, database):
    kept = live.get("/audit/verify")["head"]
    head = audit_chain.FIRST_HEAD
    for event in live.everything("/audit"):
        head = audit_chain.event_hash(head, event | {"created_by": "other"})
        rewrite = update(tables.audit_events).filter_by(id=event["id"])
        change(database, rewrite.values(created_by="other", hash=head))
    assert live.get("/audit/verify")["valid"]
    assert not live.get("/audit/verify", head=kept)["valid"]


@pytest.mark.slow
def test_writers_and_sealers_side_by_side_make_one_chain(live, database, monkeypatch):
    monkeypatch.setattr(sealing, "DECISIONS_PER_SEAL", 4)

    def work(number):
        live.decide(*[applicant()] * 5)
        live.store(book(3), f"set{number}")
        sealing.seal(database)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    result = live.get("/audit/verify")
    events = live.everything("/audit")
    assert (result["valid"], result["sealed_decisions"]) == (True, 80)
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))


def test_a_seal_waits_for_a_lower_id_that_commits_late(live, database):
    if database.is_sqlite:
        pytest.skip("SQLite commits in order")
    live.decide(applicant())
    with ThreadPoolExecutor() as pool:
        with database.write() as connection:
            row = dict(connection.execute(select(tables.decisions)).mappings().one())
            del row["id"]
            connection.execute(insert(tables.decisions), row | {"decision_id": "late"})
            live.decide(applicant())
            sealed = pool.submit(sealing.seal, database)
            with pytest.raises(TimeoutError):
                sealed.result(0.5)
        sealed.result()
    result = live.get("/audit/verify")
    assert (result["valid"], result["sealed_decisions"]) == (True, 3)


def test_decisions_are_sealed_unasked(live, commands):
    commands.environment["CSSVM_SEAL_SECONDS"] = "0.1"
    commands.serve("--no-trainer").decide(applicant())
    assert eventually(lambda: live.everything("/audit", action="decisions.sealed"), 5)


def test_an_empty_log_gives_no_head_to_keep(commands, database):
    result = commands.run("audit", "verify", succeeds=False)
    assert (result.stdout, "CSSVM_DATABASE_URL" in result.stderr) == ("", True)
