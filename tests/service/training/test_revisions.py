"""A new version with the same fitted model."""

import pytest

from tests.service.support import (
    applicant,
    book,
    change,
    expect,
    new_applications,
    places,
    refusal,
    rule,
)

GUARANTEE = {"limits": {"bad_approved": 0.4, "confidence": 0.9}}
POLICY = {"rules": [rule("debt", "debt_ratio > 0.5")], "adjust": {"gain": "0.8 * gain"}}


def later_loans(rows, seed):
    return [loan | {"application_id": f"{seed}-{n}"} for n, loan in enumerate(book(rows, seed))]


@pytest.mark.slow
def test_a_revision_keeps_the_probabilities_and_inherits_what_is_left_out(trained):
    second = trained.revise(policy=POLICY, labels={"debt_ratio": "Debt"})
    third = trained.revise(2, reason_codes={"debt_ratio": {"code": "D1"}}, activate=True)
    fourth = trained.revise(3, policy={"referral": {"fee": 20, "accuracy": 0.9}}, labels=None)
    assert [(e["derived_from"], e["fitted_in"]) for e in (second, third, fourth)] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]
    assert (third["policy"], third["metrics"]) == (second["policy"], second["metrics"])
    assert third["options"]["labels"] == {"debt_ratio": "Debt"}
    assert fourth["options"]["reason_codes"] == third["options"]["reason_codes"]
    assert "Version 3 has the rule 'debt', labels, policy.adjust, which" in fourth["warnings"][-1]
    fuller = {"debt_ratio": {"code": "D1", "text": "Too much debt."}}
    assert fourth["warnings"][-1] in trained.revise(4, reason_codes=fuller)["warnings"], "3 is live"
    assert "the rule" not in str(trained.revise(4, policy=POLICY)["warnings"])
    assert trained.get("/models/default")["active_version"] == 3
    sent = new_applications(30)
    risks = [
        [e["probability_bad"] for e in trained.decide(*sent, version=n, dry_run=True)]
        for n in (1, 2, 4)
    ]
    assert risks[0] == risks[1] == risks[2]
    assert "revision.succeeded" in [event["action"] for event in trained.everything("/audit")]
    assert trained.get("/audit/verify")["valid"]


@pytest.mark.parametrize(
    "options",
    [
        {"refit": True},
        pytest.param({"refit": False}, marks=pytest.mark.slow),
        pytest.param({"svm": {"kernel": "scorecard"}}, marks=pytest.mark.slow),
    ],
)
def test_a_revision_equals_a_training_with_that_policy_and_those_parameters(api, options):
    api.store(book(500))
    first = api.train(**options)
    policy = POLICY | {"limits": {"bad_approved": 0.05}}
    revised = api.revise(policy=policy)
    chosen = first["parameters"]["chosen"]
    svm = {
        name: chosen[name]
        for name in ("kernel", "C", "gamma", "scaling", "pairs")
        if name in chosen
    }
    again = api.train(**options | {"svm": svm | {"tilt": 1, "norm": 2}}, policy=policy)
    assert revised["metrics"]["limits"]["overridden"] > 0
    for name in ("approval_rate", "savings", "bad_approved", "auc"):
        assert revised["metrics"][name] == pytest.approx(again["metrics"][name])
    assert revised["decision_rule"]["thresholds"] == pytest.approx(
        again["decision_rule"]["thresholds"]
    )


def test_a_new_cost_formula_decides_applications_without_costs(trained):
    trained.revise(cost_formula={"gain": "0.1 * amount", "loss": "amount"})
    [decision] = trained.decide(applicant(amount=1000), version=2)
    assert (decision["cost_source"], decision["costs"]["approve_good"]) == ("formula", -100)


