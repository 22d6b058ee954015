"""Rules and adjustments, when a version is made and when it decides."""

import numpy as np
import pytest

from service.core.errors import InvalidInput
from service.platform.http.offload import WorkLimits
from service.platform.jobs import waiting
from service.training.data import read_training_data
from service.training.schemas import TrainingOptions
from tests.service.support import (
    QUICK,
    applicant,
    as_csv,
    batch_of_loans,
    book,
    expect,
    places,
    refusal,
    rule,
    run_pipeline,
)

CHEAP = {"gain": 1000, "loss": 10}
DEAR = {"gain": 0, "loss": 1000}
RULES = [
    rule("large", "amount > 50000 and probability_bad > 0.0001", "refer"),
    rule("short_job", "years_employed < 1", reason="A year in work is needed."),
    rule("no_income", "missing(income)"),
    rule("boat", "purpose in ('boat', 'small_business')"),
]


def trained_with(loans, **policy):
    batch = batch_of_loans(loans)
    options = TrainingOptions(svm=QUICK, refit=False, policy=policy)
    return run_pipeline(read_training_data(batch.frame, batch.summary.types, options)[0], options)


def test_rules_only_make_a_decision_stricter_and_come_first_among_its_reasons(api):
    api.store(book())
    version = api.train(policy={"rules": RULES}, exclude=["years_employed"])
    assert any("'boat'" in warning and "never saw" in warning for warning in version["warnings"])
    decisions = api.decide(
        applicant(CHEAP),
        applicant(CHEAP, amount=5_000_000),
        applicant(CHEAP, amount=5_000_000, years_employed=0.5, income=None),
        applicant(DEAR, amount=5_000_000),
        applicant(DEAR, years_employed=0.5),
        applicant(CHEAP, years_employed=None),
    )
    plain, large, thrice, *_, unknown = decisions
    assert [(decision["decision"], decision["rule"]) for decision in decisions] == [
        ("approve", "expected_cost"),
        ("refer", "policy_rule"),
        ("decline", "policy_rule"),
        ("decline", "expected_cost"),
        ("decline", "expected_cost"),
        ("refer", "policy_rule"),
    ]
    codes = [[reason["code"] for reason in decision["reasons"]] for decision in decisions]
    assert codes[0] == []
    assert codes[1][:3] == ["large", "out_of_range", "large"], "the amount, the doubt, the risk"
    assert codes[2] == ["short_job", "no_income"]
    assert "large" not in codes[3]
    assert codes[4][0] == "short_job"
    assert len(codes[4]) > 1, "the model would have declined too, and says why"
    assert thrice["reasons"][0]["text"] == "A year in work is needed."
    assert large["expected_cost"] == large["expected_costs"]["refer"]
    assert any("short_job" in warning for warning in unknown["warnings"])
    assert not plain["warnings"]
    assert all(api.replay(decision)["matches"] for decision in decisions)
    assert api.get("/audit/verify")["valid"]
    assert "A year in work is needed." in api.client.get("/models/default/versions/1/report").text


def test_a_condition_on_a_special_value_is_false_with_a_warning(api):
    loans = book()
    for loan in loans[::5]:
        loan["features"]["years_employed"] = -7
    api.store(loans)
    rules = [rule("short", "years_employed < 1")]
    api.train(policy={"rules": rules}, special_values={"years_employed": {"-7": "Retired"}})
    retired, new = api.decide(*(applicant(CHEAP, years_employed=years) for years in (-7, 0.5)))
    assert (retired["decision"], new["decision"]) == ("approve", "decline")
    assert any("short" in warning for warning in retired["warnings"])


def test_adjust_recomputes_costs_of_any_source_and_stops_at_zero(trained):
    adjust = {"gain": "gain - 0.01 * amount", "loss": "2 * loss"}
    trained.revise(policy={"adjust": adjust})
    four = {"approve_good": -400, "approve_bad": 900, "decline_good": 100, "decline_bad": 50}
    sent = [
        applicant(costs, amount=10_000) for costs in (CHEAP, {"gain": 60, "loss": 1}, four, None)
    ]
    before, after = (trained.decide(*sent, version=number) for number in (1, 2))
    assert [list(decision["costs"].values()) for decision in after[:3]] == [
        [-900, 20, 0, 0],
        [0, 2, 0, 0],
        [-300, 1750, 100, 50],
    ]
    assert after[3]["costs"]["approve_bad"] == pytest.approx(2 * before[3]["costs"]["approve_bad"])
    assert [decision["costs_before_adjust"] for decision in after] == [
        decision["costs"] for decision in before
    ]
    assert (before[1]["decision"], after[1]["decision"]) == ("approve", "decline")
    assert all(trained.replay(decision)["matches"] for decision in after)
    without_amount = trained.post_predict(sent[0], applicant(CHEAP, amount=None), version=2)
    assert places(without_amount) == [(2, "policy.adjust.gain")]


