"""A version that is known to be wrong does not decide until somebody accepts that."""

import random

import pytest

from service.models.registry import Registry
from service.models.safeguards import needed_inputs
from tests.service.console.support import send, text
from tests.service.support import (
    QUICK,
    applicant,
    as_csv,
    book,
    codes,
    expect,
    refusal,
    rule,
)

BIG = rule("big", "amount > 30000")


def with_feature(name, value_of, loans=None):
    return [
        loan | {"features": loan["features"] | {name: value_of(loan)}} for loan in loans or book()
    ]


def leaking():
    return with_feature("recovered", lambda loan: loan["outcome"] == "bad")


def live_version(api):
    return api.get("/models/default")["active_version"]


def last_event(api, action):
    return api.everything("/audit", action=action)[-1]["details"]


@pytest.mark.postgres
def test_a_leaking_version_decides_only_once_it_is_accepted(api):
    api.store(leaking())
    job = expect(api.post_train(wait=120, activate=True))
    assert (job["status"], codes(job["blockers"]), live_version(api)) == (
        "succeeded",
        ["leak"],
        None,
    )
    assert api.get("/models/default/versions/1")["blockers"] == job["blockers"]
    assert "leak" in text(api.client.get(f"/console/jobs/{job['job_id']}"))

    sent = applicant(recovered=False)
    assert refusal(api.post_predict(sent, version=1), 409)["code"] == "version_blocked"
    assert api.decide(sent, version=1, dry_run=True)
    for accept in ([], ["no_signal"]):
        refused = refusal(api.post_activate(1, accept=accept), 409)
        assert ("leak" in refused["detail"], "'recovered'" in refused["detail"]) == (True, True)
        assert [(e["code"], e["field"]) for e in refused["errors"]] == [("leak", "recovered")]
    assert codes(api.revise(labels={"amount": "Sum"}, activate=True)["blockers"]) == ["leak"]
    assert live_version(api) is None

    expect(api.post_activate(1, accept=["leak", "no_signal"]))
    assert last_event(api, "version.activated")["accepted"] == ["leak"]
    assert api.train(exclude=["recovered"], activate=True)["blockers"] == []
    assert api.decide(sent, version=1), "it was once live"
    expect(api.post_activate(1))
    assert api.problems() == []


def test_a_revision_whose_formula_leaks_is_blocked_until_that_formula_goes(api):
    rng = random.Random(0)
    loans = with_feature("late", lambda loan: rng.random() + 0.65 * (loan["outcome"] == "bad"))
    api.store([loan | {"costs": None} for loan in loans])
    api.train(exclude=["late"], cost_formula={"gain": "0.2 * amount", "loss": "amount"})
    leaky = api.revise(cost_formula={"gain": "0.2 * amount", "loss": "9000 * late"})
    assert ("leak", "loss") in {
        (blocker["code"], blocker["subject"]) for blocker in leaky["blockers"]
    }
    assert api.revise(2, cost_formula={"gain": "900", "loss": "amount"})["blockers"] == []


def test_the_first_version_without_blockers_goes_live_by_itself(api):
    api.store(leaking())
    api.train()
    by_adjusting = {"adjust": {"loss": "loss + 1e6 * recovered"}}
    assert codes(api.train(exclude=["recovered"], policy=by_adjusting)["blockers"]) == ["leak"]
    assert live_version(api) is None
    api.train(exclude=["recovered"])
    api.train(exclude=["recovered"])
    assert live_version(api) == 3


@pytest.mark.parametrize(("rows", "blockers"), [(2000, ["no_signal"]), (300, [])])
def test_a_version_no_better_than_chance_is_blocked_if_enough_rows_show_it(api, rows, blockers):
    loans = book(rows)
    outcomes = random.Random(3).sample([loan["outcome"] for loan in loans], rows)
    api.store([loan | {"outcome": outcome} for loan, outcome in zip(loans, outcomes, strict=True)])
    version = api.train()
    assert version["metrics"]["auc"] < 0.55
    assert codes(version["blockers"]) == blockers
    assert live_version(api) == (None if blockers else 1)


def test_a_retraining_that_forgets_safeguards_is_blocked_and_names_each(api):
    api.store(book())
    policy = {"rules": [BIG], "limits": {"bad_approved": 0.4}}
    api.train(policy=policy, protected=["owns_home"], exclude=["purpose"])
    plain = api.train(activate=True)
    dropped = [
        blocker["subject"] for blocker in plain["blockers"] if blocker["code"] == "drops_safeguard"
    ]
    assert dropped == ["big", "bad_approved", "owns_home", "purpose"]
    assert live_version(api) == 1
    refusal(api.post_activate(2, accept=["drops_safeguard"]), 409)
    refusal(api.put_challenger(2, 0.1), 409)

    changed = {"rules": [rule("big", "amount > 40000")], "limits": {"bad_approved": 0.5}}
    assert api.train(like=1, policy=changed)["blockers"] == []
    narrow = [loan | {"features": {"amount": loan["features"]["amount"]}} for loan in book()]
    api.store(narrow, "narrow")
    assert "drops_safeguard" not in codes(api.train(dataset="narrow", policy=policy)["blockers"])


