"""The underwriter's desk: claiming referrals, overriding, searching and exporting."""

import csv
import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest
from openpyxl import load_workbook
from sqlalchemy import update

from service.core.callers import Scope
from service.core.xlsx_writer import xlsx_file
from service.decisions.referrals import whole_queue
from service.identity.keys import create_key
from service.platform.db import tables
from tests.service.console.support import filled_in, send, sign_in, text
from tests.service.support import approvable, bearer, change, count, expect, refusal

IDS = ["MAR-25", "TRUE", "2026-0042", "007", "1E5", "=1+1", "#N/A", "Ünal_x0041_x0042_", "a\x1bb"]


def refer(api, database, *ids):
    api.decide(*map(approvable, ids))
    change(database, update(tables.decisions).values(decision="refer"))


@pytest.mark.postgres
def test_reviewers_get_different_referrals_until_a_claim_ends(live, database):
    refer(live, database, "a", "a", *"bcdef")
    keys = [bearer(database, f"reviewer-{number}", "review") for number in range(7)]

    def take(key, **query):
        claimed = expect(live.client.post("/referrals/next", headers=key, params=query))["decision"]
        return claimed and claimed["application_id"]

    with ThreadPoolExecutor(6) as pool:
        taken = list(pool.map(take, keys[:6]))
    assert (sorted(taken), list(map(take, keys))) == ([*"abcdef"], [*taken, None])
    change(database, update(tables.referral_claims).values(ends_at=tables.now()))
    claim = expect(live.client.post("/referrals/next", headers=keys[6]))
    assert (claim["decision"]["application_id"], claim["waiting"]) == ("a", 7)
    assert take(keys[0]) == "b"
    second = live.client.get("/decisions", headers=keys[0]).json()["items"][2]
    assert take(keys[0], skip=second["decision_id"]) == "c"


@pytest.mark.postgres
def test_neither_damaged_rows_nor_a_wrong_skip_lose_the_place_in_the_queue(live, database):
    refer(live, database, *map(str, range(30)))
    change(database, "UPDATE decisions SET application = '{}' WHERE id <= 25")
    assert expect(live.client.post("/referrals/next"))["decision"]["application_id"] == "25"
    refusal(live.client.post("/referrals/next?skip=25"), 404)
    assert count(database, tables.referral_claims) == 1


@pytest.mark.postgres
def test_a_skipped_referral_comes_last_for_whoever_skipped_it(live, database):
    refer(live, database, "a", "a", "b", "c")
    own = bearer(database, "own", "review")
    other = bearer(database, "other", "review")
    live.client.headers.update(own)

    def take(skipped=None, key=own):
        query = {"skip": skipped["decision_id"]} if skipped else {}
        return expect(live.client.post("/referrals/next", headers=key, params=query))["decision"]

    skipped = take()
    second = take(skipped)
    expect(live.post_review(second, "approve"))
    third = take()
    assert [second["application_id"], third["application_id"]] == ["b", "c"]
    assert take(key=other) == skipped
    change(database, update(tables.referral_claims).values(ends_at=tables.now()))
    assert take() == third
    assert take(third) is None
    assert take() == skipped
    assert take(skipped) == third


@pytest.mark.postgres
def test_a_skip_ends(live, database):
    refer(live, database, "a", "b", "c")
    first = expect(live.client.post("/referrals/next"))["decision"]
    second = expect(live.client.post(f"/referrals/next?skip={first['decision_id']}"))["decision"]
    expect(live.post_review(second, "approve"))
    change(database, update(tables.referral_skips).values(ends_at=tables.now()))
    assert expect(live.client.post("/referrals/next"))["decision"] == first


@pytest.mark.postgres
def test_a_chosen_referral_is_claimed_by_one_person_whichever_key_they_use(live, database):
    refer(live, database, "a", "b")
    first, second = live.everything("/decisions")
    with database.write() as connection:
        secrets = [
            create_key(connection, name, [Scope.REVIEW], owner="underwriter")
            for name in ("laptop", "desktop")
        ]
    laptop, desktop = ({"Authorization": f"Bearer {secret}"} for secret in secrets)
    other = bearer(database, "other", "review")

    def claim(decision, key):
        return live.client.post(f"/decisions/{decision['decision_id']}/claim", headers=key)

    assert expect(claim(second, laptop))["decision"] == second
    assert expect(live.client.post("/referrals/next", headers=desktop))["decision"] == second
    assert "'underwriter' has claimed it" in refusal(claim(second, other), 409)["detail"]
    expect(claim(first, desktop))
    expect(claim(second, other))
    refusal(claim(first, bearer(database, "auditor", "audit")), 403)
    refusal(claim({"decision_id": "unknown"}, other), 404)
    live.client.headers.update(other)
    expect(live.post_review(second, "approve"))
    assert "does not wait" in refusal(claim(second, other), 409)["detail"]


