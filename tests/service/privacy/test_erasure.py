"""Erasing people: nothing of them is left, and everything else is as it was."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select, text, update

from service.core.callers import Caller
from service.core.errors import Conflict
from service.data.retention import months_before
from service.data.upload import import_batch
from service.platform.audit import sealing
from service.platform.audit.edits import ERASED, Edit, apply_edits
from service.platform.audit.row_digests import Span, digest_rows, read_digests, store_digests
from service.platform.audit.verification import check
from service.platform.db import tables, vacuum
from service.portfolio import outcome_import
from service.portfolio.schemas import FeedRequest
from service.privacy.erasure import _changes, erase
from service.privacy.schemas import ErasureRequest
from tests.service.privacy.planted import (
    ID,
    IN_A_REASON,
    MARKERS,
    NOTE,
    NUMBER,
    analyse,
    found_in,
    marked,
    markers_in,
    post_with_key,
    statistics,
)
from tests.service.support import (
    applicant,
    approvable,
    as_csv,
    book,
    change,
    context_of,
    count,
    declinable,
    expect,
    new_applications,
    refusal,
    rule,
)

pytestmark = pytest.mark.postgres


@pytest.mark.slow
@pytest.mark.ci
@pytest.mark.ci_postgres
def test_no_byte_of_a_person_is_left_anywhere(api, database, url, temporary):
    mention = f"See {ID.lower()}, and {ID}0."
    loans = book(300)
    loans[5] = marked(loans[5])
    expect(post_with_key(api, "/datasets/loans/applications", "u", content=as_csv(loans)), 201)
    api.store([loans[5] | {"outcome": "bad"}])
    api.store(loans[:20], "other")
    api.train()
    api.revise(policy={"rules": [rule("rich", "income > 900000")]})
    sent = {"applications": [marked(approvable(f"{ID}  ")), declinable("stays")]}
    own, other = expect(post_with_key(api, "/predict", "p", json=sent))["decisions"]
    path = f"/decisions/{own['decision_id']}/review"
    expect(api.client.post(path, json={"decision": "decline", "reasons": [NOTE]}))
    review = {"decision": "approve", "note": NOTE}
    expect(post_with_key(api, path, "r", json=review))
    about_them = {"decision": "decline", "note": mention, "reasons": [f"Like {ID}"]}
    expect(post_with_key(api, f"/decisions/{other['decision_id']}/review", "o", json=about_them))
    expect(api.post_outcomes((ID, "good", 5)))
    expect(api.client.post("/datasets/fed/outcomes", json={"model": "default"}), 201)
    backtest = api.backtest(1, 2, amount="income", groups=["income"])
    swaps = f"/jobs/{backtest['job_id']}/swaps.csv"
    assert ID in api.client.get(swaps).text
    assert backtest["result"]["swap_set"][0]["amount"] == float(NUMBER)
    api.backtest(1, 2, dataset="loans", amount="income", groups=["income"])
    expect(api.put_challenger(2, 0.1, reason=mention))
    assert api.client.get("/decisions.xlsx").is_success
    api.train(svm={"kernel": "scorecard"}, activate=False)
    expect(api.post_activate(3, reason=mention))
    assert api.client.delete("/models/default/challenger").is_success
    months = api.get("/models/default/monitoring")["items"]
    head = api.get("/audit/verify")["head"]
    analyse(database)
    assert found_in(url, temporary) == {*MARKERS}
    assert database.is_sqlite or {ID, NOTE} <= markers_in(statistics(url))

    held = api.get("/subject-access", application_id=ID)
    sizes = {name: len(records) for name, records in held.items() if name != "application_id"}
    assert list(sizes.values()) == [4, 1, 1, 1, 2]
    assert all(marker in json.dumps(held) for marker in MARKERS)
    holding = [{"model": "default", "version": number} for number in (1, 2)]
    erased = api.erase(ID, reason=f"Letter from {ID.title()}")
    counts = {"applications": 3, "decisions": 1, "reviews": 1, "unknown_ids": []}
    assert erased == counts | {"versions_holding": holding}
    refusal(api.post_revise(3, labels={"income": f"Income, as of {ID}"}))
    for number in (1, 2):
        path = f"/models/default/versions/{number}/retire"
        expect(api.client.post(path, json={"reason": mention}))

    assert found_in(url, temporary) == set()
    assert ID not in api.client.get(swaps).text
    assert not any(list(api.get("/subject-access", application_id=ID).values())[1:])
    assert api.problems(head=head) == []
    after = api.get("/models/default/monitoring")["items"]
    for month in after + months:
        del month["drift"]
    assert after == months
    reasons = {event["details"].get("reason") for event in api.everything("/audit")}
    assert reasons >= {
        "Letter from (erased)",
        f"See (erased), and {ID}0.",
        f"See (an application), and {ID}0.",
    }
    [kept] = api.get(f"/decisions/{other['decision_id']}")["reviews"]
    assert (kept["note"], kept["reasons"]) == (f"See (erased), and {ID}0.", ["Like (erased)"])
    with database.read() as connection:
        assert connection.scalars(select(tables.versions.c.erased_ids)).all() == [None] * 3


def test_a_decision_keeps_its_figures_and_its_neighbour_everything(live):
    gone, kept = live.decide(declinable("gone"), declinable("kept"))
    expect(live.post_review(gone, "approve", NOTE))
    before = live.everything("/decisions")
    assert live.erase("gone", dry_run=True)["decisions"] == 1
    assert live.everything("/decisions") == before
    live.erase("gone")
    now, neighbour = live.everything("/decisions")
    assert neighbour == before[1]
    assert {name for name in now if now[name] != before[0][name]} == {
        *("application_id", "application", "reasons", "reviews", "erased", "replayable")
    }
    assert (now["erased"], now["reasons"], now["reviews"][0]["note"]) == (True, [], None)
    refusal(live.client.post(f"/decisions/{gone['decision_id']}/replay"), 409)
    refusal(live.post_review(gone, "decline", NOTE), 409)
    assert live.replay(kept)["matches"]
    again = live.erase("gone")
    assert (again["decisions"], again["unknown_ids"]) == (0, ["gone"])


@pytest.mark.slow
def test_a_value_that_a_rules_reason_names_is_erased(trained, url):
    trained.revise(policy={"rules": [rule("rich", "income > 900000")]}, activate=True)
    [declined] = trained.decide(marked(approvable(ID)))
    assert IN_A_REASON in declined["reasons"][0]["text"]
    assert IN_A_REASON in found_in(url)
    expect(trained.post_review(declined, "decline"))
    trained.erase(ID)
    assert found_in(url) == set()


def test_a_retry_neither_brings_the_data_back_nor_decides_again(live, database, url):
    body = {"applications": [marked(applicant())]}
    upload = {"applications": [marked(book(1)[0])]}
    expect(post_with_key(live, "/predict", "k", json=body))
    expect(post_with_key(live, "/datasets/d/applications", "k", json=upload), 201)
    live.erase(ID)
    assert "erased" in refusal(post_with_key(live, "/predict", "k", json=body), 409)["detail"]
    expect(post_with_key(live, "/datasets/d/applications", "k", json=upload), 201)
    assert (count(database, tables.decisions), found_in(url)) == (1, set())


def test_nothing_is_left_that_could_confirm_a_guess(live, database):
    expect(post_with_key(live, "/predict", "k", json={"applications": [approvable("a")]}))
    live.decide(approvable("b"))
    sealing.seal(database)

    def secrets():
        with database.read() as connection:
            sealed = select(tables.digest_lists).filter_by(view_name="decisions").order_by("id")
            salts = read_digests(Span("decisions", 1, 2), connection.execute(sealed).first()).salts
            return [*salts, connection.scalar(select(tables.replies.c.request_sha256))]

    erased_salt, other_salt, request = secrets()
    assert (len(erased_salt), len(request)) == (16, 2 * hashlib.sha256().digest_size)
    live.erase("a")
    assert secrets() == [b"", other_salt, ""]


def test_an_erasure_does_not_hide_an_earlier_edit(live, database):
    live.decide(approvable("a"), approvable("b"))
    sealing.seal(database)
    change(database, "UPDATE decisions SET reply = '{}' WHERE id = 1")
    live.erase("a")
    [problem] = live.problems()
    assert problem.startswith("An erasure found this: The row of decisions with id 1 ")


def test_neither_a_forged_erasure_nor_a_stray_digest_hides_an_edit(live, database):
    live.decide(approvable("a"), approvable("b"))
    sealing.seal(database)
    with database.write() as connection:
        edit = Edit("decisions", 1, {"application": {"features": {"income": 1}}})
        apply_edits(connection, [edit], ERASED, Caller("forger"), {})
        assert "under the name of an erasure" in check(connection).problems[0].message
        connection.rollback()
    change(database, "UPDATE decisions SET reply = '{}' WHERE id = 1")
    with database.write() as connection:
        stray = store_digests(connection, digest_rows(connection, Span("decisions", 1, 2), [1]))
    live.erase("a")
    change(database, f"DELETE FROM digest_lists WHERE id = {stray['list']}")
    assert "The digests of the decisions with id 1 to 2 were altered." in live.problems()


def test_outcomes_that_were_read_before_an_erasure_are_not_stored(live, database, monkeypatch):
    live.decide(approvable("a"))
    expect(live.post_outcomes(("a", "good")))

    def after_an_erasure(*arguments, **options):
        live.erase("a")
        return import_batch(*arguments, **options)

    monkeypatch.setattr(outcome_import, "import_batch", after_an_erasure)
    with pytest.raises(Conflict):
        outcome_import.import_outcomes(context_of(database), "fed", FeedRequest())
    assert live.get("/subject-access", application_id="a")["applications"] == []


@pytest.mark.slow
def test_a_snapshot_says_what_it_lost_and_work_goes_on(trained):
    first = trained.get("/models/default/versions/1")
    ids = [loan["application_id"] for loan in book()[::10]]
    assert trained.erase(*ids)["applications"] == 40
    described = trained.get("/datasets/loans")
    assert (described["rows"], described["erased"], len(trained.stored())) == (360, 40, 360)
    assert trained.get("/models/default/versions/1") == first | {"erased_rows": 40}
    assert "lost 40 of its 400" in trained.client.get("/models/default/versions/1/report").text
    revised = trained.revise(policy={"limits": {"bad_approved": 0.3}})
    tested = [loan["application_id"] for loan in book()[-first["metrics"]["rows"] :]]
    assert revised["metrics"]["rows"] == len({*tested} - {*ids})
    again = trained.train()
    assert (again["data"]["rows"], again["data"]["without_outcome"]) == (360, 0)
    assert "erased_rows" not in again
    assert trained.backtest(1, 3, dataset="loans")["result"]["skipped"] == 0
    trained.store(book()[:1])
    assert (trained.get("/datasets/loans")["rows"], trained.problems()) == (361, [])


def test_the_retention_period_holds_unless_overridden(live, database, shared_app, monkeypatch):
    monkeypatch.setattr(shared_app[1], "retain_months", 25)
    live.decide(approvable("old"), approvable("young"))
    long_ago = tables.now() - timedelta(days=26 * 31)
    change(database, update(tables.decisions).filter_by(id=1).values(created_at=long_ago))
    assert "25 months" in refusal(live.post_erase("old", "young"), 409)["detail"]
    refusal(live.post_erase(before=f"{tables.now():%Y-%m-%d}"), 409)
    assert [decision["erased"] for decision in live.everything("/decisions")] == [False, False]
    assert live.erase("old")["decisions"] == 1
    assert live.erase("young", override_retention=True)["decisions"] == 1
    events = live.everything("/audit", action="records.erased")
    assert [event["details"].get("override_retention") for event in events] == [None, True]


def test_months_are_calendar_months():
    assert months_before(datetime(2026, 3, 31, tzinfo=UTC), 25) == datetime(2024, 2, 29, tzinfo=UTC)


def test_a_date_erases_what_is_older_and_leaves_the_totals(live, database):
    live.decide(*new_applications(120), approvable("twice"))
    change(database, update(tables.decisions).values(created_at=datetime(2020, 5, 1, tzinfo=UTC)))
    live.decide(approvable("twice"), approvable("new"))
    expect(live.post_outcomes(("twice", "bad")))

    def totals():
        return [e | {"drift": None} for e in live.get("/models/default/monitoring")["items"]]

    before = totals()
    old = sum(loan["applied_at"] < "2021" for loan in book())
    counted = live.erase(before="2021-01-01", dry_run=True)
    assert live.erase(before="2021-01-01") | {"dry_run": True} == counted
    assert (counted["applications"], counted["decisions"]) == (old, 121)
    assert [decision["erased"] for decision in live.everything("/decisions")] == [True] * 121 + [
        False
    ] * 2
    assert min(application["applied_at"] for application in live.stored()) >= "2021"
    assert (totals(), live.problems()) == (before, [])
    live.erase("twice")
    assert "twice" not in json.dumps(live.everything("/decisions"))
    assert (totals(), live.problems()) == (before, [])


@pytest.mark.parametrize(
    "body", [{}, {"application_ids": []}, {"application_ids": ["a"], "before": "2020-01-01"}]
)
def test_an_unclear_request_is_refused(idle_api, body):
    refusal(idle_api.post_erase(**body))


def test_a_date_leaves_rewriting_a_large_file_for_later(live, database, url, commands, monkeypatch):
    if not database.is_sqlite:
        pytest.skip("it is about SQLite's file")
    live.decide(*[marked(applicant())] * 300)
    monkeypatch.setattr(vacuum, "LARGE_BYTES", 1000)
    [warning] = erase(
        context_of(database), ErasureRequest(before=tables.now(), reason="x")
    ).warnings
    assert "cssvm vacuum" in warning
    commands.run("vacuum")
    assert found_in(url) == set()


def test_the_commands_export_and_erase(live, commands):
    live.decide(approvable("a"))
    held = json.loads(commands.run("export", "subject", "a").stdout)
    assert held == live.get("/subject-access", application_id="a")
    said = commands.run("erase", "a", "synthetic-0-1", "--dry-run").stdout
    assert "Would erase 1 stored application and 1 decision." in said
    assert "cssvm models retire default 1" in said
    assert "Erased 0 stored applications and 1 decision." in commands.run("erase", "a").stdout
    assert "is live" in commands.run("models", "retire", "default", "1", succeeds=False).stderr


def test_a_batch_is_found_without_reading_all_decisions_though_statistics_lack(live, database):
    if database.is_sqlite:
        pytest.skip("only PostgreSQL counts its scans")
    ids = [f"id-{n}" for n in range(50)]
    live.decide(*map(declinable, ids))
    sealing.seal(database)
    scans = select(func.pg_stat_get_xact_numscans(text("'decisions'::regclass")))
    with database.read() as connection:
        before = connection.scalar(scans)
        changes = _changes(connection, ids, ErasureRequest(application_ids=ids, reason="x"))
        assert (changes.decisions, connection.scalar(scans)) == (50, before)
