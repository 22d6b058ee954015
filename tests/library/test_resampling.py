import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_validate
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from cssvm import CostResamplingClassifier, cost_scorer
from tests.library.problems import gaussian_sample

LINE = np.arange(100.0)[:, None]
SIDES = np.arange(100) >= 50
BY_CHANCE = "A weight of 2 equals a repeated row only in expectation."


@parametrize_with_checks(
    [CostResamplingClassifier(LinearDiscriminantAnalysis(), draws_per_row=3)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": BY_CHANCE},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_rows_are_drawn_in_proportion_to_their_costs():
    costs = np.arange(100.0)
    model = CostResamplingClassifier(GaussianNB(), draws_per_row=200).fit(LINE, SIDES, costs)
    counts = np.bincount(model.estimators_samples_[0])
    assert counts[0] == 0
    assert chisquare(counts[1:], 20_000 * costs[1:] / costs.sum()).pvalue > 0.01


@pytest.mark.parametrize(("draws_per_row", "draws"), [(1, 100), (0.29, 29), (2.509, 250)])
def test_the_number_of_draws_is_rounded_down(draws_per_row, draws):
    model = CostResamplingClassifier(GaussianNB(), draws_per_row=draws_per_row).fit(LINE, SIDES)
    assert model.estimators_[0].class_count_.sum() == draws


def test_the_draw_depends_on_the_seed_and_not_on_the_unit_of_cost():
    def drawn(seed, unit):
        model = CostResamplingClassifier(GaussianNB(), random_state=seed)
        return model.fit(LINE, SIDES, unit * np.arange(100)).estimators_samples_[0].tolist()

    assert drawn(1, 1.0) == drawn(1, 1e306) != drawn(2, 1.0)


def test_a_learner_without_weights_finds_the_tilted_bayes_boundary():
    X, y, costs = gaussian_sample(0, 20_000)
    model = CostResamplingClassifier(LinearDiscriminantAnalysis()).fit(X, y, costs)
    across, up = model.estimators_[0].coef_[0]
    assert across / up == pytest.approx(0.5, abs=0.03)


class Threshold(ClassifierMixin, BaseEstimator):
    """A classifier with nothing but `predict`."""

    def fit(self, X, y):
        self.cut_ = np.mean(X)
        return self

    def predict(self, X):
        return np.ravel(X) > self.cut_


@pytest.mark.parametrize(
    ("estimator", "voting", "vote"),
    [
        (LogisticRegression(), "soft", lambda fitted: fitted.decision_function(LINE)),
        (GaussianNB(), "soft", lambda fitted: 2 * fitted.predict_proba(LINE)[:, 1] - 1),
        (GaussianNB(), "hard", lambda fitted: 2 * fitted.predict(LINE) - 1),
        (Threshold(), "soft", lambda fitted: 2 * fitted.predict(LINE) - 1),
    ],
)
def test_several_resamples_are_averaged(estimator, voting, vote):
    model = CostResamplingClassifier(estimator, n_resamples=4, voting=voting).fit(LINE, SIDES)
    mean = np.mean([vote(fitted) for fitted in model.estimators_], axis=0)
    assert len({tuple(drawn) for drawn in model.estimators_samples_}) == 4
    assert model.decision_function(LINE) == pytest.approx(mean)
    assert (model.predict(LINE) == (mean >= 0)).all()


def test_a_pipeline_gets_its_data_frame_with_text_and_missing_values():
    frame = pd.DataFrame({"purpose": ["car", "boat"] * 50, "income": np.nan}, index=range(7, 107))
    outcomes = pd.Series(["good", "good", "bad", "bad"] * 25, index=frame.index)
    costs = np.tile([9, 1, 1, 9], 25)
    columns = make_column_transformer((OneHotEncoder(), ["purpose"]))
    model = CostResamplingClassifier(make_pipeline(columns, LogisticRegression()))
    assert model.fit(frame, outcomes, costs).predict(frame[:2]).tolist() == ["good", "bad"]
    assert model.feature_names_in_.tolist() == ["purpose", "income"]


def test_lists_of_text_and_sparse_matrices_are_resampled():
    texts = ["paid early", "paid late"] * 20
    y = [1, 0] * 20
    on_text = CostResamplingClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert on_text.fit(texts, y).predict(texts).tolist() == y
    counts = CountVectorizer().fit_transform(texts).tocoo()
    assert CostResamplingClassifier(MultinomialNB()).fit(counts, y).predict(counts).tolist() == y


def test_cross_validation_routes_the_costs_and_never_scores_a_row_on_its_copy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = rng.random(600) < 0.5
    costs = np.tile([0.0, 2], 300)
    model = CostResamplingClassifier(KNeighborsClassifier(1), draws_per_row=5)
    with config_context(enable_metadata_routing=True):
        params = {"sample_weight": costs}
        folds = cross_validate(
            model, X, y, cv=KFold(3), scoring=cost_scorer, params=params, return_estimator=True
        )
    # The labels are noise: only a leak could do better than half of the mean cost.
    assert -folds["test_score"].mean() == pytest.approx(0.5, abs=0.08)
    assert all((fitted.estimators_samples_[0] % 2 == 1).all() for fitted in folds["estimator"])


@pytest.mark.parametrize(
    ("options", "costs", "message"),
    [
        ({}, np.where(SIDES, -1, 1), "-1.0 at row 50"),
        ({}, np.where(SIDES, np.nan, 1), "nan at row 50"),
        ({}, [1, 2], "one cost per example"),
        ({}, np.where(SIDES, 0, 1), "class True is zero"),
        ({}, np.where(SIDES, 1e-9, 1), "does not hold both classes.*1e-09"),
        ({"draws_per_row": 0.001}, None, "resample of 0 rows"),
        ({"draws_per_row": 0}, None, "draws_per_row must be"),
        ({"n_resamples": 1.5}, None, "n_resamples must be"),
        ({"voting": "mean"}, None, "voting must be"),
        ({"estimator": "svm"}, None, "estimator must be"),
        ({"estimator": SVC(kernel="precomputed")}, None, "precomputed"),
    ],
)
def test_what_cannot_be_resampled_is_refused(options, costs, message):
    with pytest.raises(ValueError, match=message):
        CostResamplingClassifier(**{"estimator": GaussianNB()} | options).fit(LINE, SIDES, costs)