def test_looking_at_a_referral_claims_nothing(live, database):
    refer(live, database, "a")
    [referral] = live.everything("/decisions")
    path = f"/console/decisions/{referral['decision_id']}"
    assert "Claim it" in text(live.client.get(path))
    sign_in(live.client, database, "auditor", "audit")
    assert f'href="{path}"' in live.client.get("/console/referrals").text
    assert "Claim it" not in text(live.client.get(path))
    text(send(live.client, f"/console/referrals/{referral['decision_id']}"), 403)
    assert count(database, tables.referral_claims) == 0


@pytest.mark.postgres
def test_the_whole_queue_marks_damaged_rows_and_leaves_out_what_no_longer_waits(live, database):
    refer(live, database, "reviewed", "erased", "damaged", "waits")
    expect(live.post_review(live.everything("/decisions")[0], "approve"))
    live.erase("erased")
    change(database, "UPDATE decisions SET reply = '{}' WHERE application_id = 'damaged'")
    with database.read() as connection:
        queue = [
            (entry.application_id, bool(entry.created_at)) for entry in whole_queue(connection)
        ]
    assert queue == [("damaged", False), ("waits", True)]


def test_referrals_are_claimed_and_settled_from_the_command_line(live, database, commands):
    refer(live, database, "a\x1b", "b")
    first, second = (decision["decision_id"] for decision in live.everything("/decisions"))
    desk = bearer(database, "desk", "review")
    auditor = bearer(database, "auditor", "audit")
    expect(live.client.post("/referrals/next", headers=desk))

    def run(key, *arguments, **options):
        commands.environment["CSSVM_KEY"] = key["Authorization"].removeprefix("Bearer ")
        return commands.run("referrals", *arguments, **options)

    other = bearer(database, "other", "review")
    assert json.loads(run(other, "next").stdout)["decision"]["decision_id"] == second
    assert "'desk' has claimed it" in run(other, "claim", first, succeeds=False).stderr
    assert json.loads(run(desk, "claim", first).stdout)["decision"]["decision_id"] == first
    assert "scope review" in run(auditor, "review", second, "approve", succeeds=False).stderr
    run(other, "review", second, "decline", "--reason", "Debts", "--reason", "Income")
    [review] = expect(live.client.get(f"/decisions/{second}", headers=desk))["reviews"]
    assert (review["reasons"], review["created_by"]) == (["Debts", "Income"], "other")
    run(other, "review", second, "decline", "--reason", "High debts")
    assert "1. High debts\n\n" in commands.run("letter", second).stdout
    [waiting] = (line.split("\t") for line in run(auditor, "list").stdout.splitlines())
    assert (*waiting[:2], waiting[-1]) == (first, r"'a\x1b'", "claimed by desk")
    assert "by 'other': decline" in run(desk, "review", second, "approve").stderr
    assert "blank" in run(desk, "review", first, "decline", "--reason", " ", succeeds=False).stderr
    commands.environment["CSSVM_DATABASE_URL"] = "sqlite:///mistyped.db"
    assert "no database at" in run(desk, "list", succeeds=False).stderr


@pytest.mark.postgres
def test_a_review_returns_to_its_page_of_the_queue_and_shows_the_ids_other_decisions(
    live, database
):
    refer(live, database, *map(str, range(50)), "twice", "twice")
    *_, first, second = (
        f"/console/decisions/{e['decision_id']}" for e in live.everything("/decisions")
    )
    opener = f"{first.replace('decisions', 'referrals')}?cursor=50"
    assert f'formaction="{opener}"' in live.client.get("/console/referrals?cursor=50").text
    assert str(send(live.client, opener).url).endswith(f"{first}?cursor=50")
    queue = text(send(live.client, f"{first}?cursor=50", decision="approve", from_queue="yes"))
    assert "51 referrals wait" in queue
    assert queue.count("twice 2 decisions") == 1
    assert "approve after review" in text(live.client.get(second))


@pytest.mark.postgres
def test_an_override_needs_a_note_and_reasons_which_replaying_keeps(live, database):
    [decision] = live.decide(approvable("a"))
    path = f"/console/decisions/{decision['decision_id']}"
    refused = text(send(live.client, path, decision="decline"), 422)
    assert ("“Note”: is needed" in refused, "applicant”: are needed" in refused) == (True, True)
    typed = {"note": "Forged", "reasons": "Income is unconfirmed.\nDebts are high."}
    assert filled_in(send(live.client, path, **typed, replay="yes")).items() >= typed.items()
    text(send(live.client, path, decision="decline", **typed))
    [review] = live.everything("/decisions")[0]["reviews"]
    assert review["reasons"] == typed["reasons"].splitlines()
    refusal(live.client.post(path[8:] + "/review", json={"decision": "approve", "reasons": ["x"]}))
    assert live.problems() == []
    change(database, "UPDATE reviews SET reasons = '[]'")
    with database.read() as connection:
        number = connection.exec_driver_sql("SELECT id FROM reviews").scalar_one()
    assert f"review_reasons with id {number} " in live.problems()[0]


