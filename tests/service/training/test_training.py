import numpy as np
import pandas as pd
import pytest

from cssvm import TunedCostSVC
from tests.service.support import QUICK, applicant, book, expect, trained_on, training_data_of
from tests.service.training.money import own_cost, savings, unlabelled


@pytest.mark.slow
def test_default_training_saves_money_and_gives_honest_probabilities_on_new_loans(api):
    api.store(book(1500))
    record = api.train(svm={})
    tried = record["parameters"]["tried"]
    chosen = record["parameters"]["chosen"]
    alone = {
        name for candidate in tried if len(candidate["shares"]) == 1 for name in candidate["shares"]
    }
    assert alone >= {"additive", "narrow", *chosen["shares"]}
    assert record["parameters"]["costs"] == "tempered"
    assert "sqrt(max(own cost / (gain + loss), 0.01))" in record["cost_weighting"]
    [cost] = [candidate["mean_cost"] for candidate in tried if chosen.items() <= candidate.items()]
    assert cost < 1.1 * min(candidate["mean_cost"] for candidate in tried)

    new = book(4000, seed=1)
    decisions = api.decide(*unlabelled(new))
    assert savings(decisions, new) > 0.35
    # Losses are about three times gains, so costs counted twice would show here.
    bad_rate = np.mean([loan["outcome"] == "bad" for loan in new])
    assert np.mean([decision["probability_bad"] for decision in decisions]) == pytest.approx(
        bad_rate, abs=0.03
    )


def test_the_record_says_what_was_trained_on_what(api):
    api.store(book() + [loan | {"outcome": None} for loan in book(7, seed=1)])
    record = api.train(exclude=["owns_home"], svm={"kernel": "linear", "norm": 1})
    assert (record["data"]["rows"], record["data"]["without_outcome"]) == (400, 7)
    assert record["convergence"]["rows"] == 400
    assert record["convergence"]["kkt_gap"] <= 1e-3
    assert {"name": "purpose", "type": "category"} in record["features"]
    assert "owns_home" not in [feature["name"] for feature in record["features"]]
    assert [candidate["C"] for candidate in record["parameters"]["tried"]][:2] == [0.01, 0.1]
    assert record["metrics"]["measured_on"] == "fit_before_refit"
    assert {"cssvm", "numpy", "python"} <= record["software"].keys()
    assert api.get("/models/default")["versions"] == [record]
    [model] = api.everything("/models")
    assert (model["active_version"], model["versions"][0]["metrics"]) == (1, record["metrics"])


def test_metrics_come_from_the_latest_rows_and_match_what_predict_does_with_them(api):
    loans = book(600)
    api.store(loans[::-1])
    metrics = api.train(refit=False)["metrics"]
    latest = [loan for loan in loans if loan["applied_at"] >= metrics["since"]]
    assert (metrics["split"], metrics["measured_on"]) == ("latest", "served_fit")
    assert metrics["rows"] == len(latest) == pytest.approx(120, abs=3)
    assert metrics["savings"] == pytest.approx(savings(api.decide(*unlabelled(latest)), latest))


def test_the_measuring_rows_take_no_part_in_fitting_tuning_or_calibration(api):
    loans = book(300)
    api.store(loans)
    before = api.train(refit=False, svm={"kernel": "rbf", "norm": 2})
    latest = [loan for loan in loans if loan["applied_at"] >= before["metrics"]["since"]]
    others = book(len(latest), seed=5)
    api.store(
        [
            loan | {key: other[key] for key in ("features", "outcome", "costs")}
            for loan, other in zip(latest, others, strict=True)
        ]
    )
    after = api.train(refit=False, svm={"kernel": "rbf", "norm": 2})
    assert after["artefact_sha256"] == before["artefact_sha256"]
    assert after["data"]["sha256"] != before["data"]["sha256"]
    assert after["metrics"]["auc"] != before["metrics"]["auc"]


@pytest.mark.slow
def test_cents_give_the_same_decisions_as_euros_at_a_hundred_times_the_cost(api):
    decisions = {}
    for name, unit in (("euros", 1), ("cents", 100)):
        api.store(
            [
                loan | {"costs": {k: v * unit for k, v in loan["costs"].items()}}
                for loan in book(700)
            ],
            name,
        )
        api.train(model=name, dataset=name, svm={"kernel": "rbf", "gamma": 0.03})
        decisions[name] = api.decide(
            *({"features": loan["features"]} for loan in book(100, 1)), model=name
        )
    for euros, cents in zip(*decisions.values(), strict=True):
        assert cents["decision"] == euros["decision"]
        assert cents["expected_costs"]["approve"] == pytest.approx(
            100 * euros["expected_costs"]["approve"]
        )


