"""The report, a back-test and the challenger count the same money, judged by hand."""

from dataclasses import replace

import numpy as np
import pytest

from cssvm.limits import NEGATIVE, POSITIVE, REFER, Referral
from service.training.evaluation.actions import Actions
from service.training.evaluation.metrics import decision_figures
from tests.service.support import (
    applicant,
    book,
    codes,
    expect,
    new_applications,
    rule,
    training_data_of,
)

LARGE = rule("large", "amount > 5000", "refer")


def comparison(api):
    return api.get("/models/default/monitoring")["challenger"]


def test_the_money_is_that_by_which_a_rule_chooses():
    generator = np.random.default_rng(0)
    actions = generator.choice([NEGATIVE, POSITIVE, REFER], 50)
    costs = generator.uniform(0, 10, (50, 4)) + np.array([-50, 90, 0, 0])
    referral = Referral(fee=3, accuracy=0.8)
    by_action = {NEGATIVE: costs[:, 2:], POSITIVE: costs[:, :2], REFER: referral.costs(costs)}
    chosen_by = [by_action[action][row] for row, action in enumerate(actions)]
    assert Actions(actions, referral).priced(costs) == pytest.approx(np.array(chosen_by))


def test_reviews_as_accurate_as_stated_leave_the_expected_profit_true():
    generator = np.random.default_rng(0)
    risks = generator.uniform(0.1, 0.6, 50_000)
    is_good = generator.random(len(risks)) > risks
    is_approved = is_good == (generator.random(len(risks)) < 0.9)
    gain = np.full(len(risks), 300)
    loss = np.full(len(risks), 900)
    earned = np.mean(is_approved * np.where(is_good, gain, -loss)) - 25

    waiting = Actions(np.full(len(risks), REFER), Referral(25, 0.9))
    reviewed = replace(waiting, final_codes=np.where(is_approved, POSITIVE, NEGATIVE))
    for actions in (waiting, reviewed):
        assert actions.expected_profits(gain, loss, risks).mean() == pytest.approx(earned, abs=3)


@pytest.mark.slow
def test_a_refer_rule_whose_referrals_are_approved_shows_no_loss(trained):
    api = trained
    api.revise(policy={"rules": [LARGE]})
    expect(api.put_challenger(2, 0.5))
    sent = new_applications(800)
    decided = api.decide(*sent)
    waiting = comparison(api)
    low, high = waiting["difference"]["expected_profit"]["interval"]
    assert low < 0 < high

    by_model = api.decide(*sent, version=1, dry_run=True)
    profits = []
    referred = 0
    for decision, own in zip(decided, by_model, strict=True):
        if decision["decision"] == "refer":
            expect(api.post_review(decision, "approve"))
        if decision["version"] == 2:
            referred += decision["decision"] == "refer"
            profits.append(-own["expected_costs"]["approve"] * (own["decision"] != "decline"))
    reviewed = comparison(api)
    assert reviewed["challenger"]["expected_profit"]["value"] == pytest.approx(np.mean(profits))
    low, high = reviewed["difference"]["expected_profit"]["interval"]
    assert low < 0 < high
    assert waiting["challenger"]["open_referrals"] == referred > 100
    assert reviewed["challenger"]["open_referrals"] == 0
    assert "coin toss" in waiting["notes"][-1]
    assert "coin toss" not in str(reviewed["notes"])


