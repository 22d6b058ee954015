"""A challenger, dry runs, and the decision that an outcome attaches to."""

import re

import numpy as np
import pytest
from scipy.stats import binomtest

from service.platform.db import tables
from tests.service.support import (
    applicant,
    approvable,
    bearer,
    book,
    change,
    codes,
    count,
    expect,
    new_applications,
    places,
    refusal,
    rule,
)

POLICY = {"rules": [rule("debt", "debt_ratio > 0.35")], "adjust": {"gain": "0.8 * gain"}}
PATH = "/models/default/challenger"


@pytest.fixture
def api_with_two(trained):
    trained.revise(policy=POLICY)
    return trained


def challenged(api, sent, **body):
    return {e["application_id"] for e in api.decide(*sent, **body) if e["version"] == 2}


@pytest.mark.postgres
def test_an_id_always_gets_the_same_version_until_the_challenger_is_live(api_with_two):
    api = api_with_two
    sent = new_applications(600)
    refusal(api.client.get(PATH), 404)
    refusal(api.put_challenger(1, 0.1), 409)
    assert places(api.put_challenger(2, 10)) == [(None, "share")]
    expect(api.put_challenger(2, 0.2, reason="A trial"))
    assert api.get(PATH)["share"] == api.get("/models/default")["challenger"]["share"] == 0.2
    reply = expect(api.post_predict(*sent))
    its = [decision for decision in reply["decisions"] if decision["version"] == 2]
    ids = {decision["application_id"] for decision in its}
    assert reply["version"] == 1
    assert binomtest(len(its), len(sent), 0.2).pvalue > 0.001
    assert challenged(api, sent[::-1], dry_run=True) == ids
    assert (
        expect(api.post_predict(*(e for e in sent if e["application_id"] in ids)))["version"] == 2
    )
    assert challenged(api, sent, version=1, dry_run=True) == set()
    assert all(api.replay(decision)["matches"] for decision in its[:20] + reply["decisions"][:5])
    expect(api.put_challenger(2, 0.5))
    assert challenged(api, sent, dry_run=True) > ids

    expect(api.post_activate(2))
    refusal(api.client.get(PATH), 404)
    expect(api.post_activate(1))
    assert challenged(api, sent, dry_run=True) == set()
    events = [e["action"] for e in api.everything("/audit") if "challenger" in e["action"]]
    assert events == ["challenger.set", "challenger.set", "challenger.ended"]
    assert api.get("/audit/verify")["valid"]


@pytest.mark.parametrize(
    "edit", ["UPDATE models SET challenger_share = 1", "UPDATE challenges SET reason = 'Other'"]
)
@pytest.mark.postgres
def test_the_audit_finds_an_edited_challenger(api_with_two, database, edit):
    expect(api_with_two.put_challenger(2, 0.1))
    change(database, edit)
    assert not api_with_two.get("/audit/verify")["valid"]


def test_a_challenger_may_know_other_features_than_the_live_version(trained):
    trained.store(
        [e | {"features": e["features"] | {"extra": n % 3}} for n, e in enumerate(book())], "wide"
    )
    trained.train(dataset="wide")
    challenge = expect(trained.put_challenger(2, 0.5, accept=["needs_new_input"]))
    assert "requires 'extra'" in challenge["warnings"][0]
    decisions = trained.decide(*(applicant(extra=1) | {"application_id": n} for n in range(12)))
    assert {decision["version"] for decision in decisions} == {1, 2}
    assert all(trained.replay(decision)["matches"] for decision in decisions)
    assert trained.client.delete(PATH).status_code == 204
    assert places(trained.post_predict(applicant(extra=1))) == [(1, "extra")]


