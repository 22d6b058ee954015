"""The served model's figures and the table of cut-offs, judged by what /predict answers."""

from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import update

from service.platform.db import tables
from service.portfolio.monitoring import baselines, figures
from service.training.evaluation.curves import cutoff_table
from tests.service.console.support import text
from tests.service.support import (
    book,
    change,
    codes,
    expect,
    new_applications,
    rule,
    training_data_of,
)


def worsening_book():
    """Most of the latest fifth defaults, which only the refit learns."""
    loans = sorted(book(1000), key=lambda loan: loan["applied_at"])
    rng = np.random.default_rng(0)
    for loan in loans:
        loan["features"]["stands_for"] = int(rng.integers(1, 4))
    for loan in loans[-200:]:
        if rng.random() < 0.9:
            loan["outcome"] = "bad"
    return loans


def latest(loans, version):
    return [loan for loan in loans if loan["applied_at"] >= version["metrics"]["since"]]


def answers(api, loans, version):
    decisions = api.decide(*loans, version=version["version"], dry_run=True)
    actions = np.array([decision["decision"] for decision in decisions])
    return actions, np.array([decision["probability_bad"] for decision in decisions])


def alert_kinds(api):
    return {alert["kind"] for alert in api.get("/models/default/monitoring")["alerts"]}


def forget_served(database, version):
    """As an earlier release stored the version."""
    metrics = {name: value for name, value in version["metrics"].items() if name != "served"}
    change(database, update(tables.versions).values(metrics=metrics))


def test_the_table_of_cutoffs_is_that_of_the_predicted_probabilities(api):
    loans = worsening_book()
    api.store(loans)
    version = api.train(refit=False, weight_feature="stands_for")
    test = latest(loans, version)
    _, risks = answers(api, test, version)
    table = version["evidence"]["cutoffs"]

    everybody = sum(loan["features"]["stands_for"] for loan in test)
    for row in table:
        approved = 0
        bad = 0
        profit = 0
        for loan, risk in zip(test, risks, strict=True):
            if risk <= row["cutoff"]:
                count = loan["features"]["stands_for"]
                is_bad = loan["outcome"] == "bad"
                approved += count
                bad += count * is_bad
                profit += count * (-loan["costs"]["loss"] if is_bad else loan["costs"]["gain"])
        expected = {"approval_rate": approved / everybody, "bad_rate": bad / approved}
        low, high = row.pop("bad_rate_interval")
        assert low <= bad / approved < high
        assert row == pytest.approx({"cutoff": row["cutoff"], "profit": profit, **expected})
        assert row["cutoff"] == float(f"{row['cutoff']:.3g}")
    steps = np.diff([0, *(row["approval_rate"] for row in table)])
    assert 0 < steps.min() <= steps.max() < 0.16
    assert (table[-1]["cutoff"], table[-1]["approval_rate"]) == (1, 1)

    metrics = version["metrics"]
    served = metrics["served"]
    assert served.pop("swapped") == 0
    assert served == {name: metrics[name] for name in served}
    assert "served_differs" not in codes(version["notices"])


@pytest.mark.parametrize(
    ("risks", "expected"),
    [
        ([0.2], {1: 1}),
        ([0.0312, 0.0312, 0.0312, 0.47], {0.04: 0.75, 1: 1}),
        ([0.0, 0.10011, 0.10021, 1.0], {0: 0.25, 0.1002: 0.5, 0.2: 0.75, 1: 1}),
    ],
)
def test_cutoffs_are_as_round_as_they_can_be_and_keep_ties_together(risks, expected):
    rows = replace(training_data_of(book(40)), counts=np.ones(40))
    table = cutoff_table(np.resize(risks, 40), rows)
    assert {row["cutoff"]: row["approval_rate"] for row in table} == expected


