"""Governed mode: nothing goes live without a second pair of eyes."""

import pytest

from tests.service.support import applicant, as_csv, bearer, book, expect, places, refusal, rule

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

    agreed = {"reason": "Committee", "accept_warnings": True}
    refusal(api.post_activate(1, **agreed), 403)
    assert places(api.post_activate(1, checker, reason=" ", accept_warnings=True)) == [
        (None, "reason")
    ]
    assert "'boat'" in refusal(api.post_activate(1, checker, reason="Committee"), 409)["detail"]
    expect(api.post_activate(1, checker, **agreed))

    refusal(api.post_revise(labels={"amount": "Amount"}, activate=True), 403)
    api.revise(labels={"amount": "Amount"})
    refusal(api.post_predict(applicant(), version=2), 409)
    refusal(api.put_challenger(2, 0.1, **agreed), 403)
    refusal(api.put_challenger(2, 0.1, checker, reason="Committee"), 409)
    expect(api.put_challenger(2, 0.1, checker, **agreed))
    assert [api.decide(applicant(), version=n)[0]["version"] for n in (1, 2)] == [1, 2]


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
    assert "is not live" in run("train --dataset loans --kernel scorecard", maker)
    assert "dry run" in run("predict new.csv --version 1", status=1)
    assert "probability_bad" in run("predict new.csv --version 1 --dry-run")
    activate = "models activate default 1 --reason Agreed --accept-warnings"
    assert "CSSVM_KEY" in run(activate, status=1)
    assert "another must approve" in run(activate, maker, status=1)
    assert "unknown or revoked" in run(activate, "wrong", status=1)
    assert "is live" in run(activate, checker)
    assert "needs the scope train" in run("models revise default 1 --label amount=Sum", checker, 1)
