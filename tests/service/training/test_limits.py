import csv
import io
import re

import numpy as np
import pytest
from scipy.stats import binomtest

from service.data.upload import import_batch
from service.training.book import Book
from service.training.data import read_training_data
from service.training.evaluation.splits import hold_out
from service.training.schemas import TrainingOptions
from tests.service.support import (
    QUICK,
    applicant,
    as_csv,
    batch_of_loans,
    book,
    codes,
    context_of,
    expect,
    refusal,
    run_pipeline,
    said,
    training_data_of,
)
from tests.service.training.money import unlabelled

LOANS = book(2000)
BATCH = batch_of_loans(LOANS)
DATA = read_training_data(BATCH.frame, BATCH.summary.types, TrainingOptions())[0]
TEST = [loan for loan, held in zip(LOANS, hold_out(Book(DATA), 0).test, strict=True) if held]
ASKED = unlabelled(TEST)
BAD = np.array([loan["outcome"] == "bad" for loan in TEST])
GAIN, LOSS = np.array([[loan["costs"]["gain"], loan["costs"]["loss"]] for loan in TEST]).T


def trained(data=DATA, baselines=False, **policy):
    options = TrainingOptions(svm=QUICK | {"tilt": 1}, refit=False, policy=policy)
    return run_pipeline(data, options, baselines)


@pytest.fixture
def stored_loans(database):
    """Storing the batch is much quicker than sending the loans."""
    import_batch(context_of(database), "loans", lambda _: BATCH)


def served(api, refit=False, **policy):
    """The record, and the served model's decisions on the test rows."""
    version = api.train(policy=policy, refit=refit)
    decisions = api.decide(*ASKED)
    for decision in decisions:
        assert decision["expected_cost"] == decision["expected_costs"][decision["decision"]]
    return version, decisions, np.array([decision["decision"] for decision in decisions])


def is_cheapest(decision):
    return decision["expected_cost"] == min(decision["expected_costs"].values())


@pytest.mark.slow
def test_under_profit_a_limit_is_a_surcharge_and_the_record_says_what_it_did(api, stored_loans):
    asked = {"bad_approved": 0.15, "method": "profit"}
    version, decisions, actions = served(api, limits=asked)
    approved = actions == "approve"
    p = np.array([decision["probability_bad"] for decision in decisions])
    surcharge = version["decision_rule"]["surcharge_on_loss"]
    assert (approved == ((1 - p) * GAIN >= p * (LOSS + surcharge))).all()
    assert {(decision["rule"], is_cheapest(decision)) for decision in decisions} == {
        ("expected_cost", True),
        ("limits", False),
    }
    assert set(decisions[0]["expected_costs"]) == {"approve", "decline"}

    limits = version["metrics"]["limits"]
    free = (1 - p) * GAIN >= p * LOSS
    reached = limits["reached"]["bad_approved"]
    earned = np.where(BAD, -LOSS, GAIN)
    assert (reached["limit"], reached["rate"]) == (0.15, pytest.approx(approved[BAD].mean()))
    exact = binomtest(int(approved[BAD].sum()), int(BAD.sum())).proportion_ci()
    assert reached["interval"] == pytest.approx(list(exact))
    assert reached["interval"][0] < 0.15 < reached["interval"][1]
    assert limits["cost_of_limits"] == pytest.approx(earned @ free - earned @ approved)
    expected = {
        "profit": earned @ approved,
        "approval_rate": approved.mean(),
        "referral_rate": 0,
        "bad_rate_among_approved": BAD[approved].mean(),
        "share_of_losses_approved": LOSS[BAD & approved].sum() / LOSS[BAD].sum(),
    }
    assert {name: limits["with_limits"][name] for name in expected} == pytest.approx(expected)
    cutoff = limits["probability_cutoff"]
    plain = p <= np.sort(p)[round(cutoff["approval_rate"] * len(p)) - 1]
    assert cutoff["profit"] == pytest.approx(earned @ plain)
    assert cutoff["bad_approved"] == pytest.approx(0.15, abs=0.1)
    assert {candidate["tilt"] for candidate in version["parameters"]["tried"]} == {
        0.1,
        0.3,
        1,
        3,
        10,
    }
    assert version["policy"] == {"rule": "expected_cost", "limits": asked}

    refused = free & ~approved
    assert limits["turned_away"] == pytest.approx(
        {
            "rows": refused.sum(),
            "safer": (p[refused] < np.median(p[approved])).sum(),
            "mean_gain": GAIN[refused].mean(),
            "mean_gain_approved": GAIN[approved].mean(),
        }
    )
    assert "safe_turned_away" in codes(version["notices"])

    for costs in ({"gain": 2e6, "loss": 8e6}, {"gain": 20, "loss": 80}, None):
        assert "may not hold" in api.decide(applicant(costs))[0]["warnings"][0]
    assert not any("may not hold" in str(decision["warnings"]) for decision in decisions)