@pytest.mark.slow
def test_the_served_figures_are_those_of_the_refit_under_each_policy(api):
    loans = worsening_book()
    api.store(loans)
    policy = {"limits": {"bad_approved": 0.3}, "rules": [rule("large", "amount > 15000", "refer")]}
    options = {"weight_feature": "stands_for"}
    pairs = [(api.train(**options), api.train(refit=False, **options))]
    pairs.append((api.revise(1, policy=policy), api.revise(2, policy=policy)))
    test = latest(loans, pairs[0][0])
    counts = [loan["features"]["stands_for"] for loan in test]

    for refitted, measured in pairs:
        actions, risks = answers(api, test, refitted)
        measured_actions, _ = answers(api, test, measured)
        by_row = {
            "approval_rate": actions == "approve",
            "referral_rate": actions == "refer",
            "mean_probability_bad": risks,
            "swapped": actions != measured_actions,
        }
        for name, values in by_row.items():
            expected = np.average(values, weights=counts)
            assert refitted["metrics"]["served"][name] == pytest.approx(expected), name
        [warning] = [found for found in refitted["notices"] if found["code"] == "served_differs"]
        assert warning["parameters"]["swapped"] == refitted["metrics"]["served"]["swapped"]
        assert measured["metrics"]["served"]["swapped"] == 0

    served = f"{pairs[0][0]['metrics']['served']['approval_rate']:.1%} as served"
    job = f"/console/jobs/{pairs[0][0]['job_id']}"
    own = "/console/models/default/versions/1"
    for path in ("/", "/console/models/default", job, own, f"{own}/report"):
        assert served in text(api.client.get(path)), path
    top = text(api.client.get(f"{own}/report")).partition("The figures come from")[0]
    assert "differs much" in top


@pytest.mark.slow
@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_the_approval_alert_compares_with_the_model_that_serves(
    api, database, is_from_earlier_release
):
    loans = worsening_book()
    api.store(loans)
    version = api.train(weight_feature="stands_for")
    expect(api.post_activate(1, accept=codes(version["blockers"])))
    served = version["metrics"]["served"]["approval_rate"]
    assert version["metrics"]["approval_rate"] - served > 0.15
    if is_from_earlier_release:
        forget_served(database, version)

    test = latest(loans, version)
    api.decide(*test)
    assert "approval_rate" not in alert_kinds(api)
    api.decide(*(loan | {"costs": {"gain": 100, "loss": 1}} for loan in test))
    alerts = api.get("/models/default/monitoring")["alerts"]
    [alert] = [alert for alert in alerts if alert["kind"] == "approval_rate"]
    assert f"against {served:.1%}" in alert["text"]


def test_an_earlier_releases_test_rows_are_read_only_once(live, database, context, monkeypatch):
    version = live.get("/models/default/versions/1")
    forget_served(database, version)
    live.decide(*book(5))
    figures.store_figures(context)
    monkeypatch.delattr(baselines, "dataset_records")
    assert "approval_rate" not in alert_kinds(live)
    assert "did not record that share" in text(
        live.client.get("/console/models/default/versions/1")
    )


@pytest.mark.slow
def test_a_model_that_remembers_its_rows_raises_no_alert_on_new_applicants(api):
    api.store(book(2000))
    version = api.train(svm={"kernel": "rbf", "norm": 2, "C": 30.0, "gamma": 1.0})
    expect(api.post_activate(1, accept=codes(version["blockers"])))
    served = version["metrics"]["served"]
    decisions = api.decide(*new_applications(2000))
    approved = np.mean([decision["decision"] == "approve" for decision in decisions])
    assert abs(approved - served["approval_rate"]) > 0.1
    assert approved == pytest.approx(served["out_of_fold_approval_rate"], abs=0.06)
    assert "approval_rate" not in alert_kinds(api)


@pytest.mark.slow
def test_an_approval_rate_that_only_the_refit_misses_is_said_first(api):
    api.store(worsening_book())
    limits = {"approval_rate": 0.5}
    version = api.train(policy={"limits": limits}, exclude=["stands_for"])
    assert "limit_missed" not in codes(version.get("notices", []))

    # The latest loans now differ in a feature too, so the refit can tell them from the others.
    loans = worsening_book()
    for place, loan in enumerate(loans):
        loan["features"]["branch"] = "new" if place >= 800 else "old"
    api.store(loans, "marked")
    version = api.train(dataset="marked", policy={"limits": limits}, exclude=["stands_for"])
    assert version["metrics"]["approval_rate"] > 0.5 > version["metrics"]["served"]["approval_rate"]
    assert "limit_missed" in codes(version["notices"])
    report = text(api.client.get("/console/models/default/versions/2/report"))
    assert report.index("The model that serves approves only about") < report.index("Its limits")
    assert "The measured fit " in report