@pytest.mark.postgres
def test_monitoring_compares_the_two_on_the_split_applications(api_with_two):
    api = api_with_two
    api.decide(*new_applications(30, prefix="before"))
    assert api.get("/models/default/monitoring")["challenger"] is None
    expect(api.put_challenger(2, 0.4))
    api.decide(*new_applications(30, prefix="named"), version=2)
    decisions = api.decide(*new_applications(500))
    referred = [decision for decision in decisions if decision["decision"] == "refer"]
    for decision in referred:
        expect(api.post_review(decision, "decline"))
    ended = {
        decision["application_id"]: "good" if n % 9 else "bad"
        for n, decision in enumerate(decisions)
        if decision["decision"] == "approve"
    }
    api.decide(*new_applications(500), version=2)  # these must take no outcome of a split decision
    expect(api.post_outcomes(*ended.items()))
    api.revise(labels={"amount": "Sum"}, activate=True)
    expect(api.post_activate(1))
    expect(api.post_activate(2))
    api.decide(*new_applications(30, prefix="after"))

    found = api.get("/models/default/monitoring")["challenger"]
    assert found["until"]
    assert found["champion"]["versions"] == [1]  # version 3 was live, but decided nothing
    for side, version in (("champion", 1), ("challenger", 2)):
        own = [decision for decision in decisions if decision["version"] == version]
        loans = [
            (e.get("costs_before_adjust") or e["costs"], e)
            for e in own
            if e["decision"] == "approve"
        ]
        expected = sum(
            -c["approve_good"] * (1 - e["probability_bad"])
            - c["approve_bad"] * e["probability_bad"]
            for c, e in loans
        )
        profits = [
            -costs[f"approve_{ended[decision['application_id']]}"] for costs, decision in loans
        ]
        shown = found[side]
        assert (shown["version"], shown["applications"], shown["resolved"]) == (
            version,
            len(own),
            len(loans),
        )
        assert shown["approval_rate"]["interval"] == pytest.approx(
            list(binomtest(len(loans), len(own)).proportion_ci())
        )
        assert shown["expected_profit"]["value"] == pytest.approx(expected / len(own))
        assert shown["profit"]["value"] == pytest.approx(np.mean(profits))
    gap = found["difference"]["approval_rate"]
    rates = [found[side]["approval_rate"]["value"] for side in ("challenger", "champion")]
    assert gap["interval"][0] < gap["value"] == pytest.approx(rates[0] - rates[1])


def sizes(comparison, figure):
    return [comparison[side][figure] for side in ("champion", "challenger")]


@pytest.mark.postgres
def test_each_challenge_keeps_its_comparison_and_its_own_loans(api_with_two):
    api = api_with_two
    api.revise(labels={"amount": "Sum"})
    api.revise(labels={"amount": "Size"})
    expect(api.put_challenger(2, 1))
    api.decide(approvable("early"), approvable("twice"))
    expect(api.put_challenger(2, 0.5))
    second = expect(api.put_challenger(3, 1))
    assert (second["number"], second["replaced"]) == (2, 1)
    assert codes(second["notices"]) == ["challenge_replaced"]
    [ended] = api.everything("/audit", action="challenger.ended")
    assert ended["details"].items() >= {"challenge": 1, "version": 2, "replaced_by": 3}.items()
    api.decide(approvable("twice"))
    assert api.client.delete(PATH).status_code == 204
    expect(api.put_challenger(3, 1e-9))
    api.decide(approvable("a"))
    expect(api.post_activate(4))
    api.decide(approvable("b"))
    expect(api.post_outcomes(("early", "bad"), ("twice", "good")))

    listed = api.everything("/models/default/challenges", limit=2)
    assert [(period["version"], period["shares"], bool(period["until"])) for period in listed] == [
        (2, [1, 0.5], True),
        (3, [1], True),
        (3, [1e-9], False),
    ]
    found = [api.get(f"/models/default/challenges/{number}") for number in (1, 2, 3)]
    assert [sizes(one, "applications") for one in found] == [[0, 2], [0, 1], [2, 0]]
    assert [sizes(one, "resolved") for one in found] == [[0, 1], [0, 1], [0, 0]]
    assert [one["challenger"]["bad_rate"]["value"] for one in found[:2]] == [1, 0]
    assert [one["champion"]["versions"] for one in found] == [[], [], [1, 4]]
    assert api.get("/models/default/monitoring")["challenger"] == found[-1]
    refusal(api.client.get("/models/default/challenges/4"), 404)
    assert api.get("/audit/verify")["valid"]


def test_a_challenge_that_an_earlier_release_replaced_is_kept(api_with_two, database):
    api = api_with_two
    api.revise(labels={"amount": "Sum"})
    for version in (2, 3):
        expect(api.put_challenger(version, 1))
        api.decide(*new_applications(version, prefix=version))
    change(database, "DELETE FROM challenges WHERE share = 0")
    first, second = api.everything("/models/default/challenges")
    assert (first["until"], second["until"]) == (second["since"], None)
    assert sizes(api.get("/models/default/challenges/1"), "applications") == [0, 2]


