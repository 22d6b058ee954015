"""Governed mode: nothing goes live without a second pair of eyes."""

import pytest

from tests.service.console.support import filled_in, finished, sign_in, text
from tests.service.models.test_blockers import leaking
from tests.service.support import applicant, as_csv, bearer, book, expect, places, refusal, rule

AGREED = {"reason": "Committee", "accept_warnings": True}
WARNED = {"rules": [rule("boat", "purpose == 'boat'")]}


def test_a_version_decides_only_after_another_key_approves_it(api, database, governed):
    maker = bearer(database, "maker", "train", "approve", "predict")
    checker = bearer(database, "checker", "approve")
    api.client.headers.update(maker)
    api.store(book())
    refusal(api.post_train(activate=True), 403)
    api.train(policy=WARNED)
    assert api.get("/models/default")["active_version"] is None
    refusal(api.post_predict(applicant(), version=1), 409)
    expect(api.post_predict(applicant(), version=1, dry_run=True))

    refusal(api.post_activate(1, **AGREED), 403)
    assert places(api.post_activate(1, checker, reason=" ", accept_warnings=True)) == [
        (None, "reason")
    ]
    assert "'boat'" in refusal(api.post_activate(1, checker, reason="Committee"), 409)["detail"]
    expect(api.post_activate(1, checker, **AGREED))

    refusal(api.post_revise(labels={"amount": "Amount"}, activate=True), 403)
    api.revise(labels={"amount": "Amount"})
    refusal(api.post_predict(applicant(), version=2), 409)
    refusal(api.put_challenger(2, 0.1, **AGREED), 403)
    refusal(api.put_challenger(2, 0.1, checker, reason="Committee"), 409)
    expect(api.put_challenger(2, 0.1, checker, **AGREED))
    assert [api.decide(applicant(), version=n)[0]["version"] for n in (1, 2)] == [1, 2]


def test_a_persons_second_key_is_refused_however_their_name_is_spelt(api, database, governed):
    api.client.headers.update(bearer(database, "laptop", "train", owner="Modeller@bank.example"))
    api.store(book())
    assert api.train()["created_by"] == "Modeller@bank.example"
    second = bearer(database, "desktop", "approve", owner="modeller@BANK.example")
    assert "You made version 1" in refusal(api.post_activate(1, second, **AGREED), 403)["detail"]
    expect(api.post_activate(1, bearer(database, "validator", "approve"), **AGREED))


def test_nobody_approves_what_derives_from_their_own_version(api, database, governed):
    first, second, third, outsider = (
        bearer(database, name, "train", "approve")
        for name in ("first", "second", "third", "outsider")
    )
    api.client.headers.update(first)
    api.store(book())
    api.train()
    expect(api.post_activate(1, outsider, **AGREED))
    api.client.headers.update(second)
    api.revise(1, recalibrate={"bad_rate": 0.2})
    api.client.headers.update(third)
    assert api.train(like=2)["like"] == 2
    api.train(like=3, exclude=["purpose"])
    api.client.headers.update(outsider)
    api.train()
    for number, maker in [(1, first), (2, second), (4, third)]:
        for refused in (
            api.post_activate(4, maker, **AGREED),
            api.put_challenger(4, 0.1, maker, **AGREED),
        ):
            assert f"You made version {number}," in refusal(refused, 403)["detail"]
    expect(api.put_challenger(4, 0.1, outsider, **AGREED))
    expect(api.post_activate(5, first, **AGREED))

    sign_in(api.client, database, "SECOND", "approve")
    page = text(api.client.get("/console/models/default/versions/3"))
    assert "You made version 2, from which version 3 derives" in page


def test_training_again_in_the_console_derives_from_that_version_too(trained, database, governed):
    key = sign_in(trained.client, database, "modeller", "train")
    trained.client.headers["Authorization"] = f"Bearer {key}"
    address = "/console/train?dataset=loans&version=1"
    finished(trained, trained.client.post(address, data=filled_in(trained.client.get(address))))
    assert trained.get("/models/default/versions/2")["like"] == 1


@pytest.mark.parametrize(("is_governed", "scopes"), [(True, ["approve"]), (False, [])])
def test_revising_away_a_blocker_makes_nothing_live_for_one_who_may_not_activate(
    api, database, monkeypatch, is_governed, scopes
):
    """The worker reads its own environment, in which governed mode is off."""
    monkeypatch.setattr(api.client.app.state.settings, "governed", is_governed)
    api.client.headers.update(bearer(database, "maker", "train", *scopes))
    api.store(leaking())
    by_adjusting = {"adjust": {"loss": "loss + 1e6 * recovered"}}
    assert api.train(exclude=["recovered"], policy=by_adjusting)["blockers"]
    assert api.revise(policy={})["blockers"] == []
    assert api.get("/models/default")["active_version"] is None


def test_without_keys_nobody_can_approve(live, governed):
    assert "needs a key" in refusal(live.post_activate(1, reason="Mine"), 403)["detail"]


@pytest.mark.slow
def test_the_command_line_obeys_it(commands, database, tmp_path):
    def key(name, *scopes):
        return bearer(database, name, *scopes)["Authorization"].split()[1]

    def run(line, key="", status=0):
        commands.environment |= {"CSSVM_GOVERNED": "true", "CSSVM_KEY": key}
        done = commands.run(*line.split(), succeeds=not status)
        return done.stdout + done.stderr

    maker = key("maker", "train", "approve")
    checker = key("checker", "approve")
    (tmp_path / "loans.csv").write_text(as_csv(book()))
    (tmp_path / "new.csv").write_text(as_csv([applicant({"gain": 1, "loss": 2})]))
    run("import loans.csv --dataset loans")
    assert "CSSVM_KEY" in run("train --dataset loans --kernel scorecard", status=1)
    assert "is not live" in run("train --dataset loans --kernel scorecard", maker)
    assert "dry run" in run("predict new.csv --version 1", status=1)
    assert "probability_bad" in run("predict new.csv --version 1 --dry-run")
    activate = "models activate default 1 --reason Agreed --accept-warnings"
    assert "CSSVM_KEY" in run(activate, status=1)
    assert "another must approve" in run(activate, maker, status=1)
    assert "unknown or revoked" in run(activate, "wrong", status=1)
    assert "is live" in run(activate, checker)
    assert "CSSVM_KEY" in run("models revise default 1 --label amount=Sum", status=1)
    assert "needs the scope train" in run("models revise default 1 --label amount=Sum", checker, 1)
