"""Records name a key's owner, and an auditor can still tell which key acted."""

import pytest
from sqlalchemy import select

from service.platform.db.tables import imports
from tests.service.support import applicant, bearer, change, expect


@pytest.mark.postgres
def test_records_name_the_owner_and_keep_the_key(live, database):
    website = bearer(database, "website", "predict", owner="lending")
    branch = bearer(database, "branch", "predict", "review", "audit", owner="lending")
    body = {"applications": [applicant()]}
    for key in (website, branch):  # one Idempotency-Key, but two systems
        expect(live.client.post("/predict", json=body, headers=key | {"Idempotency-Key": "1"}))
    live.client.headers.update(branch)
    decisions = live.get("/decisions")["items"]
    assert [(made["created_by"], made["key_name"]) for made in decisions] == [
        ("lending", "website"),
        ("lending", "branch"),
    ]
    review = {"decision": "approve", "note": "Checked"}
    expect(live.client.post(f"/decisions/{decisions[0]['decision_id']}/review", json=review))
    [event] = live.get("/audit", action="decision.reviewed")["items"]
    assert (event["created_by"], event["details"]["key_name"]) == ("lending", "branch")
    assert live.problems() == []
    change(database, "UPDATE decisions SET key_name = NULL")
    assert live.problems()


@pytest.mark.parametrize(
    "edit",
    [
        "owner = 'other' WHERE name = 'owned'",
        "owner = NULL WHERE name = 'owned'",
        "owner = 'other' WHERE name = 'auditor'",
    ],
)
def test_the_audit_log_notices_a_changed_owner(idle_api, database, edit):
    bearer(database, "owned", "approve", owner="modeller")
    idle_api.client.headers.update(bearer(database, "auditor", "audit"))
    assert idle_api.problems() == []
    change(database, f"UPDATE api_keys SET {edit}")
    assert idle_api.problems()


@pytest.mark.slow
def test_the_command_line_sets_and_lists_owners(commands):
    create = ["keys", "create", "--scope", "train"]
    commands.run(*create, "laptop", "--owner", "modeller@bank.example")
    commands.run(*create, "plain")
    assert "bracket" in commands.run(*create, "odd", "--owner", "(service)", succeeds=False).stderr
    listed = commands.run("keys", "list").stdout.splitlines()
    assert [line.split("\t")[-1] for line in listed] == [
        "owner modeller@bank.example",
        "active",
    ]


@pytest.mark.slow
def test_an_import_by_command_names_the_owner_of_the_key(commands, database):
    made = commands.run("keys", "create", "laptop", "--scope", "train", "--owner", "modeller")
    commands.environment["CSSVM_KEY"] = made.stdout.strip()
    (commands.folder / "loans.csv").write_text(commands.run("sample", "--rows", "20").stdout)
    commands.run("import", "loans.csv", "--dataset", "loans")
    with database.read() as connection:
        assert connection.scalar(select(imports.c.created_by)) == "modeller"
