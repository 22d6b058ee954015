"""The console over HTTP, as it works without JavaScript."""

import re
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from service.console import routes
from service.core.callers import Scope
from service.identity.keys import revoke_key
from service.platform.db import tables
from tests.service.console.support import MARKUP, send, sign_in, text, token
from tests.service.support import applicant, as_csv, bearer, book, change, count, refusal

DATA = {"train", "audit"}
MODELS = {"train", "approve", "audit"}
DECISIONS = {"review", "audit"}
ANY = set(map(str, Scope))
ALLOWED = {
    "GET /": ANY,
    "GET /console/{rest:path}": ANY,
    "GET /console/datasets": DATA,
    "GET /console/datasets/{name}": DATA,
    "POST /console/datasets/{name}": {"train"},
    "POST /console/datasets/{name}/outcomes": {"train"},
    "GET /console/datasets/{name}/export": DATA,
    "GET /console/upload": {"train"},
    "POST /console/upload": {"train"},
    "GET /console/train": {"train"},
    "POST /console/train": {"train"},
    "GET /console/jobs/{job_id}": DATA,
    "POST /console/jobs/{job_id}/cancel": {"train"},
    "GET /console/models/{name}": MODELS,
    "GET /console/models/{name}/versions/{version}": MODELS,
    "POST /console/models/{name}/versions/{version}/activate": {"approve"},
    "GET /console/models/{name}/versions/{version}/report": MODELS,
    "GET /console/models/{name}/versions/{version}/scorecard": MODELS,
    "GET /console/models/{name}/versions/{version}/scorecard/edit": {"train"},
    "POST /console/models/{name}/versions/{version}/scorecard/edit": {"train"},
    "GET /console/models/{name}/monitoring": MODELS,
    "POST /console/models/{name}/monitoring": {"train"},
    "GET /console/models/{name}/outcomes": {"train"},
    "POST /console/models/{name}/outcomes": {"train"},
    "GET /console/models/{name}/versions/{version}/revise": {"train"},
    "POST /console/models/{name}/versions/{version}/revise": {"train"},
    "POST /console/models/{name}/versions/{version}/challenge": {"approve"},
    "GET /console/models/{name}/challenges/{number}": MODELS,
    "POST /console/models/{name}/challenger/end": {"approve"},
    "GET /console/models/{name}/backtest": {"train"},
    "POST /console/models/{name}/backtest": {"train"},
    "GET /console/backtests/{job_id}": MODELS,
    "GET /console/backtests/{job_id}/swaps": {"train", "review", "audit"},
    "GET /console/jobs": DATA,
    "GET /console/try": {"predict", "train", "review"},
    "POST /console/try": {"predict", "train", "review"},
    "POST /console/referrals": {"review"},
    "POST /console/referrals/{decision_id}": {"review"},
    "GET /console/decisions": DECISIONS,
    "GET /console/decisions/export": DECISIONS,
    "GET /console/referrals": DECISIONS,
    "GET /console/decisions/{decision_id}": DECISIONS,
    "GET /console/decisions/{decision_id}/letter": DECISIONS,
    "POST /console/decisions/{decision_id}": {"review"},
    "GET /console/privacy": {"erase", "audit"},
    "POST /console/privacy": {"erase", "audit"},
    "POST /console/privacy/erase": {"erase"},
    "GET /console/privacy/retire": {"erase"},
    "POST /console/privacy/retire": {"erase"},
    "GET /console/audit": {"audit"},
    "POST /console/audit": {"audit"},
}
SIGNING = {"GET /console/sign-in", "POST /console/sign-in", "POST /console/sign-out"}
SIGNING |= {"GET /console/sign-in/start", "GET /console/sign-in/callback"}


def test_every_page_admits_exactly_its_scopes_and_every_form_needs_its_token(idle_api, database):
    pages = (route for subject in routes.SUBJECTS for route in subject.router.routes)
    assert {f"{m} {r.path}" for r in pages for m in r.methods} == ALLOWED.keys() | SIGNING
    client = idle_api.client
    requests = {route: re.sub(r"{.+?}", "1", route).split() for route in ALLOWED}
    for scope in Scope:
        sign_in(client, database, scope, scope)
        form = {"csrf": token(client)}
        for route, (method, path) in requests.items():
            status = client.request(
                method, path, data=form if method == "POST" else None
            ).status_code
            assert status < 500
            assert (status != 403) == (scope in ALLOWED[route]), (route, scope)
    sign_in(client, database, "all", *Scope)
    posts = [path for method, path in requests.values() if method == "POST"]
    for path in [*posts, "/console/sign-in", "/console/sign-out"]:
        assert "out of date" in text(client.post(path, data=form), 403), "another session's token"
        own = {"csrf": token(client)}
        foreign = {"Sec-Fetch-Site": "same-site"}
        text(client.post(path, data=own, headers=foreign), 403)
    client.cookies.clear()
    assert "set-cookie" not in client.post("/console/sign-out").headers
    for method, path in requests.values():
        assert client.request(method, path).url.path == "/console/sign-in"


