import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.utils.estimator_checks import parametrize_with_checks

from cssvm import CostSensitiveSVC, NeymanPearsonSVC
from cssvm.papers import neyman_pearson, neyman_pearson_tuning
from cssvm.solver.problem import dual_problem

QUICK = {"C": 1.0, "tuning": "joint", "n_jobs": 1}


def gaussians(seed, negatives=150, positives=150, apart=1.5, columns=1):
    """Unit Gaussians whose means differ in the first column."""
    y = np.repeat([0, 1], [negatives, positives])
    X = np.random.default_rng(seed).normal(size=(len(y), columns))
    X[:, 0] += apart * y
    return X, y


def true_rates(model, apart=1.5):
    """The false positive and false negative rates of a model of one column."""
    z = norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None]
    return model.predict(z).mean(), 1 - model.predict(z + apart).mean()


@parametrize_with_checks([NeymanPearsonSVC(gamma=0.5, **QUICK)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("how", neyman_pearson_tuning.TUNINGS)
def test_every_tuning_comes_close_to_the_likelihood_ratio_test(how):
    # The 1-norm's ideal score is a step at its own boundary, so moving only the threshold cannot
    # be expected to follow the likelihood ratio. The 2-norm's rises with it.
    model = NeymanPearsonSVC(
        0.1, how, random_state=0, norm=2 if how == "intercept" else 1, n_jobs=1
    )
    model.fit(*gaussians(0))
    false_positives, false_negatives = true_rates(model)
    assert false_positives == pytest.approx(0.1, abs=0.05)
    assert false_negatives < norm.cdf(norm.isf(false_positives) - 1.5) + 0.03
    assert any(parameters["cost_ratio"] != 1 for parameters in model.params_) == (
        how == "asymmetric"
    )


@pytest.mark.parametrize("limit", [0.05, 0.3])
@pytest.mark.slow
def test_the_rate_on_new_rows_averages_the_limit_even_when_the_svm_overfits(limit):
    model = NeymanPearsonSVC(limit, "joint", random_state=0, C=10, gamma=1, n_jobs=1)
    rates = []
    for seed in range(40):
        fresh = gaussians(100 + seed, 500, 0, columns=4)[0]
        rates.append(model.fit(*gaussians(seed, 99, 99, columns=4)).predict(fresh).mean())
    assert np.mean(rates) == pytest.approx(limit, abs=3 * np.std(rates) / np.sqrt(len(rates)))
    assert np.std(rates) < 0.07


def test_a_guarantee_is_the_order_statistic_of_the_rows_set_aside():
    X, y = gaussians(0, 600, 200)
    model = NeymanPearsonSVC(0.1, confidence=0.95, random_state=0, gamma=0.5, **QUICK).fit(X, y)
    negatives = X[model.set_aside_][y[model.set_aside_] == 0]
    errors = model.predict(negatives).sum()
    rows = len(negatives)
    assert binom.cdf(errors, rows, 0.1) <= 0.05 < binom.cdf(errors + 1, rows, 0.1)


def test_the_rows_set_aside_change_nothing_but_the_threshold():
    X, y = gaussians(0, 100, 60, columns=2)
    model = NeymanPearsonSVC(confidence=0.9, random_state=0, **QUICK)
    before = model.fit(X, y).decision_function(X)
    threshold = model.threshold_
    moved = X.copy()
    moved[model.set_aside_] *= 3
    after = model.fit(moved, y).decision_function(X)
    assert model.threshold_ != threshold
    assert after + model.threshold_ == pytest.approx(before + threshold, abs=1e-12)


@pytest.mark.parametrize(("limit", "needed"), [(0.05, 59), (0.01, 299)])
def test_too_few_rows_for_a_guarantee_are_told_how_many_it_takes(limit, needed):
    model = NeymanPearsonSVC(limit, confidence=0.95, gamma=0.5, **QUICK)
    with pytest.raises(ValueError, match=rf"{needed} .* {2 * needed} in all"):
        model.fit(*gaussians(0, 2 * needed - 1))
    model.fit(*gaussians(0, 2 * needed))


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_separable_classes_cost_no_false_positives(confidence):
    model = NeymanPearsonSVC(0.2, confidence=confidence, random_state=0, n_jobs=1)
    assert max(true_rates(model.fit(*gaussians(0, 60, 60, apart=12)), apart=12)) < 0.002


def test_one_stray_negative_does_not_spend_the_limit():
    X, y = gaussians(0, 100, 100, apart=12)
    X[0] = 12
    model = NeymanPearsonSVC(0.2, random_state=0, gamma=0.02, **QUICK).fit(X, y)
    assert max(true_rates(model, apart=12)) < 0.02


def test_identical_rows_fall_on_the_safe_side():
    X = np.ones((40, 2))
    y = np.arange(40) % 2
    assert not NeymanPearsonSVC(random_state=0, n_jobs=1).fit(X, y).predict(X).any()


def test_the_limit_is_on_the_first_class_in_sorted_order():
    X, y = gaussians(0, apart=1)
    labels = np.array(["good", "bad"])[y]
    model = NeymanPearsonSVC(0.05, random_state=0, kernel="linear", **QUICK).fit(X, labels)
    assert np.mean(model.predict(X[labels == "bad"]) == "good") == pytest.approx(0.05, abs=0.02)
    assert set(model.best_params_) == {"C", "cost_ratio"}


def test_the_columns_units_do_not_matter():
    X, y = gaussians(0, columns=3)
    fresh, truth = gaussians(1, 2000, 2000, columns=3)
    units = np.array([1e-4, 1, 1e6])
    origin = np.array([5, 1e6, 0])
    model = NeymanPearsonSVC(random_state=0, **QUICK).fit(X * units + origin, y)
    assert model.score(fresh * units + origin, truth) > 0.7


def test_the_model_depends_on_the_seed_and_not_on_the_threads():
    X, y = gaussians(0, 40, 40, columns=2)

    def scores(seed, n_jobs):
        model = NeymanPearsonSVC(random_state=seed, C=1, n_jobs=n_jobs)
        return model.fit(X, y).decision_function(X).tolist()

    assert scores(0, 1) == scores(0, 2) != scores(1, 1)


def test_a_large_set_with_a_rare_class_is_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(neyman_pearson_tuning, "SEARCH_ROWS", 200)
    monkeypatch.setattr(neyman_pearson, "ROWS_IN_ALL_SVMS", 2000)
    model = NeymanPearsonSVC(random_state=0, n_jobs=1).fit(*gaussians(0, 200, 2000))
    false_positives, false_negatives = true_rates(model)
    assert len(model.estimators_) == 1
    assert false_positives == pytest.approx(0.1, abs=0.05)
    assert false_negatives < norm.cdf(norm.isf(false_positives) - 1.5) + 0.03


@pytest.mark.parametrize("power", [1, 2])
def test_the_search_scores_each_fold_as_a_fit_without_it_would(power):
    X, y = gaussians(0, 40, 40)
    K = np.exp(-((X - X.T) ** 2))
    costs = 3.0 - 2 * y
    held = neyman_pearson_tuning.held_out(y == 1, np.random.default_rng(0))
    scores = neyman_pearson_tuning._fold_scores(
        K, dual_problem(2.0 * y - 1, costs, 2.0, power), held
    )
    for found, mask in zip(scores, held, strict=True):
        svm = CostSensitiveSVC(2.0, gamma=1, norm=power).fit(X[~mask], y[~mask], costs[~mask])
        assert found == pytest.approx(svm.decision_function(X), abs=0.06)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_false_positive_rate", value) for value in (0, 1, 10, np.nan, None, "0.1")),
        *(("confidence", value) for value in (0, 1, 95)),
        ("tuning", "best"),
        ("kernel", "precomputed"),
        ("gamma", 0),
        ("C", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        NeymanPearsonSVC(**{name: value}).fit(*gaussians(0))


def test_a_class_of_one_row_is_refused():
    with pytest.raises(ValueError, match="class 1 has 1"):
        NeymanPearsonSVC().fit(*gaussians(0, 20, 1))


def test_a_wild_value_does_not_hide_its_column():
    X, y = gaussians(0, columns=3)
    X[0, 0] = 1e4
    model = NeymanPearsonSVC(random_state=0, **QUICK).fit(X, y)
    assert model.score(*gaussians(1, 2000, 2000, columns=3)) > 0.7


def test_an_svm_that_gives_up_on_the_rare_class_is_not_chosen():
    X, y = gaussians(0, 20, 380, apart=1, columns=2)
    model = NeymanPearsonSVC(tuning="intercept", random_state=0, n_jobs=1).fit(X, y)
    assert model.estimators_[0].decision_function(X / model.scale_).std() > 0.005