@pytest.mark.postgres
def test_a_part_of_an_id_is_found_in_any_case(live):
    live.decide(*map(approvable, IDS))
    for part, found in {"mar": "MAR-25", "üNAL_": IDS[7], "+": "=1+1", "_": IDS[7]}.items():
        assert [e["application_id"] for e in live.everything("/decisions", search=part)] == [found]


def test_a_workbook_has_true_numbers_and_times(live):
    typed = approvable("007")
    typed["features"] |= {"amount": "12000.5", "income": "048000", "purpose": "12"}
    [decision] = live.decide(typed)
    note = " =A1 <b> & \r\nsecond line "
    reviewed = expect(live.post_review(decision, "approve", note))
    today = reviewed["created_at"][:10]
    ending = {"application_id": "007", "outcome": "good", "outcome_at": today}
    expect(live.client.post("/outcomes", json={"outcomes": [ending]}))
    workbook = load_workbook(io.BytesIO(live.client.get("/decisions.xlsx").content))
    row = dict(zip(*workbook["Decisions"].values, strict=True))
    assert row["application_id"] == "007"
    assert row["probability_bad"] == pytest.approx(decision["probability_bad"], rel=1e-15)
    assert row["erased"] is False
    assert row["review_note"] == reviewed["reviews"][0]["note"].replace("\r\n", "\n")
    inputs = [row[f"input.{name}"] for name in ("amount", "income", "purpose")]
    assert inputs == [12000.5, "048000", "12"]
    assert isinstance(row["reviewed_at"], datetime)
    assert row["outcome_at"] == datetime.fromisoformat(today)
    decided = datetime.fromisoformat(reviewed["created_at"])
    assert abs(row["created_at"].replace(tzinfo=UTC) - decided) <= timedelta(milliseconds=1)


def test_what_a_cell_cannot_hold_becomes_text():
    row = [float("nan"), date(1850, 1, 31), "x" * 40_000, "<r>&</r>"]
    file = xlsx_file("Odd", ["a", "b", "c", "d"], [row])
    _, read = load_workbook(io.BytesIO(file))["Odd"].values
    assert read == ("nan", "1850-01-31", "x" * 32_767, "<r>&</r>")


@pytest.mark.slow
def test_a_spreadsheet_shows_the_export_as_it_was_stored(live, tmp_path):
    first, *_ = live.decide(*map(approvable, IDS))
    reviewed = expect(live.post_review(first, "approve", "@me"))["reviews"][0]["created_at"]
    workbook = live.client.get("/console/decisions/export?format=xlsx").content
    file = tmp_path / "decisions.xlsx"
    file.write_bytes(workbook)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76"
    command = ["soffice", profile, "--headless", "--convert-to", as_shown, file.name]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    rows = list(csv.DictReader(io.StringIO(file.with_suffix(".csv").read_text())))
    assert [row["application_id"] for row in rows] == IDS
    assert rows[0]["review_note"] == "@me"
    shown = datetime.strptime(rows[0]["reviewed_at"], "%Y-%m-%d %H:%M:%S UTC").replace(tzinfo=UTC)
    assert abs(shown - datetime.fromisoformat(reviewed)) <= timedelta(seconds=1)
    assert (rows[0]["input.purpose"], rows[0]["input.amount"]) == ("car", "12000")
    plain = list(csv.DictReader(io.StringIO(live.client.get("/console/decisions/export").text)))
    assert [row["application_id"] for row in plain[:6]] == [*IDS[:5], "'=1+1"]
    assert plain[0]["input.amount"] == "12000"


@pytest.mark.postgres
@pytest.mark.parametrize(("edit", "status"), [("score = 7", 200), ("reply = '{}'", 409)])
def test_the_audit_links_a_damaged_decision_to_itself(live, database, edit, status):
    _, damaged = live.decide(approvable("whole"), approvable("A-7"))
    assert live.problems() == []
    change(database, f"UPDATE decisions SET {edit} WHERE application_id = 'A-7'")
    [problem] = live.get("/audit/verify")["problems"]
    assert problem["decision_id"] == damaged["decision_id"]
    path = f"/console/decisions/{damaged['decision_id']}"
    assert f'<li><a href="{path}">' in send(live.client, "/console/audit").text
    assert "A-7" in text(live.client.get(path), status)


@pytest.mark.postgres
def test_the_audit_names_a_decision_whose_row_cannot_even_be_fetched(live, database):
    [damaged] = live.decide(approvable("a"))
    assert live.problems() == []
    change(database, "UPDATE decisions SET created_at = '0001-01-01 BC'")
    [problem] = live.get("/audit/verify")["problems"]
    assert problem["decision_id"] == damaged["decision_id"]
