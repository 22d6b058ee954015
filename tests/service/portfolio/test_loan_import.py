"""Importing a model's loans into a data set."""

from datetime import UTC, datetime

import pytest

from tests.service.console.support import send, text
from tests.service.support import approvable, bearer, book, codes, declinable, expect, rule


def import_loans(api, name="next", headers=None, **body):
    return expect(api.client.post(f"/datasets/{name}/outcomes", json=body, headers=headers), 201)


def outcomes_in(api, name="next"):
    return {loan["application_id"]: loan["outcome"] for loan in api.stored(name)}


@pytest.mark.postgres
def test_an_import_follows_each_loan_through_its_states(live):
    live.decide(approvable("a") | {"applied_at": "2024-03-05"}, *map(approvable, "bcd"))
    live.decide(declinable("declined"))
    ending = {"application_id": "a", "outcome": "bad", "outcome_at": "2024-11-02"}
    expect(live.client.post("/outcomes", json={"outcomes": [ending]}))
    expect(live.post_outcomes(("d", "not_taken_up")))
    assert "open_loans_imported" in codes(import_loans(live)["notices"])
    assert outcomes_in(live) == {"a": "bad", "b": None, "c": None}
    first, second, _ = live.stored("next")
    assert (first["applied_at"], first["outcome_at"]) == ("2024-03-05", "2024-11-02")
    assert second["applied_at"] == str(datetime.now(UTC).date())

    expect(live.post_outcomes(("b", "good"), ("c", "not_taken_up")))
    assert live.client.delete("/outcomes?application_id=a").status_code == 204
    import_loans(live)
    assert outcomes_in(live) == {"a": None, "b": "good", "c": "not_taken_up"}


def test_an_open_loan_leaves_the_outcome_that_a_file_gave_it(live):
    live.store([approvable("old") | {"outcome": "bad"}], "next")
    live.decide(approvable("old"), approvable("new"))
    expect(live.post_outcomes(("new", "good")))
    import_loans(live)
    assert outcomes_in(live) == {"old": "bad", "new": "good"}


def test_a_train_key_gets_no_loan_that_was_never_reported(live, database):
    live.decide(*(approvable(key) for key in ("ended", "open", "guessed")))
    expect(live.post_outcomes(("ended", "good")))
    live.client.headers.update(bearer(database, "modeller", "train"))
    guess = {"application_id": "guessed", "features": {"amount": 1}}
    live.store([guess], "next")
    assert "open_loans_left_out" in codes(import_loans(live)["notices"])
    assert outcomes_in(live) == {"guessed": None, "ended": "good"}
    assert live.stored("next")[0]["features"] == guess["features"]

    assert live.client.delete("/outcomes?application_id=ended").status_code == 204
    import_loans(live)
    assert outcomes_in(live) == {"guessed": None, "ended": None}


@pytest.mark.slow
def test_a_training_allows_for_the_open_loans_that_were_left_out(trained):
    """All of January's loans have ended, but of June's only the defaults."""
    loans = book(400, 1)
    for place, loan in enumerate(loans):
        loan["applied_at"] = "2025-01-10" if place < 200 else "2025-06-10"
        loan["costs"] = {"gain": 10_000 + place, "loss": 10}
    trained.decide(*(loan | {"outcome": None} for loan in loans), explain=False)
    approved = trained.everything("/decisions", decision="approve")
    ids = {decision["application_id"] for decision in approved}
    january, june = (
        [x for x in half if x["application_id"] in ids] for half in (loans[:200], loans[200:])
    )

    def report(ended):
        expect(trained.post_outcomes(*((x["application_id"], x["outcome"]) for x in ended)))
        import_loans(trained, ended_only=True)

    report([loan for loan in june if loan["outcome"] == "bad"] + january[:100])
    assert "open_loans" in codes(trained.train(dataset="next")["blockers"])

    report(january)
    version = trained.train(dataset="next")
    assert version["data"]["rows"] == len(january)
    assert "immature_months" in codes(version["notices"])
    assert "erased_rows" not in trained.get("/models/default/versions/3")
    assert "open_loans" not in codes(version["blockers"])
    revised = trained.revise(3, policy={"rules": [rule("large", "amount > 30000")]})
    assert revised["metrics"]["auc"] == version["metrics"]["auc"]

    trained.store(june, "next")
    assert trained.train(dataset="next")["data"]["rows"] == len(january) + len(june)


def test_the_console_imports_loans(live):
    live.decide(approvable("a"), approvable("b"))
    path = "/console/datasets/loans/outcomes"
    assert f'action="{path}"' in live.client.get("/console/datasets/loans").text
    assert "has an outcome" in text(send(live.client, path, model="default"), 409)
    expect(live.post_outcomes(("a", "good")))
    page = text(send(live.client, path, model="default"))
    assert "2 applications went into loans" in page
    assert "1 of the loans are still open" in page


@pytest.mark.slow
def test_the_command_line_imports_loans_and_shows_the_next_version_on_applicants(live, commands):
    live.decide(*(approvable(f"A-{number}") for number in range(40)))
    expect(live.post_outcomes(("A-1", "good")))
    result = commands.run("datasets", "import-loans", "loans", "--ended-only")
    assert "Stored 1 loans in loans" in result.stdout
    assert "39 open loans were left out" in result.stderr
    shown = commands.run("train", "--like", "1").stdout
    assert "Of the model's 40 latest applications, this version approves 100.0%" in shown
