"""Back-tests, judged by dry-run decisions."""

import csv
import io
from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm

from service.platform.db import tables
from service.portfolio.backtests.withholding import rows_told_of
from tests.service.console.support import text as page_text
from tests.service.support import (
    applicant,
    approvable,
    bearer,
    book,
    change,
    count,
    declinable,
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


def realised(decision, loan):
    profit = loan["realised_profit"]
    if_referred = (0.8 if loan["outcome"] == "good" else 0.2) * profit - 400
    return {"approve": profit, "decline": 0, "refer": if_referred}[decision["decision"]]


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
    for place, loan in enumerate(loans):
        loan["realised_profit"] = place if loan["outcome"] == "good" else -3 * place
    for loan in loans[::4]:
        del loan["costs"]
    # With under a tenth open and no dates, the ended loans are taken as they are.
    for loan in loans[50::11]:
        loan |= {"outcome": None, "realised_profit": None}
    loans = [loan | {"applied_at": None} for loan in loans]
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
        profits = [loan["realised_profit"] for loan in own if loan["outcome"]]
        assert swap["with_realised_profit"] == len(profits)
        assert swap["realised_profit"] == (pytest.approx(sum(profits)) if profits else None)
    ended = [place for place, loan in enumerate(loans) if loan["outcome"]]
    before, after = (
        np.array([realised(decisions[place], loans[place]) for place in ended])
        for decisions in (first, second)
    )
    assert result["with_realised_profit"] == len(ended)
    totals = [tested["realised_profit"] for tested in result["versions"]]
    assert totals == pytest.approx([before.sum(), after.sum()])
    gap = after - before
    interval = norm.interval(0.95, gap.sum(), gap.std() * len(gap) ** 0.5)
    assert result["realised_profit_change"]["money"] == pytest.approx(gap.sum())
    assert result["realised_profit_change"]["interval"] == pytest.approx(interval)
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
    outcomes = {key: "good" if place % 5 else "bad" for place, key in enumerate(approved[:-5])}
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
def test_a_loan_that_was_granted_outside_the_period_keeps_its_outcome(trained):
    trained.decide(approvable("again"), approvable("only before"))
    since = tables.now().isoformat()
    trained.decide(declinable("again"))
    expect(trained.post_outcomes(("again", "good", 70), ("only before", "good", 5)))
    trained.revise(labels={"amount": "Sum"})
    result = trained.backtest(1, 2, since=since)["result"]
    assert (result["rows"], result["with_outcome"]) == (1, 1)
    assert result["versions"][0]["realised_profit"] == 70


@pytest.mark.slow
def test_few_realised_profits_are_withheld_and_cannot_be_worked_out(trained, database, commands):
    api = trained
    api.revise(policy={"rules": [rule("large", "amount > 5000")]})
    stakes = {"gain": 1000, "loss": 10}
    decided = api.decide(*(applicant(stakes, amount=amount) for amount in [4000, 6000] * 10))
    ids = [decision["application_id"] for decision in decided]
    # One of the ten who swap has a realised profit, and so have all those who stay.
    profits = dict.fromkeys(ids[::2], 100) | {ids[1]: 4321}
    expect(api.post_outcomes(*((key, "good", profits.get(key)) for key in ids)))
    job = api.backtest(1, 2)
    page = f"/console/backtests/{job['job_id']}"
    assert "Change in realised profit -4,321" in page_text(api.client.get(page)).replace(
        "\u2212", "-"
    )
    assert (
        "change in realised profit is"
        in commands.run("models", "backtest", "default", "1", "2").stdout
    )

    def check_withheld(result):
        assert result["swap_set"][0]["realised_profit"] is None
        assert result["realised_profit_change"] is None
        assert [tested["realised_profit"] for tested in result["versions"]] == [None, None]
        assert result["profit_change"]["money"] == -10_000

    auditor = bearer(database, "auditor", "audit", "erase")
    api.client.headers.update(bearer(database, "modeller", "train"))
    check_withheld(api.get(f"/jobs/{job['job_id']}")["result"])
    api.client.headers.update(auditor)
    assert api.get(f"/jobs/{job['job_id']}")["result"] == job["result"]
    expect(api.post_erase(ids[1]))
    check_withheld(api.get(f"/jobs/{job['job_id']}")["result"])


def test_a_sum_tells_of_the_rows_that_remain_when_a_shown_sum_is_subtracted():
    weights = np.array([1, 1, 1, 1, 1, 0.5, 1, 0])
    assert rows_told_of(weights) == 7
    assert rows_told_of(weights, [np.arange(8) < 6]) == 2
    assert rows_told_of(weights, [np.arange(8) < 4]) == 7  # too few to be shown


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
    trained.revise(labels={"amount": "Sum"})
    result = trained.backtest(1, 2)["result"]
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


def test_a_back_test_that_cannot_run_is_refused(trained):
    trained.revise(labels={"amount": "Sum"})
    trained.store([{"features": {"amount": 1}}], "narrow")
    assert "lacks the feature" in refusal(trained.post_backtest(1, 2, dataset="narrow"))["detail"]
    assert places(trained.post_backtest(1, 2, dataset="loans", groups=["sex"])) == [
        (None, "groups")
    ]
    assert places(trained.post_backtest(1, dataset="loans")) == [(None, "versions")]
    refusal(trained.post_backtest(1, 2, dataset="loans", since="2026-01-01"))
    refusal(trained.post_backtest(1, 3, dataset="loans"), 404)
    assert "against itself" in refusal(trained.post_backtest(2, 2, dataset="loans"))["detail"]
