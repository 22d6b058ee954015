"""Back-tests, judged by dry-run decisions."""

import csv
import io
from collections import Counter

import pytest

from service.platform.db import tables
from tests.service.support import (
    applicant,
    bearer,
    book,
    change,
    count,
    expect,
    new_applications,
    places,
    refusal,
    rule,
)

POLICY = {
    "rules": [rule("debt", "debt_ratio > 0.4"), rule("large", "amount > 15000", "refer")],
    "adjust": {"gain": "0.8 * gain"},
    "referral": {"fee": 400, "accuracy": 0.8},
}


def money(decision, chance_of_bad):
    """What the action earns at the costs before `adjust`, worked out from the reply alone."""
    costs = decision.get("costs_before_adjust") or decision["costs"]
    gain = (1 - chance_of_bad) * -costs["approve_good"]
    loss = chance_of_bad * costs["approve_bad"]
    earned = {"approve": gain - loss, "decline": 0, "refer": 0.8 * gain - 0.2 * loss - 400}
    return earned[decision["decision"]]


def check_against_dry_runs(api, result, sent, outcomes):
    both = [
        api.decide(*sent, version=tested["version"], dry_run=True) for tested in result["versions"]
    ]
    pairs = Counter((a["decision"], b["decision"]) for a, b in zip(*both, strict=True))
    assert len(pairs) > 3
    assert result["rows"] == len(sent)
    assert {(a, b): n for a in result["swaps"] for b, n in result["swaps"][a].items() if n} == pairs
    for found, decisions in zip(result["versions"], both, strict=True):
        ended = [
            (e, outcomes[e["application_id"]]) for e in decisions if e["application_id"] in outcomes
        ]
        assert found["approval_rate"] == sum(e["decision"] == "approve" for e in decisions) / len(
            sent
        )
        assert found["expected_profit"] == pytest.approx(
            sum(money(e, e["probability_bad"]) for e in decisions)
        )
        assert found["profit"] == pytest.approx(sum(money(e, how == "bad") for e, how in ended))
    _, second = result["versions"]
    low, high = result["profit_change"]["interval"]
    repriced = [b | {"decision": a["decision"]} for a, b in zip(*both, strict=True)]
    before = sum(
        money(decision, outcomes[decision["application_id"]] == "bad")
        for decision in repriced
        if decision["application_id"] in outcomes
    )
    assert result["profit_change"]["money"] == pytest.approx(second["profit"] - before)
    assert low < result["profit_change"]["money"] < high
    return both


@pytest.mark.parametrize("formula", [None, {"gain": "0.2 * amount", "loss": "0.6 * amount"}])
def test_a_back_test_on_a_data_set_equals_dry_runs(trained, database, formula):
    trained.revise(policy=POLICY, cost_formula=formula)
    loans = book()[:40] + [e | {"application_id": f"=n{n}"} for n, e in enumerate(book(300, 5))]
    for loan in loans[::4]:
        del loan["costs"]
    for loan in loans[50::7]:
        loan |= {"outcome": None, "realised_profit": None}
    trained.store(loans, "later")
    job = trained.backtest(1, 2, dataset="later", groups=["owns_home"])
    result = job["result"]
    outcomes = {loan["application_id"]: loan["outcome"] for loan in loans if loan["outcome"]}
    sent = [
        {name: past_loan.get(name) for name in ("application_id", "features", "costs")}
        for past_loan in loans
    ]
    first, second = check_against_dry_runs(trained, result, sent, outcomes)
    assert count(database, tables.decisions) == 0
    assert [tested["in_training"] for tested in result["versions"]] == [40, 40]
    assert "40 of the 340 rows were in the training of version 1" in result["notes"][0]
    assert any("Declined applicants have no outcome" in note for note in result["notes"])

    moved = [
        (e, a["decision"], b["decision"])
        for e, a, b in zip(loans, first, second, strict=True)
        if a["decision"] != b["decision"]
    ]
    for swap in result["swap_set"]:
        own = [loan for loan, *actions in moved if actions == [swap["first"], swap["second"]]]
        known = [loan["outcome"] == "bad" for loan in own if loan["outcome"]]
        assert swap["amount"] == sum(loan["features"]["amount"] for loan in own)
        assert swap["bad_rate"] == (pytest.approx(sum(known) / len(known)) if known else None)
    owners = next(group for group in result["groups"] if group["group"] == "true")
    check_against_dry_runs(
        trained, owners, [e for e in sent if e["features"]["owns_home"]], outcomes
    )
    text = trained.client.get(f"/jobs/{job['job_id']}/swaps.csv").text
    rows = [(e["application_id"], e["second_decision"]) for e in csv.DictReader(io.StringIO(text))]
    assert rows == [(loan["application_id"].replace("=", "'="), b) for loan, _, b in moved]
    assert trained.get("/audit/verify")["valid"]


