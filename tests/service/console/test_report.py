"""The evidence is judged against the decisions that the version really gives."""

import re

import numpy as np
import pytest
from scipy.stats import bootstrap

from service.console import plots
from service.training.evaluation.value_groups import group_by_value
from tests.service.console.support import text
from tests.service.support import book, expect, places, refusal

pytestmark = pytest.mark.baselines

POLICY = {"limits": {"bad_approved": 0.3}, "referral": {"fee": 500, "accuracy": 0.9}}


@pytest.mark.slow
def test_the_evidence_agrees_with_the_versions_own_decisions(api):
    loans = book(1500)
    api.store(loans)
    groups = ["owns_home", "income"]
    version = api.train(refit=False, exclude=["owns_home"], groups=groups, policy=POLICY)
    metrics = version["metrics"]
    evidence = version["evidence"]
    test = [loan for loan in loans if loan["applied_at"] >= metrics["since"]]
    decisions = api.decide(*test)
    action, risk = (
        np.array([d[key] for d in decisions]) for key in ("decision", "probability_bad")
    )
    good = np.array([loan["outcome"] == "good" for loan in test])
    gain, loss = (np.array([loan["costs"][key] for loan in test]) for key in ("gain", "loss"))

    by_home, by_income = evidence["groups"]
    owns = np.array([loan["features"]["owns_home"] for loan in test])
    for group, rows in zip(by_home["groups"], (~owns, owns), strict=True):
        assert group["rows"] == rows.sum()
        assert group["approval_rate"] == np.mean(action[rows] == "approve")
        assert group["referral_rate"] == np.mean(action[rows] == "refer") > 0
        assert group["bad_approved"] == np.mean(action[rows & ~good] == "approve")
        assert group["good_declined"] == np.mean(action[rows & good] == "decline")
    assert [income_group["group"] for income_group in by_income["groups"]][5:] == ["(missing)"]
    assert sum(income_group["rows"] for income_group in by_income["groups"]) == len(test)

    curves = evidence["profit_curves"]
    earned = np.where(good, gain, -loss)
    orders = {"by_risk": np.argsort(risk), "by_rule": np.argsort(risk * loss / (1 - risk) / gain)}
    for name, order in orders.items():
        expected = [
            earned[order[: round(rate * len(test))]].sum() for rate in curves["approval_rate"]
        ]
        assert curves[name] == pytest.approx(expected)
    area = np.trapezoid(evidence["roc"]["good_approved"], evidence["roc"]["bad_approved"])
    assert area == pytest.approx(metrics["auc"], abs=0.005)
    expected_cost = sum(decile["expected_cost"] for decile in evidence["cost_deciles"])
    assert expected_cost == pytest.approx(sum(decision["expected_cost"] for decision in decisions))

    own = np.where(good, gain, loss)
    wasted = np.where(action == "refer", 500 + 0.1 * own, own * ((action == "approve") != good))
    judged = bootstrap(
        (wasted, own * good, own * ~good),
        lambda w, g, b, axis: 1 - w.sum(axis) / np.minimum(g.sum(axis), b.sum(axis)),
        paired=True,
        method="percentile",
        random_state=0,
    )
    assert evidence["savings_intervals"]["version"] == pytest.approx(
        judged.confidence_interval, abs=0.02
    )

    # The synthetic book's risk rises with debt, and falls with years in work.
    effects = {effect["feature"]: effect["bands"] for effect in evidence["effects"]["features"]}
    assert effects["debt_ratio"][0]["effect"] < 0 < effects["debt_ratio"][-1]["effect"]
    assert effects["years_employed"][0]["effect"] > 0 > effects["years_employed"][-1]["effect"]

    report = api.client.get("/models/default/versions/1/report")
    assert report.headers["content-type"] == "text/html; charset=utf-8"
    assert report.text.count('<svg class="plot"') == 6
    assert not re.search(r'<script|src=|href="(?!#|data:)|url\((?!#)|@import', report.text)
    stated = [version["data"]["sha256"], f"{metrics['savings']:.1%}", "Limit: bad approved"]
    stated += ["Only granted loans have outcomes", "excluded from the model", "first version"]
    assert [statement for statement in stated if statement not in report.text] == []


def test_a_group_must_be_a_feature_and_a_report_must_have_a_version(trained):
    assert places(trained.post_train(groups=["sex"])) == [(None, "groups")]
    refusal(trained.client.get("/models/default/versions/2/report"), 404)
    trained.train()
    report = trained.client.get("/models/default/versions/2/report").text
    assert "No column was named" in report
    assert "Nothing: all were given" in report


@pytest.mark.parametrize(
    ("kind", "column", "expected"),
    [
        ("number", [1, 2, 2, None], {"1": 1, "2": 2, "(missing)": 1}),
        ("number", [1, 2, 3, 4000], {"1 to 2": 2, "3 to 4000": 2}),
        ("number", [1000.1, 1000.2], {"1000.1": 1, "1000.2": 1}),
        ("number", [None], {"(missing)": 1}),
        (
            "category",
            ["b", "b", "a", "a", "c", None],
            {"a": 2, "b": 2, "(others)": 1, "(missing)": 1},
        ),
    ],
)
def test_every_row_falls_in_one_band(kind, column, expected):
    bands = group_by_value(np.array(column * 5, object), kind, max_groups=2, ranges=2)
    assert {label: rows.sum() / 5 for label, rows, _ in bands} == expected


def test_a_rare_value_is_not_named():
    bands = group_by_value(
        np.array(["a"] * 5 + ["b"] * 4, object), "category", max_groups=20, ranges=5
    )
    assert [band.label for band in bands] == ["a", "(others)"]


@pytest.mark.slow
def test_the_report_says_what_limits_cost_and_does_not_blame_the_version(trained):
    metrics = trained.revise(policy={"limits": {"bad_approved": 0.01}})["metrics"]
    report = text(trained.client.get("/models/default/versions/2/report"))
    assert metrics["savings"] < 0
    assert f"Its limits cost {metrics['limits']['cost_of_limits']:,.0f} of profit" in report
    assert "decisions cost more" not in report
    assert "Savings" not in report.partition("The figures come from")[0]


def test_a_plot_is_drawn_again_only_if_its_figures_have_changed():
    shares = [0.0, 0.4, 1.0]
    first = plots.default_curve(shares)
    assert plots.default_curve(list(shares)) is first
    shares[1] = 0.9
    assert plots.default_curve(shares) != first


def test_a_report_that_is_asked_for_again_tells_what_has_happened_since(trained):
    trained.revise(policy={"referral": {"fee": 1, "accuracy": 1}})
    path = "/models/default/versions/2/report"
    assert "Cheaper reviews" not in trained.client.get(path).text
    expect(
        trained.client.post(path.replace("report", "activate"), json={"reason": "Cheaper reviews"})
    )
    assert "Cheaper reviews" in trained.client.get(path).text