@pytest.mark.parametrize("ending", ["signing out", "revoking", "time"])
@pytest.mark.postgres
def test_a_session_opens_only_the_console_and_ends(idle_api, database, ending):
    client = idle_api.client
    key = sign_in(client, database, "auditor", "audit")
    cookie = client.cookies["cssvm_session"]
    assert client.get("/console/audit").url.path == "/console/audit"
    refusal(client.get("/audit"), 401)
    with database.read() as connection:
        stored = repr(connection.execute(select(tables.sessions)).all())
    assert key != cookie
    assert cookie not in stored
    if ending == "signing out":
        send(client, "/console/sign-out")
    elif ending == "revoking":
        with database.write() as connection:
            revoke_key(connection, "auditor")
    else:
        change(
            database, update(tables.sessions).values(ends_at=tables.now() - timedelta(seconds=1))
        )
    client.cookies.clear()
    page = client.get("/console/audit", headers={"Cookie": f"cssvm_session={cookie}"})
    assert page.url.path == "/console/sign-in"


def test_signing_in_refuses_a_wrong_key_and_leads_only_to_our_own_pages(idle_api, database):
    client = idle_api.client
    key = bearer(database, "a", "audit")["Authorization"].split()[1]
    assert "unknown or revoked" in text(send(client, "/console/sign-in", key="wrong"), 401)
    for then, path in (("/console/audit", "/console/audit"), ("//elsewhere.invalid/", "/")):
        form = {"csrf": token(client), "key": key}
        reply = client.post(f"/console/sign-in?then={then}", data=form, follow_redirects=False)
        assert reply.headers["location"] == path
        assert "httponly" in reply.headers["set-cookie"].lower()


def test_a_file_is_shown_as_read_before_it_is_stored(idle_api, database):
    def upload(**fields):
        file = {"file": ("a.csv", "Ref;rate;Status\n007;2,5%;paid\n")}
        return send(idle_api.client, "/console/upload", file, dataset="d", **fields)

    assert "'paid' is not a known outcome" in text(upload(outcome_column="Status"), 422)
    options = {"outcome_column": "Status", "id_column": "Ref", "good": "repaid\r\npaid"}
    assert "'2,5%' as 0.025" in text(upload(**options, dry_run="true"))
    assert count(database, tables.applications) == 0
    assert "1 application went into d." in text(upload(**options))
    assert idle_api.stored("d")[0]["application_id"] == "007"


def test_the_training_form_becomes_a_request_or_says_what_is_wrong(idle_api, database):
    idle_api.store(book())
    client = idle_api.client
    path = "/console/train?dataset=loans"
    assert "“Bad approved”: 'ten' is not a number" in text(
        send(client, path, bad_approved="ten"), 422
    )
    assert "from 50 to 100, not 0.9" in text(send(client, path, accuracy="0.9"), 422)
    assert "“Referral accuracy”: is needed" in text(send(client, path, fee="40"), 422)
    assert "“Gain formula”: " in text(send(client, path, gain="1 +", loss="1"), 422)
    typed = {"bad_approved": "20%", "fee": "1,040", "accuracy": "90 %", "share-smooth": "0.4"}
    page = send(client, path, exclude="income", groups="income", **typed)
    assert "Waiting for a worker" in text(page)
    with database.read() as connection:
        request = connection.scalar(select(tables.jobs.c.request))
    assert (request["exclude"], request["groups"], request["activate"]) == (
        ["income"],
        ["income"],
        False,
    )
    assert request["policy"]["limits"] == {"bad_approved": 0.2}
    assert request["policy"]["referral"] == {"fee": 1040, "accuracy": 0.9}
    assert (request["svm"]["kernel"], request["svm"]["shares"]) == ("ensemble", {"smooth": 0.4})
    assert "was cancelled" in text(send(client, f"{page.url.path}/cancel"))


def test_a_typed_application_gets_the_decision_of_the_api(live):
    sent = applicant({"gain": 10, "loss": 900}, income=None)
    [expected] = live.decide(sent)
    keys = {
        name: key
        for key, name in re.findall(
            r'for="(feature-\d+)">(\w+)', live.client.get("/console/try").text
        )
    }
    fields = {
        keys[name]: str(value) for name, value in sent["features"].items() if value is not None
    }
    shown = text(send(live.client, "/console/try", **fields, **sent["costs"]))
    assert f"{expected['probability_bad']:.1%}" in shown
    assert expected["reasons"][0]["text"] in shown
    assert "a gain of 10 if it is repaid, and a loss of 900" in shown
    assert "What each feature contributes" in shown
    assert len(live.everything("/decisions")) == 1
    fields[keys["amount"]] = f"{sent['features']['amount']:,}"
    assert "was stored" in text(
        send(live.client, "/console/try", **fields, **sent["costs"], store=1)
    )
    assert live.everything("/decisions")[1]["score"] == pytest.approx(expected["score"])
    assert "at least one feature" in text(send(live.client, "/console/try"), 422)
    fields[keys["amount"]] = "lots"
    assert "'lots' is not a number" in text(send(live.client, "/console/try", **fields), 422)