@pytest.mark.postgres
@pytest.mark.slow
def test_a_guarantee_needs_loans_that_nothing_has_used(trained):
    api = trained
    assert places(api.post_revise(policy=GUARANTEE)) == [(None, "dataset")]
    renamed = [loan | {"application_id": f"again-{n}"} for n, loan in enumerate(book())]
    api.store(renamed, "again")
    for used, told in {"loans": "has 0", "again": "in all but their id"}.items():
        assert told in refusal(api.post_revise(policy=GUARANTEE, dataset=used))["detail"]
    api.store(book()[:50] + later_loans(600, 7), "later")
    guaranteed = api.revise(policy=GUARANTEE, dataset="later")
    assert guaranteed["guarantee_data"] == {"dataset": "later", "snapshot": 1, "rows": 600}
    assert "are guaranteed" in guaranteed["decision_rule"]["promise"]
    refusal(api.client.delete("/datasets/later"), 409)

    reworded = api.revise(2, labels={"amount": "Amount"})
    assert reworded["decision_rule"] == guaranteed["decision_rule"]
    assert (
        "has 0" in refusal(api.post_revise(1, policy=GUARANTEE | POLICY, dataset="later"))["detail"]
    )
    api.store(later_loans(300, 8), "later")
    assert (
        api.revise(1, policy=GUARANTEE | POLICY, dataset="later")["guarantee_data"]["rows"] == 300
    )


@pytest.mark.slow
def test_a_guarantee_keeps_new_loans_that_look_like_old_ones_by_chance(api):
    def coarse(loans):
        kept = ("late_payments", "term_months", "owns_home")
        return [e | {"features": {name: e["features"][name] for name in kept}} for e in loans]

    api.store(coarse(book()))
    api.train()
    api.store(coarse(later_loans(600, 7)), "later")
    assert api.revise(policy=GUARANTEE, dataset="later")["guarantee_data"]["rows"] == 600
    assert api.backtest(1, 2, dataset="later")["result"]["versions"][0]["in_training"] == 0


@pytest.mark.postgres
def test_two_guarantees_are_not_tested_at_once(live):
    live.store(later_loans(600, 7), "later")
    path = "/models/default/versions/1/revise"
    body = {"policy": GUARANTEE, "dataset": "later"}
    assert [live.client.post(path, json=body).status_code for _ in range(2)] == [202, 409]


def test_dropping_one_of_two_limits_draws_a_warning(trained):
    trained.revise(policy={"limits": {"bad_approved": 0.5, "good_declined": 0.5}})
    warnings = trained.revise(2, policy={"limits": {"good_declined": 0.5}})["warnings"]
    assert "Version 2 has a limit on bad_approved, which" in warnings[-1]


def test_a_revision_that_cannot_be_made_is_refused(live):
    assert "to change" in refusal(live.post_revise())["detail"]
    assert places(live.post_revise(policy={}, dataset="loans")) == [(None, "dataset")]
    assert places(live.post_revise(labels={"nothing": "x"})) == [(None, "labels")]
    assert places(live.post_revise(exclude=["amount"])) == [(None, "exclude")]
    assert "train a new version" in refusal(live.post_revise(policy={"rule": "svm_sign"}))["detail"]
    refusal(live.post_revise(2, policy=POLICY), 404)


def test_a_revision_that_would_copy_its_version_is_refused(trained):
    rules = [rule("big", "amount > 30000"), rule("debt", "debt_ratio > 0.5")]
    trained.revise(policy={"rules": rules})
    defaults = [stated | {"if_unknown": "refer"} for stated in rules]
    for same in (
        {"policy": {"rules": rules}, "activate": True},
        {"policy": {"rules": defaults, "out_of_range": "refer"}},
        {"labels": {}, "cost_formula": None},
    ):
        assert refusal(trained.post_revise(2, **same))["code"] == "nothing_to_revise"
    assert trained.revise(2, policy={"rules": rules[::-1]})["version"] == 3


def test_a_repeated_request_queues_one_job(live):
    def post(**body):
        path = "/models/default/versions/1/revise"
        return live.client.post(path, json=body, headers={"Idempotency-Key": "a"})

    assert expect(post(policy=POLICY), 202) == expect(post(policy=POLICY), 202)
    assert "another request" in refusal(post(policy=POLICY, labels=None))["detail"]


@pytest.mark.postgres
def test_edited_test_scores_are_not_used(trained, database):
    change(database, "DELETE FROM job_files")
    assert "do not match their hash" in expect(trained.post_revise(policy=POLICY))["error"]