def repriced(on_gain, on_loss):
    return [
        application | {"costs": {"gain": on_gain * gain, "loss": on_loss * loss}}
        for application, gain, loss in zip(ASKED, GAIN, LOSS, strict=True)
    ]


def test_by_default_a_limit_is_a_cut_off_that_no_costs_can_pass(api, stored_loans):
    """The rule stops many bad loans at the usual costs, and none at a hundredth of the loss."""
    rule = {"name": "large", "when": f"loss > {np.median(LOSS):.0f}", "then": "decline"}
    version, decisions, actions = served(api, limits={"bad_approved": 0.15}, rules=[rule])
    p = np.array([decision["probability_bad"] for decision in decisions])
    [(name, cutoff)] = version["decision_rule"]["thresholds"].items()
    assert name == "approve_up_to_probability_bad"
    by_money = ((1 - p) * GAIN >= p * LOSS) & (round(np.median(LOSS)) >= LOSS)
    assert ((actions == "approve") == (by_money & (p <= cutoff))).all()
    assert version["policy"]["limits"] == {"bad_approved": 0.15, "method": "cutoff"}

    cheap = api.decide(*repriced(1, 0.01))
    approved = np.array([decision["decision"] == "approve" for decision in cheap])
    assert (approved == (p <= cutoff)).all()
    assert binomtest(int(approved[BAD].sum()), int(BAD.sum()), 0.15).pvalue > 0.05
    assert not any("other_costs" in codes(decision.get("notices", [])) for decision in cheap)


def test_an_appetite_is_met_and_the_record_counts_what_it_forces(api, stored_loans):
    limits = {"bad_rate": 0.2, "approval_rate": 0.85}
    version, decisions, actions = served(api, limits=limits)
    approved = actions == "approve"
    figures = version["metrics"]["limits"]
    reached = {name: rate["rate"] for name, rate in figures["reached"].items()}
    assert reached == pytest.approx(
        {"bad_rate": BAD[approved].mean(), "approval_rate": approved.mean()}
    )
    assert reached["approval_rate"] == pytest.approx(0.85, abs=0.04)
    assert figures["reached"]["bad_rate"]["interval"][0] < 0.2

    costs = np.array([decision["expected_costs"]["approve"] for decision in decisions])
    forced = approved & (costs > 0)
    assert figures["forced_approvals"] == pytest.approx(
        {"rows": forced.sum(), "expected_loss": costs[forced].sum()}
    )
    assert {decisions[row]["rule"] for row in np.flatnonzero(forced)} == {"limits"}
    assert "forced_approvals" in codes(version["notices"])


@pytest.mark.slow
@pytest.mark.parametrize("refit", [False, True])
def test_an_appetite_that_conflicts_says_what_can_hold_and_that_then_does(api, stored_loans, refit):
    api.train(refit=refit)

    def revised(**policy):
        return expect(api.post_revise(policy=policy))

    too_much = {"bad_rate": 0.08, "approval_rate": 0.9}
    error = revised(limits=too_much)["error"]
    assert expect(api.post_train(120, refit=refit, policy={"limits": too_much}))["error"] == error
    most, needed = (float(share) / 100 for share in re.findall(r"([\d.]+)%", error))
    assert "raise policy.limits.bad_rate to" in error
    assert revised(limits={"bad_rate": 0.08, "approval_rate": most})["status"] == "succeeded"
    assert revised(limits={"bad_rate": needed, "approval_rate": 0.9})["status"] == "succeeded"
    assert revised(limits={"bad_rate": 0.08, "approval_rate": most + 0.03})["status"] == "failed"

    rule = {"name": "large", "when": "amount > 5000", "then": "refer"}
    assert "The rules" in revised(limits={"approval_rate": 0.9}, rules=[rule])["error"]
    assert "lowest that can hold" in revised(limits={"bad_rate": 0.001})["error"]