@pytest.mark.postgres
def test_the_comparison_is_with_whichever_version_is_live_now(trained):
    assert trained.train()["blockers"] == []
    trained.revise(policy={"rules": [BIG]}, activate=True)
    assert "the rule 'big'" in refusal(trained.post_activate(2), 409)["detail"]
    refusal(trained.post_predict(applicant(), version=2), 409)
    assert codes(trained.train()["blockers"]) == ["drops_safeguard"]
    assert codes(expect(trained.put_challenger(1, 0.1))["notices"]) == ["drops_safeguard"]
    expect(trained.post_activate(1))
    expect(trained.post_activate(4))


def test_a_new_input_blocks_going_live_but_not_being_named(trained, database):
    trained.store(with_feature("extra", lambda loan: loan["features"]["amount"] % 7), "wide")
    wide = trained.train(dataset="wide", activate=True)
    assert [(blocker["code"], blocker["subject"]) for blocker in wide["blockers"]] == [
        ("needs_new_input", "extra")
    ]
    assert trained.decide(applicant(extra=1), version=2)
    refusal(trained.put_challenger(2, 0.1), 409)
    expect(trained.put_challenger(2, 0.1, accept=["needs_new_input"]))
    assert last_event(trained, "challenger.set")["accepted"] == ["needs_new_input"]
    expect(trained.put_challenger(2, 0.5))
    expect(trained.post_activate(2))


@pytest.mark.parametrize("svm", [QUICK, {"kernel": "scorecard", "pairs": 0}])
def test_a_record_tells_the_same_needs_as_its_artefact(api, database, svm):
    api.store(book())
    version = api.train(
        svm=svm,
        exclude=["term_months", "interest_rate"],
        cost_formula={"gain": "interest_rate * amount", "loss": "amount"},
        policy={"adjust": {"gain": "gain - term_months"}},
    )
    artefact = Registry(database).load("default", 1)
    always = set(artefact.always_needed)
    assert needed_inputs(version) == (always, always | set(artefact.formula_inputs))


@pytest.mark.postgres
@pytest.mark.slow
def test_an_activation_ends_a_challenge_that_lacks_its_safeguards(trained):
    def challenger():
        return trained.get("/models/default").get("challenger", {}).get("version")

    trained.revise(labels={"amount": "Sum"})
    expect(trained.put_challenger(2, 0.5))
    trained.revise(policy={"rules": [BIG]})
    activation = expect(trained.post_activate(3))
    assert (codes(activation["notices"]), challenger()) == (["challenge_ended"], None)
    assert "the rule 'big'" in activation["warnings"][0]

    trained.revise(3, labels={"amount": "Sum"})
    expect(trained.put_challenger(4, 0.5))
    trained.revise(3, labels={"amount": "Total"}, activate=True)
    assert (live_version(trained), challenger()) == (5, 4)

    tighter = {"rules": [rule("big", "amount > 20000")]}
    job = expect(trained.post_revise(5, policy=tighter, activate=True))
    assert (codes(job["notices"]), challenger()) == (["challenge_ended"], None)

    trained.revise(6, labels={"amount": "Sum"})
    expect(trained.put_challenger(7, 0.5))
    trained.revise(
        6, policy={"rules": [tighter["rules"][0] | {"if_unknown": "fire"}]}, activate=True
    )
    assert challenger() is None
    assert trained.problems() == []


@pytest.mark.postgres
def test_the_console_asks_for_each_blocker_to_be_accepted(api):
    api.store(leaking())
    api.train()
    path = "/console/models/default/versions/1"
    assert "I accept the blocker leak" in text(api.client.get(path))
    assert "blocked from going live" in api.client.get("/models/default/versions/1/report").text
    assert "Version 1 blocked" in text(api.client.get("/console/models/default"))
    assert "under “I accept the blocker”" in text(send(api.client, f"{path}/activate"), 409)
    text(send(api.client, f"{path}/activate", accept="leak"))
    assert live_version(api) == 1


@pytest.mark.slow
def test_the_commands_say_what_blocks_and_take_the_acceptance(commands):
    (commands.folder / "loans.csv").write_text(as_csv(leaking()))
    commands.run("import", "loans.csv", "--dataset", "loans")
    trained = commands.run("train", "--dataset", "loans", "--kernel", "scorecard")
    assert "is not live" in trained.stdout
    assert "Blocker: 'recovered' alone predicts" in trained.stderr
    assert "cssvm models activate default 1 --accept leak" in trained.stdout
    assert (
        "blocked" in commands.run("predict", "loans.csv", "--version", "1", succeeds=False).stderr
    )
    assert "blocked by leak" in commands.run("models", "list").stdout
    assert "--accept" in commands.run("models", "activate", "default", "1", succeeds=False).stderr
    commands.run("models", "activate", "default", "1", "--accept", "leak")