@pytest.mark.slow
def test_the_three_cost_forms_train_the_same_svm(api):
    def four(loan):
        gain, loss = loan["costs"].values()
        return {
            "approve_good": 30 - gain,
            "approve_bad": loss + 10,
            "decline_good": 30,
            "decline_bad": 10,
        }

    forms = {
        "two": lambda loan: loan["costs"],
        "four": four,
        "own": lambda loan: {"misclassification": own_cost(loan)},
    }
    results = {}
    for name, form in forms.items():
        loans = [loan | {"costs": form(loan)} for loan in book(800)]
        api.train(model=name, applications=loans, svm=QUICK | {"costs": "exact"})
        [results[name]] = api.decide(applicant(), model=name)
    assert results["four"]["score"] == pytest.approx(results["two"]["score"], abs=1e-3)
    assert results["own"]["score"] == pytest.approx(results["two"]["score"], abs=1e-3)
    assert results["four"]["costs"]["decline_good"] == pytest.approx(30)
    assert results["four"]["costs"]["decline_bad"] == pytest.approx(10)
    for result in results.values():
        costs = result["costs"]
        assert costs["decline_good"] - costs["approve_good"] == pytest.approx(2143, rel=0.15)
        assert costs["approve_bad"] - costs["decline_bad"] == pytest.approx(7800, rel=0.15)


def test_costs_move_the_svm_itself():
    def mean_score(loss, costs):
        loans = [loan | {"costs": {"gain": 1, "loss": loss}} for loan in book()]
        scorer = trained_on(loans, **QUICK, costs=costs).version.scorer
        return scorer.assess(scorer.encoder.encode(training_data_of(loans).columns)).score.mean()

    assert mean_score(1, "tempered") - 0.3 > mean_score(30, "tempered")
    assert mean_score(1, "exact") > 0 > -0.3 > mean_score(30, "exact")


def test_a_notebook_gets_the_model_that_the_service_trains(api):
    loans = book(400)
    new = book(50, seed=1)
    svm = {"kernel": "rbf+additive", "gamma": 0.05}

    def table(loans):
        return pd.DataFrame([loan["features"] for loan in loans])

    def fitted(loans, **settings):
        costs = [[loan["costs"]["gain"], loan["costs"]["loss"]] for loan in loans]
        outcomes = [loan["outcome"] for loan in loans]
        return TunedCostSVC(**settings).fit(table(loans), outcomes, costs=costs)

    record = api.train(applications=loans, svm=svm)
    earlier = [loan for loan in loans if loan["applied_at"] < record["metrics"]["since"]]
    chosen = fitted(earlier, **svm).best_params_
    assert chosen == record["parameters"]["chosen"] | {"weighting": record["parameters"]["costs"]}
    notebook = fitted(loans, **chosen)
    served = pd.DataFrame(api.decide(*({"features": loan["features"]} for loan in new)))
    np.testing.assert_allclose(served["score"], notebook.svm_score(table(new)), atol=1e-9)
    np.testing.assert_allclose(served["probability_bad"], notebook.predict_proba(table(new))[:, 0])
    assert list(served["decision"] == "approve") == list(notebook.predict(table(new)) == "good")


def test_a_leaking_feature_is_named_in_the_record(api):
    loans = book()
    for number, loan in enumerate(loans):
        bad = loan["outcome"] == "bad"
        loan["features"] |= {"recovered": 100 + number if bad else None, "status": "xy"[bad]}
    leaks = [text for text in api.train(applications=loans)["warnings"] if "leak" in text]
    assert [text.split()[0] for text in leaks] == ["'recovered'", "'status'"]


@pytest.mark.postgres  # only PostgreSQL refuses a NaN in JSON
def test_undefined_metrics_are_null_and_the_version_is_kept(api):
    loans = book(200)
    metrics = api.train(applications=loans[:140] + [x | {"outcome": "good"} for x in loans[140:]])[
        "metrics"
    ]
    assert metrics["savings"] is metrics["auc"] is metrics["bad_approved"] is None
    assert metrics["brier"] > 0


def test_a_version_that_did_not_converge_says_so_and_does_not_go_live(api):
    api.store(book())
    record = api.train(svm=QUICK | {"max_iter": 20})
    assert record["convergence"]["converged"] is False
    assert any("did not converge" in text for text in record["warnings"])
    assert api.get("/models/default")["active_version"] is None
    assert "no active version" in expect(api.post_predict(applicant()), 409)["detail"]
    assert api.decide(applicant(), version=1)


def test_the_smallest_history_with_a_constant_feature_trains(api):
    rows = [
        {"features": {"x": 1, "empty": None}, "outcome": outcome, "costs": {"gain": 1, "loss": 3}}
        for outcome in ("good", "bad") * 10
    ]
    record = api.train(applications=rows, svm={})
    assert record["metrics"]["split"] == "random"
    assert any("did not predict outcomes" in text for text in record["warnings"])
    [decision] = api.decide({"features": {"x": 2}})
    assert decision["probability_bad"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.slow
@pytest.mark.baselines
def test_the_record_warns_of_duplicated_rows_and_doubtful_features(api):
    loans = [
        {"features": loan["features"] | {"day": loan["applied_at"]}}
        | {k: loan[k] for k in ("outcome", "costs")}
        for loan in book()
    ]
    warnings = " ".join(api.train(applications=loans * 2)["warnings"])
    assert "'day' looks like a date" in warnings
    assert "of the test rows equal a training row" in warnings
    assert api.train(applications=book(800))["warnings"] == []


def test_a_cost_with_three_zeros_too_many_draws_a_warning_that_names_its_row(api):
    loans = book()
    place = next(place for place, loan in enumerate(loans) if loan["outcome"] == "bad")
    loans[place]["costs"]["loss"] *= 1000
    api.store(loans)
    assert f"Row {place + 1} of the data set has a loss" in " ".join(api.train()["warnings"])