def test_limits_that_conflict_refer_at_the_price_of_a_coin(api, stored_loans):
    limits = {"bad_approved": 0.15, "good_declined": 0.15, "confidence": 0.9}
    version, decisions, actions = served(api, refit=None, limits=limits)
    referred = [decision for decision in decisions if decision["decision"] == "refer"]
    assert {decision["rule"] for decision in referred} == {"limits"}
    for costs in (decision["expected_costs"] for decision in decisions):
        assert costs["refer"] == pytest.approx((costs["approve"] + costs["decline"]) / 2)
    thresholds = version["decision_rule"]["thresholds"]
    p = [decision["probability_bad"] for decision in referred]
    assert thresholds["approve_up_to_probability_bad"] < min(p)
    assert max(p) <= thresholds["decline_above_probability_bad"]

    metrics = version["metrics"]
    own = np.where(BAD, LOSS, GAIN)
    wrong = np.where(actions == "refer", 0.5, (actions == "approve") == BAD)
    assert metrics["cost"] == pytest.approx(own @ wrong)
    assert metrics["referral_rate"] == len(referred) / len(TEST)
    assert metrics["good_declined"] == pytest.approx(np.mean(actions[~BAD] == "decline"))
    assert (metrics["measured_on"], version["options"]["refit"]) == ("served_fit", False)
    parts = metrics["rows"], metrics["limits"]["guarantee_rows"], version["convergence"]["rows"]
    assert sum(parts) == len(LOANS)
    assert min(parts) > 0
    assert len(api.everything("/decisions", decision="refer")) == len(referred)
    assert api.decide(applicant({"gain": 2e6, "loss": 8e6}))[0]["warnings"] == []


def test_a_reviewer_gets_the_cases_for_which_that_is_cheapest(api, stored_loans):
    version, decisions, actions = served(api, referral={"fee": 150, "accuracy": 0.9})
    assert set(actions) == {"approve", "decline", "refer"}
    assert all(
        decision["rule"] == "expected_cost" and is_cheapest(decision) for decision in decisions
    )
    p = np.array([decision["probability_bad"] for decision in decisions])
    review = [decision["expected_costs"]["refer"] for decision in decisions]
    assert review == pytest.approx(150 - 0.9 * (1 - p) * GAIN + 0.1 * p * LOSS)
    paid = np.where(
        actions == "refer",
        150 + np.where(BAD, 0.1 * LOSS, -0.9 * GAIN),
        (actions == "approve") * np.where(BAD, LOSS, -GAIN),
    )
    metrics = version["metrics"]
    promised = metrics["reliability"]["all"]
    assert [metrics["profit"], promised["realised_cost"]] == pytest.approx(
        [-paid.sum(), paid.sum()]
    )
    assert promised["expected_cost"] == pytest.approx(sum(e["expected_cost"] for e in decisions))
    assert "limits" not in metrics


def test_under_svm_sign_limits_threshold_the_score(api, stored_loans):
    version, decisions, _ = served(api, rule="svm_sign", limits={"bad_approved": 0.03})
    threshold = version["decision_rule"]["thresholds"]["approve_from_score"]
    for decision in decisions:
        assert (decision["decision"] == "approve") == (decision["score"] >= threshold)
        assert decision["rule"] == ("limits" if 0 <= decision["score"] < threshold else "svm_sign")
    assert len(version["decision_rule"]["assumes"]) == 1
    revised = api.revise(policy={"limits": {"bad_approved": 0.03}})
    assert "policy.rule" in str(revised["policy_warnings"])


def test_limits_that_can_both_hold_refer_nobody():
    result = trained(limits={"bad_approved": 0.3, "good_declined": 0.5})
    assert result.version.rule.limited
    assert not result.version.rule.refers


def test_a_limit_on_the_error_among_decided_refers_the_doubtful():
    metrics = trained(limits={"error_among_decided": 0.08}).metrics
    reached = metrics["limits"]["reached"]["error_among_decided"]
    assert reached["interval"][0] < 0.08 < reached["interval"][1]
    assert reached["among"] == round((1 - metrics["referral_rate"]) * len(TEST)) < len(TEST)


@pytest.mark.slow
def test_baselines_meet_the_version_without_its_limits():
    limited = trained(baselines=True, limits={"bad_approved": 0.005})
    plain = trained(baselines=True)
    for name, baseline in limited.metrics["baselines"].items():
        assert baseline["lead"] == plain.metrics["baselines"][name]["lead"]
        assert "without its policy" in baseline["verdict"]
    assert limited.metrics["savings"] < plain.metrics["savings"]
    assert "limit_too_tight" in codes(limited.policy_warnings)


def test_a_limit_that_drift_breaks_draws_a_warning():
    tested = {loan["application_id"] for loan in TEST[::2]}
    loans = [
        loan | {"outcome": "bad"} if loan["application_id"] in tested else loan for loan in LOANS
    ]
    warnings = trained(training_data_of(loans), limits={"bad_approved": 0.1}).policy_warnings
    assert "bad_approved did not hold" in said(warnings)


