"""The default model through the service."""

import pytest

from service.training import fitting
from service.training.schemas import TrainingOptions
from tests.service.support import book, places, run_pipeline, trained_on, training_data_of
from tests.service.training.money import unlabelled


@pytest.mark.slow
def test_the_default_is_an_ensemble_that_explains_replays_and_can_be_repeated(api):
    api.store(book(400))
    first = api.train(svm={})
    chosen = first["parameters"]["chosen"]
    assert chosen["kernel"] == "ensemble"
    parts = first["convergence"]["parts"]
    assert {part["name"]: part["share"] for part in parts} == chosen["shares"]
    assert parts[-1]["finds"][-10:] in api.client.get("/models/default/versions/1/report").text
    decisions = api.decide(*book(60, seed=1))
    declined = [decision for decision in decisions if decision["decision"] == "decline"]
    assert declined
    assert all(decision["reasons"] for decision in declined)
    assert api.client.post(f"/decisions/{declined[0]['decision_id']}/replay").json()["matches"]

    again = api.train(svm=chosen)
    assert again["metrics"]["auc"] == pytest.approx(first["metrics"]["auc"])
    revised = api.revise(policy={"limits": {"bad_approved": 0.1}})
    assert revised["parameters"]["chosen"] == chosen


def test_the_default_meets_a_limit_and_declines_for_reasons(api):
    loans = book(400)
    version = api.train(applications=loans, svm={}, policy={"limits": {"bad_approved": 0.1}})
    chosen = version["parameters"]["chosen"]
    assert chosen["kernel"] == "ensemble"
    assert [part["name"] for part in version["convergence"]["parts"]] == list(chosen["shares"])
    assert version["convergence"]["converged"]
    assert version["metrics"]["auc"] > 0.7
    assert 0 < version["decision_rule"]["thresholds"]["approve_up_to_probability_bad"] < 1

    decisions = api.decide(*unlabelled([loan for loan in loans if loan["outcome"] == "bad"]))
    declined = [decision for decision in decisions if decision["decision"] == "decline"]
    assert len(declined) >= 0.9 * len(decisions)
    assert "limits" in {decision["rule"] for decision in declined}
    assert all(decision["reasons"] for decision in declined)


@pytest.mark.parametrize(
    "svm",
    [
        {"kernel": "ensemble", "gamma": 0.1},
        {"kernel": "rbf", "shares": {"smooth": 1}},
        {"shares": {"smooth": 1}, "norm": 1},
        {"shares": {"wide": 1}},
        {"shares": {}},
    ],
)
def test_options_that_do_not_suit_it_are_refused(idle_api, svm):
    assert places(idle_api.post_train(svm=svm))


def test_a_large_narrow_part_draws_a_warning():
    def warned(share):
        trained = trained_on(book(100), shares={"additive": 1 - share, "narrow": share})
        return any(warning.code == "near_twins" for warning in trained.warnings)

    assert (warned(0.2), warned(0.8)) == (False, True)


def test_only_a_large_refit_without_limits_keeps_the_first_calibration(monkeypatch):
    data = training_data_of(book(300))
    svm = {"shares": {"additive": 1}}

    def calibration(**options):
        return run_pipeline(data, TrainingOptions(svm=svm, **options)).version.scorer.calibration

    first = calibration(refit=False)
    assert calibration() != first
    monkeypatch.setattr(fitting, "ROWS_TO_KEEP_CALIBRATION", 200)
    assert calibration() == first
    limited = {"policy": {"limits": {"good_declined": 0.9}}}
    assert calibration(**limited) != calibration(refit=False, **limited)
