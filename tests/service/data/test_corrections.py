"""Mending a wrong upload: by another mapping, or by withdrawing it."""

import pytest

from service.data import imports
from service.data.removal import withdraw_import
from service.platform.db import tables
from tests.service.console.support import send
from tests.service.support import applicant, as_csv, book, context_of, count, expect, refusal

MAPPING = {"id_column": "Ref", "outcome_column": "Status", "good": "paid", "bad": "lost"}


def lenders_file(loans):
    file = as_csv(loans).replace("application_id", "Ref").replace("outcome", "Status")
    return file.replace(",good,", ",paid,").replace(",bad,", ",lost,")


def last_import(api):
    return api.get("/datasets/loans")["last_import"]["id"]


def feature_names(api):
    return [feature["name"] for feature in api.get("/datasets/loans")["features"]]


def withdraw(api, import_id=None):
    return api.client.delete(f"/datasets/loans/imports/{import_id or last_import(api)}")


def test_the_next_file_is_read_with_the_same_mapping(idle_api):
    first = book(30)
    second = book(30, seed=1)
    idle_api.store(lenders_file(first), **MAPPING, ignore="purpose")
    idle_api.store(lenders_file(second))
    stored = idle_api.stored()
    for key in ("application_id", "outcome"):
        assert [loan[key] for loan in stored] == [loan[key] for loan in first + second]
    assert not {"Ref", "Status", "purpose"} & stored[-1]["features"].keys()


@pytest.mark.slow
def test_a_column_that_is_mapped_later_stops_being_a_feature(api):
    api.store(lenders_file(book(20, seed=1)), id_column="Ref")
    tried = expect(api.post_data(lenders_file(book()), **MAPPING, dry_run=True))
    assert "'Status' would stop being a feature" in " ".join(tried["warnings"])
    assert "Status" in feature_names(api)
    api.store(lenders_file(book()), **MAPPING)
    assert "Status" not in feature_names(api)
    api.train()
    assert api.decide(applicant())


def test_a_dry_run_says_what_would_happen(idle_api):
    idle_api.store(book(5))
    loans = [{"features": loan["features"] | {"age": 30}} for loan in book(3)]
    warnings = " ".join(expect(idle_api.post_data(loans, dry_run=True))["warnings"])
    assert "would be added" in warnings
    assert "would count as missing" in warnings
    assert " were " not in warnings.replace("that were sent", "")


@pytest.mark.postgres
def test_withdrawing_brings_back_the_data_set_as_it_was(idle_api, database):
    idle_api.store(book(20))
    before = idle_api.stored(), idle_api.get("/datasets/loans")
    wrong = [loan | {"features": {"typo": 1}} for loan in book(30)]
    assert idle_api.store(wrong)["replaced"] == 20
    assert (
        "Only the last"
        in refusal(withdraw(idle_api, before[1]["last_import"]["id"]), 409)["detail"]
    )
    second = last_import(idle_api)
    assert withdraw(idle_api).status_code == 204
    assert (idle_api.stored(), idle_api.get("/datasets/loans")) == before
    assert count(database, tables.applications) == 20

    idle_api.store(book(5, seed=1))
    refusal(withdraw(idle_api, second), 409)  # a retry must not take the next import too
    [event] = idle_api.everything("/audit", action="import.withdrawn")
    assert event["details"] == {"dataset": "loans", "snapshot": 2, "imports": [second]}
    assert idle_api.get("/audit/verify")["problems"] == []


@pytest.mark.postgres
def test_an_import_that_a_job_or_a_version_rests_on_stays(live):
    assert "Version 1" in refusal(withdraw(live), 409)["detail"]
    live.store(book(10, seed=1))
    job = expect(live.post_train(), 202)
    assert "cancel it first" in refusal(withdraw(live), 409)["detail"]
    expect(live.client.post(f"/jobs/{job['job_id']}/cancel"))
    assert withdraw(live).status_code == 204
    assert live.get("/datasets/loans")["rows"] == 400


def test_the_console_and_the_command_withdraw_too(idle_api, commands):
    for seed in (0, 1):
        idle_api.store(book(10, seed))
    action = f"?withdraw={last_import(idle_api)}"
    assert f'action="{action}"' in idle_api.client.get("/console/datasets/loans").text
    assert send(idle_api.client, f"/console/datasets/loans{action}").status_code == 200
    assert idle_api.get("/datasets/loans")["rows"] == 10
    assert "the only one" in commands.run("datasets", "withdraw", "loans").stdout
    assert idle_api.everything("/datasets") == []


@pytest.mark.postgres
def test_an_import_counts_again_if_what_it_saw_is_withdrawn(idle_api, database, monkeypatch):
    idle_api.store(book(10))
    idle_api.store(book(10, seed=1))
    check_fits = imports.check_fits

    def change_the_head(*summaries):
        monkeypatch.setattr(imports, "check_fits", check_fits)
        with database.write() as connection:
            withdraw_import(context_of(database), connection, "loans", last_import(idle_api))
        idle_api.store(book(3, seed=2))

    monkeypatch.setattr(imports, "check_fits", change_the_head)
    assert idle_api.store(book(10, seed=1))["replaced"] == 0
    assert idle_api.get("/datasets/loans")["rows"] == len(idle_api.stored()) == 23


def outcomes(api):
    return [loan["outcome"] for loan in api.stored()]


@pytest.mark.slow
def test_outcome_values_are_remembered_for_their_own_column(idle_api):
    idle_api.store("x,late\n1,1\n", outcome_column="late", bad="1", good="0")
    idle_api.store("x,outcome\n1,1\n", good="1", bad="0")
    idle_api.store("x,late\n2,1\n")
    both = idle_api.store("x,late,outcome\n3,1,good\n")
    assert outcomes(idle_api) == ["bad", "good", "bad", "good"]
    assert "'late' is left out" in both["warnings"][0]
    turned = idle_api.post_data("x,late\n1,0\n2,1\n", bad="0")
    assert "'1' is not a known outcome" in refusal(turned)["detail"]


def test_importing_its_own_export_changes_no_rule(idle_api):
    idle_api.store("ref;x;late\nA;1.234,5;0\n", id_column="ref", outcome_column="late", good="0")
    idle_api.store(idle_api.client.get("/datasets/loans/applications.csv").text)
    idle_api.store("ref;x;late\nB;4.234;0\n")
    assert [loan["features"]["x"] for loan in idle_api.stored()] == [1234.5, 4234]
    assert outcomes(idle_api) == ["good", "good"]


def test_a_code_that_is_declared_later_holds_for_the_earlier_rows(api):
    loans = book()
    for loan in loans:
        loan["features"]["late_payments"] = loan["features"]["late_payments"] or -7
    api.store(loans[1:])
    [warning] = api.store(loans[:1], missing="late_payments:-7")["warnings"]
    assert "earlier rows" in warning
    assert "look like codes" not in " ".join(api.train()["warnings"])
    [decision] = api.decide(applicant(late_payments=-7))
    assert decision["warnings"] == []


def test_what_was_ignored_stays_unread(idle_api):
    idle_api.store('{"x": 1, "notes": [1]}', ignore="notes")
    idle_api.store('{"x": 2, "notes": [2]}')
    assert "all ignored" in refusal(idle_api.post_data([{"features": {"notes": 1}}]))["detail"]
    idle_api.store("x,notes\n3,4\n", number="notes")
    assert (feature_names(idle_api), idle_api.get("/datasets/loans")["ignored"]) == (
        ["x", "notes"],
        [],
    )
