"""The baselines, their intervals, and whether probabilities and expected costs held."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_info

from service.training.evaluation.actions import Actions
from service.training.evaluation.comparison import paired_leads
from service.training.evaluation.reliability import reliability
from tests.service.support import QUICK, book, said, trained_on, training_data_of
from tests.service.training.money import own_cost, unlabelled


@pytest.mark.baselines
@pytest.mark.slow
def test_the_record_agrees_with_what_predict_does_on_the_test_rows(api):
    loans = book(900)
    for number, loan in enumerate(loans):
        earned = own_cost(loan) * (0.9 if loan["outcome"] == "good" else -0.8)
        loan["realised_profit"] = earned if number % 10 else None
    metrics = api.train(applications=loans, refit=False)["metrics"]
    latest = [loan for loan in loans if loan["applied_at"] >= metrics["since"]]
    decisions = api.decide(*unlabelled(latest))
    approved = [x for x, d in zip(latest, decisions, strict=True) if d["decision"] == "approve"]

    def profit(loans):
        return sum(loan["realised_profit"] or 0 for loan in loans)

    risks = {"good": [], "bad": []}
    for loan, decision in zip(latest, decisions, strict=True):
        risks[loan["outcome"]].append(decision["probability_bad"])
    assert metrics["ks"] == pytest.approx(stats.ks_2samp(*risks.values()).statistic)
    ranked = stats.mannwhitneyu(risks["bad"], risks["good"]).statistic
    assert metrics["gini"] == pytest.approx(2 * ranked / len(risks["bad"]) / len(risks["good"]) - 1)
    rivals = metrics["baselines"]
    assert list(rivals) == [
        "approve_all", "decline_all", "cost_blind_svm", "logistic_regression", "scorecard",
        "gradient_boosting",
    ]  # fmt: skip
    assert metrics["realised_profit"] == pytest.approx(profit(approved))
    assert metrics["rows_with_profit"] == sum(x["realised_profit"] is not None for x in latest)
    assert rivals["approve_all"]["realised_profit"] == pytest.approx(profit(latest))
    assert rivals["approve_all"]["cost"] == pytest.approx(metrics["cost_approve_all"])
    assert rivals["decline_all"]["lead"]["winner"] == "version"
    for rival in rivals.values():
        lead = rival["lead"]
        profit_lead = rival["realised_profit_lead"]
        assert lead["money"] == pytest.approx(rival["cost"] - metrics["cost"])
        assert lead["interval"][0] <= lead["money"] <= lead["interval"][1]
        assert profit_lead["money"] == pytest.approx(profit(approved) - rival["realised_profit"])
    # Losses are about three times gains, so counting heads approves too many.
    assert rivals["cost_blind_svm"]["approval_rate"] > metrics["approval_rate"] + 0.1
    assert rivals["logistic_regression"]["auc"] == pytest.approx(metrics["auc"], abs=0.05)

    promised = metrics["reliability"]["all"]
    realised = sum(own_cost(x) * (1 if x["outcome"] == "bad" else -1) for x in approved)
    assert promised["expected_cost"] == pytest.approx(sum(d["expected_cost"] for d in decisions))
    assert promised["realised_cost"] == pytest.approx(realised)


@pytest.mark.slow
def test_a_baseline_that_wins_is_named_in_a_warning():
    loans = book(1200)
    for loan in loans:
        features = loan["features"]
        crossed = (features["debt_ratio"] > 0.28) != (features["years_employed"] > 5)
        loan["outcome"] = "bad" if crossed else "good"
    trained = trained_on(loans, baselines=True, kernel="linear", norm=2, C=0.1)
    boosting = trained.metrics["baselines"]["gradient_boosting"]
    assert boosting["lead"]["winner"] == "baseline"
    assert boosting["realised_profit"] is boosting["realised_profit_lead"] is None
    [warning] = [
        notice.text for notice in trained.warnings if notice.subject == "gradient_boosting"
    ]
    assert warning.startswith("A baseline wins.")
    assert f"cost {-boosting['lead']['money']:,.0f} less than this version" in warning


def test_an_interval_is_that_of_the_paired_differences():
    earned = np.random.default_rng(0).normal(0.2, 1, 900)
    differences = np.array([np.ones(900), np.zeros(900)])
    [lead, nothing] = paired_leads(differences, earned, np.ones((900, 2)), seed=0)
    reach = 1.96 * earned.std() * np.sqrt(900)
    assert lead["interval"] == pytest.approx(earned.sum() + np.array([-reach, reach]), abs=6)
    assert (lead["winner"], nothing["winner"]) == ("version", "unclear")


@pytest.mark.parametrize(("loans", "winner"), [(10, "unclear"), (60, "baseline")])
def test_a_few_declined_loans_that_all_paid_are_no_defeat(loans, winner):
    # At these stakes, ten even bets all pay a third of the time, and sixty once in 500.
    [lead] = paired_leads(-np.ones((1, loans)), np.ones(loans), np.tile([1, 9], (loans, 1)), seed=0)
    assert (lead["money"], lead["winner"]) == (-loans, winner)


def test_true_probabilities_miss_by_one_standard_error_and_wrong_ones_show_in_the_largest_tenth():
    rng = np.random.default_rng(1)
    loans = training_data_of(book(3000))
    gain, loss = loans.stakes().T
    truth = expit(rng.normal(-1.5, 1, len(loans)))

    def figures(stated):
        good = rng.random(len(loans)) > truth
        drawn = replace(loans, positive=good, own_costs=np.where(good, gain, loss))
        return reliability(Actions(stated < 0.3), stated, loans.costs, drawn)

    def miss(part):
        return (part["realised_cost"] - part["expected_cost"]) / part["standard_error"]

    misses = [miss(figures(truth)["all"]) for _ in range(200)]
    assert (np.mean(misses), np.std(misses)) == pytest.approx((0, 1), abs=0.2)
    large = gain + loss > np.quantile(gain + loss, 0.9)
    flattering = figures(np.where(large, truth / 4, truth))
    assert flattering["largest_tenth"]["decile_gap"] > 0.12 > 3 * flattering["all"]["decile_gap"]
    assert miss(flattering["largest_tenth"]) > 3


def test_a_bad_rate_that_doubles_draws_a_drift_warning():
    loans = book(1000)
    for loan in loans[800::3]:
        loan["outcome"] = "bad"
    warnings = said(trained_on(loans, **QUICK).warnings)
    assert "shows drift" in warnings
    assert "Expected costs did not hold" in warnings


def test_training_leaves_the_thread_limits_as_they_were_and_absurd_costs_give_null():
    loans = [loan | {"costs": {"gain": 1e-300, "loss": 1e15}} for loan in book(100)]
    before = threadpool_info()
    metrics = trained_on(loans, baselines=True, **QUICK, costs="exact").metrics
    assert metrics["baselines"]["approve_all"]["savings"] is None
    assert all(pool in threadpool_info() for pool in before)