@pytest.mark.slow
def test_a_caller_can_name_the_challenge_that_it_means(api_with_two, commands):
    api = api_with_two
    api.revise(labels={"amount": "Sum"})
    assert "replaced" not in expect(api.put_challenger(2, 1, if_running=0))
    api.decide(approvable("a"))
    assert refusal(api.put_challenger(3, 0.1, if_running=0), 409)["code"] == "other_challenge"
    replacing = commands.run("models", "challenger", "default", "3", "--share", "0.1")
    assert "ended challenge 1" in replacing.stderr
    refusal(api.client.delete(PATH, params={"if_running": 1}), 409)
    ending = ["models", "challenger", "default", "--end", "--if-running"]
    assert "challenge 2" in commands.run(*ending, "1", succeeds=False).stderr
    assert api.get(PATH)["number"] == 2
    commands.run(*ending, "2")
    refusal(api.put_challenger(3, 0.2, if_running=2), 409)
    shown = commands.run("models", "challenger", "default", "--number", "1").stdout
    assert re.search(r"applications +0 +1", shown)


def test_one_damaged_decision_does_not_void_the_comparison(api_with_two, database):
    expect(api_with_two.put_challenger(2, 0.5))
    api_with_two.decide(*new_applications(200))
    change(database, """UPDATE decisions SET reply = '{"split": true}' WHERE id = 1""")
    found = api_with_two.get("/models/default/monitoring")["challenger"]
    sides = found["champion"], found["challenger"]
    assert sum(side["applications"] for side in sides) == 199
    assert all(side["expected_profit"]["value"] > 0 for side in sides)


def test_a_dry_run_stores_nothing_and_needs_more_than_the_scope_predict(live, database):
    def status(key, **body):
        body["applications"] = [applicant()]
        return live.client.post("/predict", json=body, headers=key).status_code

    keys = [bearer(database, scope, scope) for scope in ("predict", "train", "review", "audit")]
    assert [status(key, dry_run=True) for key in keys] == [403, 200, 200, 403]
    assert count(database, tables.decisions) == 0
    assert [status(key, dry_run=False) for key in keys] == [200, 403, 403, 403]
    assert [status(key) for key in keys] == [200, 403, 403, 403]


@pytest.mark.postgres
def test_a_trial_call_does_not_take_the_live_versions_outcome(api_with_two):
    api = api_with_two
    [granted] = api.decide(approvable("a"))
    [trial] = api.decide(approvable("a"), version=2)
    [only_tried] = api.decide(approvable("b"), version=2)

    def with_outcome():
        return [
            decision["decision_id"]
            for decision in api.everything("/decisions")
            if decision["outcome"]
        ]

    def post(**ending):
        return api.client.post("/outcomes", json={"outcomes": [{"outcome": "good", **ending}]})

    expect(api.post_activate(2))  # what counts is the version that was live then
    expect(api.post_outcomes(("a", "good"), ("b", "good")))
    assert with_outcome() == [granted["decision_id"], only_tried["decision_id"]]
    assert expect(post(decision_id=trial["decision_id"]))["corrected"] == 1
    assert with_outcome() == [trial["decision_id"], only_tried["decision_id"]]
    assert places(post(decision_id=trial["decision_id"], application_id="b")) == [
        (1, "decision_id")
    ]
    assert places(post(decision_id="none")) == [(1, "decision_id")]
    assert places(post()) == [(1, "application_id")]


@pytest.mark.postgres
def test_a_withdrawn_outcome_leaves_the_loan_open(live):
    [decision] = live.decide(approvable("a/1"))
    expect(live.post_outcomes(("a/1", "bad", -10)))
    loan = {"application_id": "a/1"}
    assert live.client.delete("/outcomes", params=loan).status_code == 204
    refusal(live.client.delete("/outcomes", params=loan), 404)
    [month] = live.get("/models/default/monitoring")["items"]
    assert (month["approved_loans"], month["resolved"]) == (1, 0)
    assert live.get(f"/decisions/{decision['decision_id']}")["outcome"] is None
    refusal(live.client.post("/datasets/next/outcomes", json={}), 409)
    assert expect(live.post_outcomes(("a/1", "bad", -10)))["stored"] == 1
    assert live.get("/audit/verify")["valid"]