@pytest.mark.postgres
def test_a_back_test_on_stored_decisions_counts_each_id_once(trained, database):
    trained.revise(policy=POLICY)
    assert "no stored decision" in refusal(trained.post_backtest(1, 2))["detail"]
    sent = new_applications(200)
    sent[0]["features"]["amount"] = "16,000.00"
    trained.decide(applicant(amount=1) | {"application_id": "new-1"})
    approved = [e["application_id"] for e in trained.decide(*sent) if e["decision"] == "approve"]
    outcomes = {key: "good" if place % 5 else "bad" for place, key in enumerate(approved[:80])}
    expect(trained.post_outcomes(*outcomes.items()))
    trained.decide(applicant({"gain": 1, "loss": 9e4}) | {"application_id": approved[0]}, version=2)
    job = trained.backtest(2, 1, since="2020-01-01")
    check_against_dry_runs(trained, job["result"], sent, outcomes)
    assert (job["dataset"], count(database, tables.decisions)) == (None, 202)
    refusal(trained.post_backtest(1, 2, before="2020-01-01"))

    path = f"/jobs/{job['job_id']}/swaps.csv"
    refusal(trained.client.get(path, headers=bearer(database, "modeller", "train")), 403)
    assert trained.client.get(path, headers=bearer(database, "desk", "review")).status_code == 200


@pytest.mark.postgres
def test_damaged_decisions_are_left_out_and_named(trained, database):
    trained.decide(*new_applications(7))
    damaged = [
        "{" if database.is_sqlite else "[]",
        "{}",
        '{"features": {"amount": [1]}}',
        '{"features": {}, "costs": null}',
        '{"features": {}, "costs": {"gain": "much"}}',
    ]
    for row, text in enumerate(damaged, 1):
        change(database, f"UPDATE decisions SET application = '{text}' WHERE id = {row}")
    result = trained.backtest(1, 1)["result"]
    assert (result["rows"], result["skipped"]) == (2, 5)
    assert "its row is damaged" in result["notes"][-1]


def test_applications_that_a_version_would_refuse_are_left_out_and_named(trained):
    trained.revise(policy={"adjust": {"gain": "gain - 0.01 * amount"}})
    trained.decide(applicant(), applicant(amount=None) | {"application_id": "blank"})
    result = trained.backtest(1, 2)["result"]
    assert (result["rows"], result["skipped"], result["profit_change"]) == (1, 1, None)
    assert "Version 2 refuses blank: policy.adjust.gain" in result["notes"][-1]


def test_a_rule_that_could_not_be_applied_is_named(trained):
    trained.revise(policy={"rules": [rule("poor", "income < 9000")]})
    trained.decide(applicant(), applicant(income=None))
    assert "The first was 'poor': 'income' is missing" in str(
        trained.backtest(1, 2)["result"]["notes"]
    )


def test_a_back_test_that_cannot_run_is_refused(live):
    live.store([{"features": {"amount": 1}}], "narrow")
    assert "lacks the feature" in refusal(live.post_backtest(1, 1, dataset="narrow"))["detail"]
    assert places(live.post_backtest(1, 1, dataset="loans", groups=["sex"])) == [(None, "groups")]
    assert places(live.post_backtest(1, dataset="loans")) == [(None, "versions")]
    refusal(live.post_backtest(1, 1, dataset="loans", since="2026-01-01"))
    refusal(live.post_backtest(1, 2, dataset="loans"), 404)