@pytest.mark.parametrize("referral", [None, {"fee": 30, "accuracy": 0.9}])
@pytest.mark.slow
@pytest.mark.postgres
def test_the_three_places_count_the_same_money(trained, referral):
    """Ten are approved, ten declined and twenty referred. Each gain and loss is 1000."""
    api = trained
    fee, accuracy = (30, 0.9) if referral else (0, 0.5)
    rules = [LARGE, rule("small", "amount < 3000")]
    # With nothing to lose, the model itself approves them all.
    api.revise(policy={"rules": rules, "referral": referral, "adjust": {"loss": "0 * loss"}})
    expect(api.put_challenger(2, 1))
    stakes = {"gain": 1000, "loss": 1000}
    amounts = [4000] * 10 + [2000] * 10 + [6000] * 20
    decided = api.decide(*(applicant(stakes, amount=amount) for amount in amounts))
    actions = [decision["decision"] for decision in decided]
    assert actions == ["approve"] * 10 + ["decline"] * 10 + ["refer"] * 20
    risks = np.array([decision["probability_bad"] for decision in decided])
    if_granted = 1000 * (1 - risks) - 1000 * risks
    if_referred = 1000 * (1 - risks) * accuracy - 1000 * risks * (1 - accuracy) - fee
    by_hand = np.concatenate([if_granted[:10], np.zeros(10), if_referred[20:]])

    def check_expected_profit():
        result = api.backtest(2, 1)["result"]
        side = comparison(api)["challenger"]
        assert result["versions"][0]["expected_profit"] == pytest.approx(by_hand.sum())
        assert side["expected_profit"]["value"] == pytest.approx(by_hand.mean())
        return result, side

    check_expected_profit()
    # The report, on the same actions with outcomes.
    in_report = Actions(
        np.repeat([POSITIVE, NEGATIVE, REFER], [10, 10, 20]), Referral(fee, accuracy)
    )
    loans = [loan | {"costs": stakes} for loan in book(40)]
    test_rows = training_data_of(loans)
    good = test_rows.good
    expected = 1000 * (good[:10].sum() - (~good[:10]).sum()) - 20 * fee
    expected += 1000 * (accuracy * good[20:].sum() - (1 - accuracy) * (~good[20:]).sum())
    assert decision_figures(in_report, test_rows)["profit"] == pytest.approx(expected)
    api.store(
        [
            loan | applicant(stakes, amount=amount)
            for loan, amount in zip(loans, amounts, strict=True)
        ],
        "same",
    )
    on_data = api.backtest(2, 1, dataset="same")["result"]
    assert on_data["versions"][0]["profit"] == pytest.approx(expected)

    # One override each way, one referral declined, one left waiting, and the rest approved.
    verdicts = {0: "decline", 20: "decline"} | dict.fromkeys(
        [*range(10, 14), *range(22, 40)], "approve"
    )
    for row, verdict in verdicts.items():
        reasons = ["Fraud"] if verdict == "decline" else None
        expect(api.post_review(decided[row], verdict, reasons=reasons))
        odds = risks[row] / (1 - risks[row]) * ((1 - accuracy) / accuracy if row >= 20 else 1)
        by_hand[row] = 1000 * (1 - odds) / (1 + odds) * (verdict == "approve") - fee * (row >= 20)
    granted = [*range(1, 14), *range(22, 40)]
    expect(api.post_outcomes(*((decided[row]["application_id"], "good", 700) for row in granted)))
    result, side = check_expected_profit()
    assert "reviews_used" in codes(result["notices"])
    assert result["versions"][0]["profit"] == pytest.approx(31 * 1000 - 18 * fee)
    assert result["versions"][0]["realised_profit"] == pytest.approx(31 * 700 - 18 * fee)
    assert side["profit"]["value"] == pytest.approx((31 * 700 - 18 * fee) / 31)


@pytest.mark.slow
def test_a_review_does_not_count_for_a_version_that_would_not_have_asked_for_it(trained):
    trained.revise(policy={"rules": [LARGE]})
    [referred] = trained.decide(applicant({"gain": 1000, "loss": 1000}, amount=6000), version=2)
    expect(trained.post_review(referred, "decline"))
    first, second = trained.backtest(1, 2)["result"]["versions"]
    assert first["expected_profit"] == pytest.approx(1000 * (1 - 2 * referred["probability_bad"]))
    assert second["expected_profit"] == 0