@pytest.mark.postgres
def test_decisions_are_listed_latest_first_and_found_by_either_id(live):
    first, *_ = live.decide(*[applicant() | {"application_id": f"id-{i}"} for i in range(60)])
    page = live.client.get("/console/decisions")
    earlier = live.client.get(
        "/console/decisions" + re.search(r'href="(\?cursor=\d+)', page.text)[1]
    )
    assert re.findall(r"id-(\d+)", text(page) + text(earlier)) == [*map(str, range(59, -1, -1))]
    find = "/console/decisions?search="
    assert re.findall(r"id-\d+", text(live.client.get(f"{find}D-7"))) == ["id-7"]
    assert "Application id-0" in text(live.client.get(find + first["decision_id"]))
    assert "No decision matches" in text(live.client.get(f"{find}other"))
    assert "“Before”" in text(live.client.get("/console/decisions?before=soon"), 422)


@pytest.mark.slow
def test_users_text_stays_text_on_every_page(api):
    loans = book(300)
    client = api.client
    for number, loan in enumerate(loans):
        loan["features"][MARKUP] = MARKUP + str(number % 2)
    file = {"file": (MARKUP, as_csv(loans))}
    pages = [send(client, "/console/upload", file, dataset="loans", dry_run="true")]
    pages.append(send(client, "/console/upload", file, dataset="loans", ignore=MARKUP + "?"))
    api.store(loans)
    api.train(groups=[MARKUP], activate=False, policy={"referral": {"fee": 0, "accuracy": 1}})
    pages.append(send(client, "/console/models/default/versions/1/activate", reason=MARKUP))
    unseen = applicant(**{MARKUP: MARKUP}) | {"application_id": MARKUP}
    decision = f"decisions/{api.decide(unseen)[0]['decision_id']}"
    paths = ["referrals", "decisions", "datasets/loans", "train?dataset=loans", "try", "audit"]
    paths += [
        f"decisions?search={MARKUP}",
        "jobs",
        "models/default/monitoring",
        "models/default/versions/1/report",
    ]
    pages += [client.get(f"/console/{path}") for path in paths]
    pages.append(
        send(client, f"/console/{decision}", decision="decline", note=MARKUP, reasons=MARKUP)
    )
    pages.append(client.get(f"/console/{decision}?again=true"))
    for page in pages:
        assert "&lt;img src=x" in page.text, page.url
        assert "<img" not in page.text, page.url
        assert "default-src 'none'" in page.headers["content-security-policy"]


@pytest.mark.postgres
def test_a_review_from_a_stale_page_overturns_nothing(live):
    [decision] = live.decide(applicant())
    path = f"/console/decisions/{decision['decision_id']}"
    [action] = re.findall(r'action="(\?seen[^"]+)', live.client.get(path).text)
    live.post_review(decision, "approve")
    assert "meanwhile" in text(send(live.client, path + action, decision="decline"), 409)
    assert live.everything("/decisions")[0]["final_decision"] == "approve"


@pytest.mark.postgres
def test_verifying_tells_a_mistyped_head_from_an_altered_log(live, database):
    assert "is intact" in text(send(live.client, "/console/audit"))
    assert "altered" not in text(send(live.client, "/console/audit", head="abc"), 422)
    change(database, "UPDATE applications SET applied_at = NULL WHERE position = 0")
    shown = text(send(live.client, "/console/audit"))
    assert ("was altered" in shown, "Keep it outside" in shown) == (True, False)


@pytest.mark.slow
def test_a_person_is_looked_up_counted_and_erased_and_a_version_retired(trained):
    client = trained.client
    person = "synthetic-0-1"
    [decision] = trained.decide(applicant() | {"application_id": person})
    held = text(send(client, "/console/privacy", application_id=person))
    assert "Data set loans, import 1" in held
    saved = send(client, "/console/privacy", application_id=person, download="yes").json()
    assert saved == trained.get("/subject-access", application_id=person)
    form = {"ids": person, "reason": "On request"}
    counted = send(client, "/console/privacy/erase", **form)
    form |= {"erase": re.search(r'name="erase" value="(\w+)', counted.text)[1], "form_key": "once"}
    changed = text(send(client, "/console/privacy/erase", **form | {"ids": f"{person}\ntypo"}))
    assert ("Nothing is erased yet" in changed, "held on 'typo'" in changed) == (True, True)
    done = text(send(client, "/console/privacy/erase", **form))
    trained.decide(applicant() | {"application_id": person})
    text(send(client, "/console/privacy/erase", **form))
    assert [logged["erased"] for logged in trained.everything("/decisions")] == [True, False]
    assert "1 stored application and 1 decision" in done
    assert "Retire version 1 of default" in done
    assert "were erased" in text(client.get(f"/console/decisions/{decision['decision_id']}"))
    retire = "/console/privacy/retire?model=default&version=1"
    assert "is live" in text(send(client, retire), 409)
    trained.train(activate=True)
    assert "Version 1 of default is retired" in text(send(client, retire))


def test_the_training_form_counts_the_open_loans(idle_api):
    loans = book(100)
    idle_api.store(loans[:70] + [loan | {"outcome": None} for loan in loans[70:]])
    assert "30 loans are still open" in text(idle_api.client.get("/console/train?dataset=loans"))
