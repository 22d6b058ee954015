import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from cssvm import TunedCostSVC, example_costs
from cssvm.tuned import search

FIXED = {"kernel": "additive", "norm": 2, "C": 0.03, "scaling": "even"}


def world(seed, rows):
    """A table, labels, both costs and the true probability. Risk is higher for large amounts."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=rows)
    debt = rng.normal(size=rows)
    job = rng.choice(list("abc"), rows)
    truth = expit(2 - 0.5 * size - np.abs(debt) - (job == "a"))
    amount = 1000 * np.exp(1.2 * size)
    costs = np.column_stack([0.1 * amount * np.exp(debt), 0.7 * amount])
    table = pd.DataFrame({"amount": amount, "debt": debt, "job": job})
    return table, rng.random(rows) < truth, costs, truth


@pytest.fixture(scope="module")
def fitted():
    X, y, costs, _ = world(0, 5000)
    return TunedCostSVC(**FIXED).fit(X, y, costs=costs)


@parametrize_with_checks(
    [TunedCostSVC(kernel="linear", norm=2, C=1.0)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a cost is not a count of rows"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_probabilities_are_right_for_large_amounts_as_for_small(fitted):
    X, _, _, truth = world(1, 20_000)
    error = pd.Series(fitted.predict_proba(X)[:, 1] - truth)
    assert error.abs().mean() < 0.03
    assert error.groupby(pd.qcut(X["amount"], 10)).mean().abs().max() < 0.04


def test_the_costs_of_a_decision_move_it_but_not_the_probability(fitted):
    X, _, costs, _ = world(2, 500)
    good = fitted.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(
        fitted.predict(X, costs), good * costs[:, 0] >= (1 - good) * costs[:, 1]
    )
    assert fitted.predict(X, [[1, 0]]).all()
    assert not fitted.predict(X, [[0, 1]]).any()
    assert np.mean(fitted.predict(X) == fitted.predict(X, costs)) > 0.95


def test_gains_of_zero_leave_the_probabilities_right():
    X, y, costs, _ = world(3, 4000)
    costs[X["debt"] < 0, 0] = 0
    new, _, _, truth = world(4, 4000)

    def error(weighting):
        model = TunedCostSVC(**FIXED, weighting=weighting).fit(X, y, costs=costs)
        return np.abs(model.predict_proba(new)[:, 1] - truth).mean()

    assert error("tempered") < 0.05 < error("exact")


def test_exact_weighting_is_svc_with_the_costs_at_mean_one():
    X, y, costs, _ = world(5, 400)
    settings = {"kernel": "rbf", "C": 1.0, "gamma": 0.2}
    own = example_costs(y, costs)
    model = TunedCostSVC(**settings, norm=1, weighting="exact").fit(X, y, own)
    encoded = model.encoder_.encode(X)
    judge = SVC(**settings, tol=1e-6).fit(encoded, y, own / own.mean())
    np.testing.assert_allclose(model.svm_score(X), judge.decision_function(encoded), atol=1e-3)


@pytest.mark.parametrize("weighting", [None, "tempered"])
def test_a_one_norm_is_calibrated_on_scores_like_those_it_serves(weighting):
    rng = np.random.default_rng(15)
    X = rng.normal(size=(6000, 4))
    y = rng.random(6000) < expit(1.5 + 0.7 * X[:, 0])
    model = TunedCostSVC(kernel="linear", norm=1, C=0.1, weighting=weighting)
    model.fit(X[:2100], y[:2100], costs=[[100, 300]])
    assert model.weighting_ == (weighting or "exact")
    assert log_loss(y[2100:], model.predict_proba(X[2100:])) < log_loss(y, [y.mean()] * 6000) - 0.01


def test_the_search_finds_an_interaction_among_noise():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(3000, 12))
    truth = expit(0.7 * X[:, 0] + 0.7 * X[:, 1] + 2 * X[:, 0] * X[:, 1])
    model = TunedCostSVC(norm=2).fit(X[:600], rng.random(600) < truth[:600])
    assert (model.best_params_["kernel"], model.best_params_["scaling"]) == (
        "rbf+additive",
        "importance",
    )
    assert np.abs(model.predict_proba(X[600:])[:, 1] - truth[600:]).mean() < 0.1


def test_a_path_is_left_once_it_gets_worse_and_the_best_can_be_fitted_again():
    X, y, costs, _ = world(7, 500)
    shares = []
    model = TunedCostSVC(kernel="additive", norm=2, scaling="even")
    tried = model.fit(X, y, costs=costs, progress=shares.append).search_["tried"]
    assert [trial["C"] for trial in tried][-2] == model.best_params_["C"] < 0.3
    assert shares == sorted(shares)
    again = clone(model).set_params(**model.best_params_, n_jobs=1).fit(X, y, costs=costs)
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


def test_a_large_table_is_searched_on_a_sample_and_calibrated_on_all_rows(monkeypatch):
    monkeypatch.setattr(search, "MAX_ROWS", 400)
    monkeypatch.setattr(search, "MAX_UNSCREENED_ROWS", 300)
    X, y, costs, _ = world(8, 900)
    model = TunedCostSVC(kernel="linear", norm=2).fit(X, y, costs=costs)
    assert model.search_["search_rows"] == pytest.approx(400, abs=2)
    assert len(model.search_["tried"]) == 1 < len(model.search_["screened"])
    whole = TunedCostSVC(**model.best_params_).fit(X, y, costs=costs)
    np.testing.assert_array_equal(whole.predict_proba(X), model.predict_proba(X))


def test_every_form_of_a_table_gives_the_same_model():
    X, y, costs, _ = world(9, 200)
    X.loc[::7, "debt"] = np.nan
    X["rank"] = pd.Categorical(np.arange(200) % 3)
    X.loc[::9, "job"] = None
    X.loc[::11, "rank"] = None
    expected = TunedCostSVC(**FIXED).fit(X, y, costs=costs).predict_proba(X)
    plain = X.astype({"rank": str}).astype(object).where(X.notna(), None)
    for form in (X.convert_dtypes(), plain.to_dict("list"), plain.to_numpy().tolist()):
        model = TunedCostSVC(**FIXED).fit(form, y, costs=costs)
        np.testing.assert_allclose(model.predict_proba(form), expected, atol=1e-6)
    model = pickle.loads(pickle.dumps(TunedCostSVC(**FIXED).fit(X, y, costs=costs)))
    np.testing.assert_array_equal(model.predict_proba(X[X.columns[::-1]]), expected)


def test_cross_validation_gives_each_fold_its_own_costs():
    X, y, costs, _ = world(10, 300)
    train = np.arange(150)
    test = np.arange(150, 300)
    with sklearn.config_context(enable_metadata_routing=True):
        answers = cross_val_predict(
            TunedCostSVC(**FIXED), X, y, cv=[(train, test), (test, train)], params={"costs": costs}
        )
    model = TunedCostSVC(**FIXED).fit(X.iloc[train], y[train], costs=costs[train])
    np.testing.assert_array_equal(answers[test], model.predict(X.iloc[test]))


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"kernel": "precomputed"}, {}, "kernel must be"),
        ({"rule": "svm_sign", "weighting": "tempered"}, {}, "weighting must be 'exact'"),
        ({"random_state": None}, {}, "random_state must be"),
        ({}, {"costs": np.ones((3, 2))}, "costs has 3 rows"),
        ({}, {"costs": [[np.nan, np.nan]]}, "not finite"),
        ({}, {"costs": np.ones(50)}, "own cost to fit as sample_weight"),
        ({}, {"sample_weight": np.ones((50, 2))}, "pass those as costs="),
        ({}, {"costs": [[0, 1]]}, "class True has 0 examples"),
    ],
)
def test_bad_settings_and_costs_are_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        TunedCostSVC(**settings).fit(*world(11, 50)[:2], **arguments)


def test_a_table_unlike_the_fitted_one_is_refused_by_column(fitted):
    X = world(12, 5)[0]
    with pytest.raises(ValueError, match=r"\['Job', 'job'\]"):
        fitted.predict(X.rename(columns={"job": "Job"}))
    with pytest.raises(ValueError, match="'debt' was fitted as numbers"):
        fitted.predict(X.assign(debt="high"))
    with pytest.raises(ValueError, match="'debt' is infinite at row 0"):
        fitted.predict(X.assign(debt=np.inf))


def test_named_costs_are_read_by_name_and_labels_that_look_swapped_draw_a_warning(fitted):
    X, y, costs, _ = world(16, 200)
    named = pd.DataFrame(costs[:, ::-1], columns=["loss", "gain"])
    np.testing.assert_array_equal(fitted.predict(X, named), fitted.predict(X, costs))
    with pytest.warns(UserWarning, match="swap the labels"):
        TunedCostSVC(**FIXED).fit(X, ~y, costs=named)


def test_dates_and_a_single_row_of_values_are_refused(fitted):
    X, y, _, _ = world(17, 50)
    with pytest.raises(ValueError, match="'day' holds times"):
        TunedCostSVC(**FIXED).fit(X.assign(day=pd.date_range("2020", periods=50)), y)
    with pytest.raises(ValueError, match="values in lists"):
        fitted.predict(X.iloc[0].to_dict())


def test_an_abandoned_fit_leaves_no_half_of_a_model():
    def cancel(share):
        raise InterruptedError

    model = TunedCostSVC(**FIXED).fit(*world(13, 100)[:2])
    with pytest.raises(InterruptedError):
        model.fit(*world(14, 100)[:2], progress=cancel)
    with pytest.raises(NotFittedError):
        model.predict(world(13, 5)[0])


def test_a_boolean_may_be_asked_in_any_spelling_and_an_unknown_level_draws_a_warning():
    X, y, costs, _ = world(3, 600)
    X = {"late": (X["debt"].abs() > 1).to_numpy(), "postcode": np.where(y, "02134", "10001")}
    model = TunedCostSVC(**FIXED).fit(X, y, costs=costs)

    def score(late, postcode="02134"):
        return model.svm_score({"late": [late], "postcode": [postcode]}).item()

    with warnings.catch_warnings(action="error"):
        assert score(True) == score(1) == score(1.0) == score("True") == score("yes")
        assert score(False) == score(0) == score("no") != score(True)
    with pytest.warns(UserWarning, match="'postcode' holds '2134'") as caught:
        score(True, 2134)
    assert caught[0].filename == __file__


def test_one_cost_with_three_zeros_too_many_barely_moves_the_estimates():
    X, y, costs, _ = world(4, 2000)
    slipped = np.flatnonzero(~y)[0]
    scaled = np.ones(len(y))
    scaled[slipped] = 1000
    clean = TunedCostSVC(**FIXED).fit(X, y, costs=costs)
    faulty = TunedCostSVC(**FIXED).fit(
        X.assign(amount=X["amount"] * scaled), y, costs=costs * scaled[:, None]
    )
    ratios = faulty.estimate_costs(X)[:, 1] / clean.estimate_costs(X)[:, 1]
    assert np.median(ratios) == pytest.approx(1, abs=0.01)