def test_duplicates_and_a_useless_reviewer_draw_warnings():
    twice = [loan | {"application_id": None, "applied_at": None} for loan in LOANS[:300] * 2]
    limits = {"bad_approved": 0.3, "confidence": 0.9}
    made = trained(training_data_of(twice), limits=limits, referral={"fee": 1e6})
    warnings = said(made.warnings + made.policy_warnings)
    assert "the guarantee is void" in warnings
    assert "referring was the cheapest action for none" in warnings


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"policy": {"limits": {"bad_approved": 0}}}, "bad_approved: must be above 0 and below 1"),
        ({"policy": {"limits": {"good_declined": 1}}}, "good_declined: must be above 0"),
        ({"policy": {"limits": {"bad_approved": 0.1, "confidence": 95}}}, "confidence: must be"),
        ({"policy": {"limits": {"bad_approved": 0.1, "confidence": 0.05}}}, "0.5 or more"),
        ({"policy": {"limits": {"confidence": 0.9}}}, "give a limit"),
        ({"policy": {"limits": {"method": "profit"}}}, "give a limit"),
        ({"policy": {"limits": {"bad_rate": 8}}}, "bad_rate: must be above 0 and below 1"),
        ({"policy": {"limits": {"bad_rate": 0.1, "confidence": 0.9}}}, "cannot be guaranteed"),
        ({"policy": {"limits": {"approval_rate": 0.6, "confidence": 0.9}}}, "cannot be guaranteed"),
        ({"policy": {"limits": {"approval_rate": 0.6, "error_among_decided": 0.1}}}, "alone"),
        ({"policy": {"limits": {"bad_approved": 0.1, "error_among_decided": 0.1}}}, "alone"),
        ({"policy": {"referral": {"fee": -1, "accuracy": 0.9}}}, "referral.fee"),
        ({"policy": {"referral": {"fee": 1, "accuracy": 90}}}, "referral.accuracy"),
        (
            {"refit": True, "policy": {"limits": {"bad_approved": 0.2, "confidence": 0.9}}},
            "leave out refit or confidence",
        ),
    ],
)
def test_a_senseless_policy_is_refused_at_once(idle_api, body, message):
    assert message in refusal(idle_api.post_train(**body))["detail"]


def test_a_guarantee_says_how_many_applications_it_needs_and_that_many_are_enough(idle_api):
    policy = {"limits": {"bad_approved": 0.05, "confidence": 0.95}}
    undated = [loan | {"applied_at": None} for loan in LOANS]
    good, bad = ([loan for loan in undated if loan["outcome"] == kind] for kind in ("good", "bad"))
    idle_api.store(good[:200] + bad[:100])
    detail = refusal(idle_api.post_train(policy=policy))["detail"]
    assert "needs 59 bad applications" in detail
    assert "about 148 in all, and there are 100" in detail
    assert idle_api.everything("/jobs") == []
    extreme = {"bad_approved": 1e-300, "good_declined": 0.1, "confidence": 1 - 2**-53}
    assert "set aside" in refusal(idle_api.post_train(policy={"limits": extreme}))["detail"]
    idle_api.store(bad[100:148])
    expect(idle_api.post_train(policy=policy), 202)


def test_limits_that_only_referring_everyone_would_meet_fail_the_job(api):
    api.store(book())
    job = expect(api.post_train(wait=120, policy={"limits": {"error_among_decided": 0.001}}))
    assert job["status"] == "failed"
    assert job["error"].startswith("With this data, policy.limits could be met only by referring")
    assert api.everything("/models") == []


@pytest.mark.slow
def test_the_command_line_sets_limits_and_writes_referrals(commands, tmp_path):
    (tmp_path / "loans.csv").write_text(as_csv(LOANS[:600]))
    commands.run("import", "loans.csv", "--dataset", "loans")
    flags = "--kernel linear --bad-approved 0.2 --referral-fee 150 --referral-accuracy 0.9"
    shown = commands.run("train", "--dataset", "loans", *flags.split()).stdout
    assert "The limit on bad_approved is 0.2, not guaranteed." in shown
    assert "plain cut-off" in shown
    rows = list(csv.DictReader(io.StringIO(commands.run("predict", "loans.csv").stdout)))
    assert {row["decision"] for row in rows} >= {"approve", "refer"}
    assert all(row["expected_cost"] == row[f"expected_cost_{row['decision']}"] for row in rows)
