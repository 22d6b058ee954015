"""A form is sent once, is never lost, and is answered with a page in the user's words."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.cli.wording import FLAGS
from service.console import wording
from service.console.pages import jobs
from service.core.errors import Fault, invalid
from service.core.notices import notice
from service.platform.db import tables
from tests.released.interfaces import command_facts
from tests.service.console.support import filled_in, finished, send, sign_in, text, token
from tests.service.support import approvable, book, change, count, expect, rule

BASE = "/console/models/default"


@pytest.mark.postgres
def test_overlapping_repeats_store_one_decision(live, database):
    assert 'action="?model=default"' in live.client.get("/console/try").text
    form = filled_in(live.client.get("/console/try")) | {"feature-0": "5000", "store": "yes"}
    with ThreadPoolExecutor() as pool:
        pages = pool.map(lambda _: text(live.client.post("/console/try", data=form)), range(6))
    assert (len(set(pages)), count(database, tables.decisions)) == (1, 1)
    text(live.client.post("/console/try", data=form | {"feature-0": "6000"}))
    assert count(database, tables.decisions) == 2


@pytest.mark.slow
@pytest.mark.postgres
def test_an_activation_is_neither_repeated_nor_silently_dropped(trained):
    client = trained.client
    path = f"{BASE}/versions/2/activate"
    trained.revise(labels={"income": "Pay"})
    first, second = (
        filled_in(client.get(f"{BASE}/versions/2")) | {"reason": reason}
        for reason in ("Mine", "Late")
    )
    assert "Version 2 went live" in text(client.post(path, data=first))
    assert "Your reason was not stored: Late" in text(client.post(path, data=second), 409)
    expect(trained.post_activate(1))
    text(client.post(path, data=first))
    assert trained.get("/models/default")["active_version"] == 1


def test_a_page_confirms_only_what_its_reader_did(live, database):
    [decision] = live.decide(approvable("a"))
    sign_in(live.client, database, "one", "review")
    done = send(live.client, f"/console/decisions/{decision['decision_id']}", decision="approve")
    assert "review was stored" in text(done)
    assert "stored" not in text(live.client.get("/console/referrals?done=1&settled=1"))
    sign_in(live.client, database, "other", "review")
    assert "review was stored" not in text(live.client.get(done.url))


def test_a_form_from_an_earlier_session_can_be_sent_again_and_another_sites_cannot(live, database):
    [decision] = live.decide(approvable("a"))
    client = live.client
    path = f"/console/decisions/{decision['decision_id']}"
    sign_in(client, database, "one", "review")
    form = {"csrf": token(client), "decision": "approve", "note": "Two\nlines"}
    sign_in(client, database, "other", "review")
    assert filled_in(client.post(path, data=form, headers={"Sec-Fetch-Site": "cross-site"})) == {}
    assert filled_in(client.post(path, data=form)) == {}
    kept = client.post(path, data=form, headers={"Sec-Fetch-Site": "same-origin"})
    assert (kept.status_code, count(database, tables.reviews)) == (403, 0)
    assert "Two lines" in text(client.post(path, data=filled_in(kept)))


def link(page, words):
    address = re.search(f'href="([^"]+)">{words}', page.text)[1]
    return page.url.join(html.unescape(address))


def cancelled_training(api, **options):
    job = expect(api.post_train(**options), 202)
    return send(api.client, f"/console/jobs/{job['job_id']}/cancel")


def test_training_again_starts_from_every_option(idle_api):
    idle_api.store(book())
    options = {
        "model": "retail",
        "protected": ["owns_home"],
        "exclude": ["term_months", "purpose"],
        "derived": {"burden": "amount / income if income >= 1 else 0"},
        "labels": {"income": "Pay", "burden": "Loan to pay"},
        "seed": 7,
        "refit": False,
        "svm": {"kernel": "scorecard", "pairs": 0, "tilt": 2},
        "monotone": {"income": "decreasing"},
        "order": {"purpose": ["car", 'a "b", [c]\n', "home_improvement"]},
        "bins": {"income": [20000, 0.1 + 0.2]},
        "special_values": {"income": {"-1": "Refused"}},
        "reason_codes": {"income": {"code": "R1", "text": "Too low."}},
        "policy": {"rules": [rule("big", "amount > 50000")], "limits": {"bad_approved": 0.29}},
    }
    again = link(cancelled_training(idle_api, **options, activate=False), "Train again")
    text(idle_api.client.post(again, data=filled_in(idle_api.client.get(again))))
    first, second = (queued["options"] for queued in idle_api.everything("/jobs"))
    assert second == first | {"exclude": ["term_months", "purpose"]}
    listed = text(idle_api.client.get("/console/jobs"))
    assert ("Protect: owns_home" in listed, "bad approved 29%" in listed) == (True, True)


def test_training_again_moves_to_another_data_set(idle_api):
    client = idle_api.client
    idle_api.store([loan | {"applied_at": "2020-01-01"} for loan in book()])
    later = book()
    for loan in later:
        del loan["features"]["owns_home"]
    idle_api.store(later, "later")
    options = {"model": "retail", "exclude": ["owns_home", "purpose"], "as_of": "2021-01-01"}
    again = client.get(link(cancelled_training(idle_api, **options), "Train again"))
    assert filled_in(again)["as_of"] == "2021-01-01"
    moved = client.get(link(client.get(link(again, "Use these options on another")), "later"))
    assert "since later lacks them: owns_home." in text(moved)
    text(client.post(moved.url, data=filled_in(moved)))
    job = idle_api.everything("/jobs")[-1]
    assert (job["dataset"], job["model"]) == ("later", "retail")
    assert (job["options"]["exclude"], job["options"].get("as_of")) == (["purpose"], None)


def test_training_again_with_the_scorecard_unticked_makes_no_scorecard(idle_api):
    client = idle_api.client
    idle_api.store(book())
    options = {"monotone": {"income": "decreasing"}, "bins": {"income": [20000]}}
    again = link(cancelled_training(idle_api, svm={"pairs": 0}, **options), "Train again")
    form = filled_in(client.get(again))
    del form["scorecard"]
    refused = client.post(again, data=form | {"direction-amount": "increasing"})
    assert "“Direction”: only a scorecard has this" in text(refused, 422)
    text(client.post(again, data=form))
    asked = idle_api.everything("/jobs")[-1]["options"]
    assert [asked["svm"].get("kernel"), asked.get("monotone"), asked.get("bins")] == [None] * 3


@pytest.mark.parametrize("path", ["/console/train?dataset=loans", f"{BASE}/versions/1/revise"])
def test_a_rules_error_names_its_row_after_empty_ones(live, path):
    form = filled_in(live.client.get(path)) | {"rule-name-2": "big", "rule-when-2": "amount >"}
    refused = live.client.post(path, data=form)
    assert "the condition of rule 3:" in text(refused, 422)
    assert re.findall(r'name="([\w-]+)"[^>]* aria-invalid', refused.text) == ["rule-when-2"]


def test_a_failed_revision_starts_again_from_what_was_typed(trained):
    client = trained.client
    path = f"{BASE}/versions/1/revise"
    typed = filled_in(client.get(path)) | {
        "rule-name-0": "big",
        "rule-when-0": "amount > 30000",
        "bad_rate": "1",
        "approval_rate": "95",
        "recalibrate-bad-rate": "30",
        "label-income": "Pay",
    }
    failed = finished(trained, client.post(path, data=typed))
    assert "The revision failed" in text(failed)
    again = link(failed, "Revise again")
    del typed["form_key"]
    assert filled_in(client.get(again)).items() >= typed.items()
    text(
        client.get(f"{BASE}/versions/1/revise?job={trained.everything('/jobs')[0]['job_id']}"), 404
    )


def test_a_form_is_kept_when_another_tab_signed_in_with_a_weaker_key(live, database):
    client = live.client
    path = "/console/train?dataset=loans"
    key = sign_in(client, database, "modeller", "train")
    typed = filled_in(client.get(path)) | {"model": "retail"}
    sign_in(client, database, "desk", "review")
    kept = client.post(path, data=typed, headers={"Sec-Fetch-Site": "same-origin"})
    assert "scope train" in text(kept, 403)
    assert "key" in filled_in(kept)
    still_kept = client.post(path, data=filled_in(kept))
    assert "scope train" in text(still_kept, 403)
    text(client.post(path, data=filled_in(still_kept) | {"key": key}))
    assert "retail" in text(client.get("/console/jobs"))


def test_a_derived_feature_gets_a_row_in_the_table_before_any_training(idle_api):
    idle_api.store(book())
    path = "/console/train?dataset=loans"
    typed = filled_in(idle_api.client.get(path)) | {"derived": "burden = amount / income"}
    listed = idle_api.client.post(path, data=typed | {"list_derived": "yes"})
    assert idle_api.everything("/jobs") == []
    form = filled_in(listed)
    assert "label-burden" in form
    text(idle_api.client.post(path, data=form | {"direction-burden": "increasing"}))
    [job] = idle_api.everything("/jobs")
    assert job["options"]["derived"] == {"burden": "amount / income"}
    assert job["options"]["monotone"] == {"burden": "increasing"}


def test_a_data_set_without_costs_asks_for_formulas_and_can_be_deleted(idle_api):
    idle_api.store([loan | {"costs": None} for loan in book(50)])
    client = idle_api.client
    path = "/console/datasets/loans"
    assert "have no gain and loss" in text(client.get("/console/train?dataset=loans"))
    assert "type its name" in text(send(client, path, confirm="lons"), 422)
    form = filled_in(client.get(path)) | {"confirm": "loans"}
    for _ in range(2):
        assert "loans was deleted" in text(client.post(path, data=form))


def test_no_page_answers_with_json(idle_api, database, monkeypatch):
    client = idle_api.client
    assert "at most 1 MB" in text(client.post(f"{BASE}/monitoring", content=b"x" * 2**21), 413)
    text(client.put("/console/try"), 405)
    text(client.get("/", headers={"Host": "elsewhere.invalid"}), 403)
    text(client.get(f"{BASE}/versions/x"), 422)
    monkeypatch.setattr(jobs.queue, "cancel", None)
    failed = send(client, "/console/jobs/1/cancel", note="Kept")
    assert "its log has the cause" in text(failed, 500)
    assert filled_in(failed)["note"] == "Kept"


@pytest.mark.postgres
def test_damaged_rows_are_shown_as_such_among_the_others(live, database):
    first, second, _ = live.decide(*map(approvable, ("a", "b", "c")))
    expect(live.post_outcomes(("a", "good")))
    assert live.problems() == []
    broken = "{" if database.is_sqlite else "[]"
    change(database, f"UPDATE audit_events SET details = '{broken}' WHERE id = 2")
    change(database, f"UPDATE decisions SET reply = '{broken}' WHERE id = 1")
    change(database, "UPDATE decisions SET application = '{}' WHERE id = 2")
    assert text(live.client.get("/console/audit")).count("damaged") == 1
    assert text(live.client.get("/console/decisions")).count("damaged") == 2
    for decision in (first, second):
        assert "is damaged" in text(
            live.client.get(f"/console/decisions/{decision['decision_id']}"), 409
        )
    assert live.get("/decisions")["damaged"] == [first["decision_id"], second["decision_id"]]
    assert len(live.client.get("/console/decisions/export").text.splitlines()) == 4
    assert "was altered" in text(send(live.client, "/console/audit"))
    assert "Drift" in text(live.client.get(f"{BASE}/monitoring"))
    assert live.erase("a", "b")["decisions"] == 2


@pytest.mark.postgres
def test_the_log_is_filtered_and_linked(live):
    def actions(query):
        return re.findall(r"\b[a-z]+\.[a-z]+", text(live.client.get(f"/console/audit?{query}")))

    listed = len(actions("since=2999-01-01"))
    assert actions("action=version.activated&since=2020-01-01")[listed:] == ["version.activated"]
    assert actions("before=2020-01-01")[listed:] == actions("created_by=nobody")[listed:] == []
    links = re.findall(
        r'href="([^"]+)">(?:Job|Version|Data)<', live.client.get("/console/audit").text
    )
    assert {live.client.get(link).status_code for link in links} == {200}
    assert len(set(links)) == 4


def test_messages_get_the_forms_words_and_users_text_stays():
    words = wording.wording({"debt_ratio": "Debts"})
    assert words.text(notice("looks_like_id", "debt_ratio")) == (
        "“Debts” looks like an id; name it with “Id column”, or ignore it."
    )
    assert words.text(notice("unknown_outcome", value="id_column {@good}")) == (
        "'id_column {@good}' is not a known outcome; map it with the option “Good”, “Bad”, "
        "“Unknown” or “Not taken up”"
    )
    assert words.option("policy.offers.loss") == "“Offers”, loss"
    assert words.option("policy.grades.gain") == "“Risk grades”, gain"
    faults = [
        Fault(None, "policy.rules.1.when", "x"),
        Fault(3, "gain", "y"),
        Fault(0, "debt_ratio", "z"),
    ]
    assert invalid(faults).lines(words) == [
        "Correct this and 2 more: the condition of rule 2: x.",
        "row 3, gain: y",
        "Debts: z",
    ]


def test_every_flag_that_a_message_can_name_exists():
    existing = " ".join(command_facts()).split()
    assert set(FLAGS.values()) - set(existing) == set()