@pytest.mark.parametrize(
    ("policy", "told"),
    [
        ({"rules": [rule("a", "incom < 5")]}, "did you mean 'income'"),
        ({"rules": [rule("a", "purpose > 5")]}, "text as a number"),
        ({"rules": [rule("a", "amount")]}, "is no condition"),
        ({"rules": [rule("a", "amount > 1"), rule("a", "amount > 2")]}, "two rules named"),
        ({"rules": [rule("a", "amount > 1", "approve")]}, "'decline' or 'refer'"),
        ({"rules": [rule("a", "amount.real > 1")]}, "policy.rules"),
        ({"rules": [rule("a", "amount == None")]}, "write missing(x)"),
        ({"rules": [rule("a", "missing(gain)")]}, "'gain' is not a feature"),
        ({"rules": [rule("a", "purpose < 'd'")]}, "compared by order"),
        ({"rules": [rule("a", "probability_bad > 20")]}, "is a fraction, so compare it with 0.2"),
        ({"rules": [rule("a", "owns_home == false")]}, "write False for false"),
        ({"rules": [rule("a", "purpose == boat")]}, "if it is text, quote it"),
        ({"rules": [rule("a", "amount > max(income, 7,500)")]}, "the comma in 7,500"),
        ({"adjust": {"loss": "min(loss, 7.500)"}}, "is read as 7.5; write that, or 7500"),
        ({"rules": [rule("a", "amount > 9") | {"reason": "owns_home"}]}, "write `or`"),
        ({"adjust": {"loss": "min(loss, 7,500)"}}, "the comma in 7,500"),
        ({"adjust": {"gain": "gain - amout"}}, "'amout' is not a feature"),
        ({"adjust": {"loss": "loss * purpose"}}, "works for no application"),
    ],
)
def test_a_policy_that_could_never_work_is_refused(live, monkeypatch, policy, told):
    # A child process for each case would take most of the time. The next test has one.
    monkeypatch.setattr(waiting, "SUBMITTING", WorkLimits("changes", in_child=False))
    assert told in refusal(live.post_train(policy=policy))["detail"]
    assert told in refusal(live.post_revise(policy=policy))["detail"]
    assert len(live.get("/jobs")["items"]) == 1


def test_a_cost_formula_with_a_comma_in_a_number_is_refused(live):
    formula = {"gain": "0.1 * amount", "loss": "min(0.5 * amount, 7,500)"}
    for refused in (live.post_train(cost_formula=formula), live.post_revise(cost_formula=formula)):
        assert places(refused) == [(None, "cost_formula.loss")]
        assert "the comma in 7,500" in refused.json()["detail"]


def test_a_percentage_is_not_compared_with_a_fraction(api):
    loans = book()
    for loan in loans:
        loan["features"]["used"] = f"{100 * loan['features']['debt_ratio']:.0f}%"
    api.store(as_csv(loans))
    refused = refusal(api.post_train(policy={"rules": [rule("a", "used > 90")]}))
    assert "'used' is a fraction, so compare it with 0.9 for 90%" in refused["detail"]
    rules = [rule("over_limit", "used > 1.2"), rule("debts", "debt_ratio > 40")]
    rules.append(rule("top_band", "0.6 < probability_bad <= 1"))
    doubts = [e for e in api.train(policy={"rules": rules})["notices"] if "rule" in e["code"]]
    assert [(notice["code"], notice["subject"]) for notice in doubts] == [
        ("rule_never_true", "debts")
    ]


def test_a_drastic_adjustment_and_a_rule_that_seldom_applies_draw_warnings(trained):
    policy = {"adjust": {"gain": "0.8"}, "rules": [rule("ratio", "amount / late_payments > 9000")]}
    warnings = " ".join(trained.revise(policy=policy)["warnings"])
    assert "takes nearly all of the gain from 100%" in warnings
    assert "'ratio' could not be applied to" in warnings


def test_the_record_says_what_each_rule_caught_and_saved(api):
    loans = book(1000)
    api.store(loans)
    plain = api.train(refit=False)
    ruled = api.revise(policy={"rules": [rule("debt", "debt_ratio > 0.3")]})
    test = [loan for loan in loans if loan["applied_at"] >= plain["metrics"]["since"]]
    sent = [{"features": loan["features"], "costs": loan["costs"]} for loan in test]
    approved = [decision["decision"] == "approve" for decision in api.decide(*sent, version=1)]
    caught = [loan for loan in test if loan["features"]["debt_ratio"] > 0.3]
    changed = [loan for loan, yes in zip(test, approved, strict=True) if yes and loan in caught]
    saved = sum(
        loan["costs"]["loss"] if loan["outcome"] == "bad" else -loan["costs"]["gain"]
        for loan in changed
    )
    [found] = ruled["metrics"]["rules"]
    assert (found["caught"], found["changed"]) == (len(caught), len(changed))
    assert 0 < len(changed) < len(caught)
    assert found["saved"] == pytest.approx(saved)
    assert ruled["metrics"]["profit"] == pytest.approx(plain["metrics"]["profit"] + saved)
    expect(api.post_activate(2))


def test_a_limit_counts_the_declines_of_rules():
    loans = book(5000)
    limits = {"good_declined": 0.12}
    rules = [rule("big", "amount > 22000")]
    alone = np.mean([e["features"]["amount"] > 22000 for e in loans if e["outcome"] == "good"])
    assert 0.05 < alone < 0.11
    reached = trained_with(loans, limits=limits, rules=rules).metrics["good_declined"]
    assert reached == pytest.approx(0.12, abs=0.03)


def test_rules_that_break_a_limit_by_themselves_fail_the_training():
    with pytest.raises(InvalidInput, match=r"The rules alone decline .* good_declined"):
        trained_with(book(), limits={"good_declined": 0.1}, rules=[rule("most", "amount > 5000")])
