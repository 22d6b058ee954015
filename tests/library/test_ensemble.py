"""The default model, on synthetic tables whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from cssvm import CostSensitiveSVC, Limits, TunedCostSVC
from cssvm.tuned import cost_regression
from cssvm.tuned.ensemble.compression import compress
from cssvm.tuned.ensemble.features import screen_features
from cssvm.tuned.ensemble.parts import PARTS
from cssvm.tuned.ensemble.shares import MIN_ROWS_TO_SCREEN, choose_shares
from tests.library.judges import assert_kkt
from tests.library.problems import noisy_problem


def world(log_odds, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    truth = expit(log_odds(X.T))
    return X, rng.random(rows) < truth, truth


def regret(model, log_odds, columns):
    X, y, truth = world(log_odds, 3000, columns, seed=1)
    return log_loss(y, model.predict_proba(X)) - log_loss(y, truth)


def bent(x):
    return 1 + x[0] - np.abs(x[1])


def crossed(x):
    return 3 * np.sign(x[0] * x[1])


def test_an_additive_risk_is_learned_and_each_part_is_on_record():
    model = TunedCostSVC().fit(*world(bent, 1200, 4)[:2])
    assert regret(model, bent, 4) < 0.015
    *alone, mixed = model.search_["tried"]
    assert {name for trial in alone for name in trial["shares"]} >= PARTS.keys() - mixed["shares"]
    assert mixed["shares"] == model.best_params_["shares"]
    assert sum(mixed["shares"].values()) == pytest.approx(1, abs=0.002)


def test_features_that_matter_only_together_are_found():
    X, y, _ = world(crossed, 1200, 8)
    model = TunedCostSVC().fit(X, y)
    assert regret(model, crossed, 8) < 0.25  # an additive model's is 0.5
    assert model.best_params_["shares"].get("additive", 0) < 0.1


def test_near_twins_pass_on_their_outcomes():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(300, 12))
    good = rng.random(300) < 0.7
    X, new = (np.tile(people, (n, 1)) + 0.05 * rng.normal(size=(300 * n, 12)) for n in (3, 1))
    model = TunedCostSVC().fit(X, np.tile(good, 3))
    assert model.score(new, good) > 0.98


@pytest.mark.parametrize("solver", ["smo", "low_rank"])
def test_an_ensemble_has_its_parts_rows_and_no_coefficients_of_its_own(solver):
    X, y, _ = world(crossed, 200, 3)
    model = TunedCostSVC(shares={"narrow": 0.5}, solver=solver, n_landmarks=50).fit(X, y)
    svm = model.svm_
    assert set(svm.support_) == set(svm.parts_["narrow"].support_)
    assert len(svm.support_vectors_) == len(svm.support_)
    assert not hasattr(svm, "dual_coef_")
    assert not hasattr(svm, "intercept_")


def test_hundreds_of_noise_features_are_left_out():
    X, y, _ = world(bent, 1000, 300)
    kept = screen_features(X, np.arange(300), y, np.ones(len(y)))
    assert kept[:2].all()
    assert kept.sum() <= 10
    assert screen_features(X[:, :40], np.arange(40), y, np.ones(len(y))).all()
    assert regret(TunedCostSVC().fit(X, y), bent, 300) < 0.04  # knowing nothing has 0.12


def test_out_of_fold_scores_know_nothing_of_their_own_labels():
    X, y, _ = world(lambda x: 0 * x[0], 400, 200)
    model = TunedCostSVC(shares=dict.fromkeys(PARTS, 0.25)).fit(X, y)
    assert np.corrcoef(model.svm_score(X), y)[0, 1] > 0.4
    assert np.corrcoef(model.oof_scores_, y)[0, 1] < 0.15


def test_every_part_is_an_exact_svm_and_the_score_is_their_weighted_sum():
    X, y, costs = noisy_problem(0, 500)
    shares = {"learned": 0.75, "narrow": 0.25}
    model = TunedCostSVC(shares=shares, weighting="exact").fit(X, y, costs)
    ensemble = model.svm_
    total = 0
    inputs = ensemble.inputs_.of(model.encoder_.encode({f"x{i}": X[:, i] for i in range(4)}))
    for name, power in (("learned", 1), ("narrow", 2)):
        part = ensemble.parts_[name]
        scales = ensemble.scales_[name]
        Z = inputs[:, : len(scales)] * scales
        K = np.exp(-part.gamma_ * np.linalg.norm(Z[:, None] - Z, axis=2) ** power)
        assert_kkt(part, K, y, costs / costs.mean())
        total += shares[name] * (K[:, part.support_] @ part.dual_coef_[0] + part.intercept_)
    np.testing.assert_allclose(model.svm_score(X), total, atol=1e-6)


def test_shares_follow_the_truth_and_a_part_that_saves_little_is_dropped():
    X, y, _ = world(lambda x: 1.5 * x[0] + 0.5 * x[1] - x[2], 20_000, 4)
    ones = np.ones(len(y))
    shares = choose_shares(dict(zip(PARTS, X.T, strict=True)), y, ones, ones)
    assert shares == pytest.approx({"additive": 0.75, "smooth": 0.25}, abs=0.03)


def test_if_no_part_helps_the_cheapest_of_those_that_were_fitted_is_chosen():
    X, y, _ = world(lambda x: -x[0] - x[1], 2000, 2)
    ones = np.ones(len(y))
    scores = {"smooth": X[:, 0], "learned": X[:, 1]}
    assert choose_shares(scores, y, ones, ones) == {"smooth": 1.0}


@pytest.mark.parametrize(("log_odds", "is_needed"), [(bent, False), (crossed, True)])
def test_a_large_table_goes_on_fitting_only_the_slow_parts_that_help(log_odds, is_needed):
    X, y, _ = world(log_odds, MIN_ROWS_TO_SCREEN, 4)
    model = TunedCostSVC().fit(X, y)
    tried = {name for trial in model.search_["tried"] for name in trial["shares"]}
    assert tried >= {"additive", "smooth"}
    assert bool(tried & {"learned", "narrow"}) == is_needed
    assert regret(model, log_odds, 4) < (0.1 if is_needed else 0.005)


@pytest.mark.parametrize(("kernel", "error"), [("rbf+additive", 0.01), ("laplace", 0.2)])
def test_compression_keeps_the_decision_values(kernel, error):
    X, y, costs = noisy_problem(1, 1500)
    svm = CostSensitiveSVC(0.3, kernel, 0.2, 2).fit(X, y, costs)
    new = noisy_problem(2, 300)[0]
    before = svm.decision_function(new)
    compress(svm, 500, seed=0)
    assert len(svm.support_vectors_) == 500
    assert 0 < np.std(svm.decision_function(new) - before) < error * before.std()


def test_the_chosen_parameters_give_the_same_model_on_any_number_of_threads():
    X, y, _ = world(bent, 400, 3)
    model = TunedCostSVC(limits=Limits(0.05), n_jobs=2).fit(X, y)
    assert {trial["tilt"] for trial in model.search_["tried"]} > {1}
    again = clone(model).set_params(**model.best_params_, n_jobs=1).fit(X, y)
    assert len(again.search_["tried"]) == 1
    np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_a_refit_keeps_the_calibration_and_leaves_the_first_model_alone():
    X, y, _ = world(bent, 450, 3)
    first = TunedCostSVC().fit(X[:300], y[:300])
    before = first.predict_proba(X)
    second = first.refit(X, y)
    np.testing.assert_array_equal(first.predict_proba(X), before)
    assert second.scorer_.calibration == first.scorer_.calibration
    whole = clone(first).set_params(**first.best_params_).fit(X, y)
    np.testing.assert_array_equal(second.svm_score(X), whole.svm_score(X))
    with pytest.raises(ValueError, match="same columns"):
        first.refit(X[:, :2], y)
    with pytest.raises(ValueError, match="Limits need"):
        first.set_params(limits=Limits(0.1)).refit(X, y)


@pytest.mark.parametrize(
    "X", [np.zeros((40, 2)), np.eye(4), [["a"], ["b"], [None], ["a"]] * 5, np.full((8, 1), np.nan)]
)
def test_a_table_with_nothing_to_learn_gives_modest_probabilities(X):
    y = np.arange(len(X)) // (len(X) // 2)
    np.testing.assert_allclose(TunedCostSVC().fit(X, y).predict_proba(X), 0.5, atol=0.3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "ensemble", "gamma": 1}, "gamma must be left out"),
        ({"shares": {"smooth": 1}, "norm": 1}, "norm must be left out"),
        ({"shares": {"wide": 1}}, "some of 'additive'"),
        ({"shares": {"smooth": 0}}, "positive numbers"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TunedCostSVC(**settings).fit(*world(bent, 50, 2)[:2])


@pytest.mark.parametrize("settings", [{"C": 1}, {"scaling": "even"}, {"rule": "svm_sign"}])
def test_the_options_of_a_single_svm_still_give_one(settings):
    model = TunedCostSVC(**settings).fit(*world(bent, 60, 2)[:2])
    assert isinstance(model.svm_, CostSensitiveSVC)


@pytest.mark.parametrize("shape", [(200, 5), (30, 60)])
def test_the_cost_models_ridge_is_scikit_learns(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    weights = rng.uniform(0.2, 2, shape[0])
    y = 3 + X[:, 0] + rng.normal(size=len(X))
    theirs = RidgeCV(cost_regression.PENALTIES).fit(X, y, weights)
    slopes, intercept = cost_regression.Ridge(X, weights).fit(y)
    np.testing.assert_allclose([*slopes, intercept], [*theirs.coef_, theirs.intercept_], atol=1e-7)
