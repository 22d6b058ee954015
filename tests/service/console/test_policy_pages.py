"""Revising, back-testing and challenging in the console."""

import re

import pytest

from tests.service.console.support import MARKUP, filled_in, finished, send, sign_in, text
from tests.service.support import approvable, book, expect, new_applications, rule

BASE = "/console/models/default"


def test_the_form_for_a_revision_starts_with_the_whole_policy_and_keeps_what_was_typed(trained):
    policy = {
        "rules": [rule(MARKUP, "purpose == 'car'", "refer", reason=MARKUP)],
        "adjust": {"gain": "0.8 * gain"},
        "limits": {"bad_approved": 0.29},
        "referral": {"fee": 12.5, "accuracy": 0.9},
    }
    words = {"labels": {"amount": "Sum"}, "reason_codes": {"income": {"code": "I", "text": "Low."}}}
    second = trained.revise(policy=policy, **words)
    client = trained.client
    path = f"{BASE}/versions/2/revise"
    form = filled_in(client.get(path))
    form |= {"rule-name-1": "debt", "rule-when-1": "debt > 0.5"}
    refused = client.post(path, data=form)
    assert "is not a feature" in text(refused, 422)
    del form["form_key"]
    assert filled_in(refused).items() >= form.items()
    made = client.post(path, data=form | {"rule-when-1": "debt_ratio > 0.5"})
    assert "Version 3 is ready" in text(finished(trained, made))
    second["options"]["policy"]["rules"].append(rule("debt", "debt_ratio > 0.5", reason=None))
    assert trained.get("/models/default/versions/3")["options"] == second["options"]
    for page in (f"{BASE}/versions/3", f"{BASE}/versions/3/report", path):
        assert "<img" not in client.get(page).text
    assert MARKUP in text(client.get(f"{BASE}/versions/3"))


def test_the_console_refuses_a_copy_and_offers_two_versions_to_back_test(trained):
    client = trained.client
    trained.revise(policy={"limits": {"bad_approved": 0.29}}, activate=True)
    path = f"{BASE}/versions/2/revise"
    untouched = filled_in(client.get(path))
    assert "the same as version 2" in text(client.post(path, data=untouched), 422)
    for query, versions in (("", ("1", "2")), ("?second=1", ("2", "1"))):
        form = filled_in(client.get(f"{BASE}/backtest{query}"))
        assert (form["first"], form["second"]) == versions
    assert "against itself" in text(send(client, f"{BASE}/backtest", first=2, second=2), 422)


@pytest.mark.slow
def test_a_policy_is_back_tested_tried_and_monitored(trained):
    api = trained
    client = trained.client
    api.revise(policy={"rules": [rule("debt", "debt_ratio > 0.3")]})
    assert "no stored decision" in text(send(client, f"{BASE}/backtest", first=1, second=2), 422)
    started = send(client, f"{BASE}/backtest", first=1, second=2, dataset="loans", groups="purpose")
    result = finished(api, started)
    swaps = api.get("/jobs")["items"][-1]["result"]["swaps"]["approve"]["decline"]
    assert f"approve decline {swaps} " in text(result)
    assert "By purpose" in text(result)
    assert len(client.get(f"{result.url}/swaps").text.splitlines()) == swaps + 1

    assert "percentage" in text(send(client, f"{BASE}/versions/2/challenge", share=200), 422)
    model = text(send(client, f"{BASE}/versions/2/challenge", share=50, why="A trial"))
    assert "decides 50.0% of the applications" in model
    assert "Latest back-tests" in model
    api.decide(*new_applications(200), approvable("a"))
    expect(api.post_outcomes(("a", "bad")))
    assert "Version 2 against version 1" in text(client.get(f"{BASE}/monitoring"))
    assert "was withdrawn" in text(send(client, f"{BASE}/monitoring", application_id="a"))
    assert "has no outcome" in text(send(client, f"{BASE}/monitoring", application_id="a"), 404)
    assert "is the challenger" not in text(send(client, f"{BASE}/challenger/end", if_running=1))


@pytest.mark.slow
def test_a_stale_page_neither_replaces_nor_ends_another_challenge(trained):
    client = trained.client
    for label in ("Sum", "Size"):
        trained.revise(labels={"amount": label})

    def running_on(path):
        return re.search(r'name="if_running" value="(\d+)"', client.get(path).text)[1]

    before_any = running_on(f"{BASE}/versions/3")
    expect(trained.put_challenger(2, 0.5))
    during_first = running_on(BASE)
    start = f"{BASE}/versions/3/challenge"
    refused = text(send(client, start, share=10, if_running=before_any), 409)
    assert "Replace version 2 as the challenger" in refused
    replaced = send(client, start, share=10, if_running=running_on(f"{BASE}/versions/3"))
    assert "ended challenge 1" in text(replaced)
    text(send(client, f"{BASE}/challenger/end", if_running=during_first), 409)
    assert trained.get("/models/default/challenger")["version"] == 3
    assert f'href="{BASE}/challenges/1"' in replaced.text
    assert "Version 2 against version 1" in text(client.get(f"{BASE}/challenges/1"))


def test_in_governed_mode_the_warnings_must_be_accepted(trained, database, governed):
    trained.revise(policy={"rules": [rule("boat", "purpose == 'boat'")]})
    client = trained.client
    sign_in(client, database, "checker", "approve")
    refused = send(client, f"{BASE}/versions/2/activate", reason="Agreed")
    assert "accept them with “I accept" in text(refused, 409)
    assert "Agreed</textarea>" in refused.text
    accepted = send(client, f"{BASE}/versions/2/activate", reason="Agreed", accept_warnings="yes")
    assert "Version 2 is live" in text(accepted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "kept", "name"),
    [
        ({"bad_approved": 0.6, "confidence": 0.9}, {"bad_approved": 0.6}, "bad_rate"),
        ({"error_among_decided": 0.1}, {}, "approval_rate"),
        ({"bad_approved": 0.7, "method": "profit"}, {"bad_approved": 0.7}, "approval_rate"),
    ],
)
def test_a_row_of_cutoffs_starts_a_revision_that_can_be_sent(api, limits, kept, name):
    api.store(book(1000))
    rules = [rule("huge", "amount > 40000")]
    version = api.train(policy={"limits": limits, "rules": rules})
    limit = round(version["evidence"]["cutoffs"][5][name], 3)
    link = f"/console/models/default/versions/1/revise?{name}={limit}"
    assert f'href="{link}"' in api.client.get("/console/models/default/versions/1").text

    form = api.client.get(link)
    assert ("Left out" in text(form)) == ("method" not in limits)
    text(api.client.post(link, data=filled_in(form)))
    job = api.job_when(api.get("/jobs")["items"][-1], lambda job: job["ended_at"])
    assert job["version"] == 2, job
    policy = api.get("/models/default/versions/2")["policy"]
    assert policy["limits"] == kept | {name: limit, "method": limits.get("method", "cutoff")}
    assert policy["rules"] == rules


def test_a_limit_in_a_link_must_be_a_share(live):
    for limit in ("1", "nan", "much"):
        page = live.client.get(f"/console/models/default/versions/1/revise?bad_rate={limit}")
        assert page.status_code == 422
