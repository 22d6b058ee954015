import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cssvm import CostSensitiveSVC, cost_scorer, mean_cost, savings_score, savings_scorer
from tests.library.problems import noisy_problem

X, y, costs = noisy_problem(0, 240)


def costs_by_hand(scaled):
    """Each fold's wrong decisions in money, and its cheaper constant decision."""
    for train, test in KFold(3).split(X):
        rows = StandardScaler().fit(X[train]).transform(X) if scaled else X
        model = CostSensitiveSVC().fit(rows[train], y[train], costs[train])
        spent = costs[test] @ (model.predict(rows[test]) != y[test])
        yield spent, min(costs[test] @ (y[test] == label) for label in (-1, 1))


@pytest.mark.parametrize("scaled", [False, True], ids=["alone", "pipeline"])
def test_every_fold_is_fitted_and_scored_with_its_own_costs(scaled):
    with config_context(enable_metadata_routing=True):
        model = CostSensitiveSVC()
        if scaled:
            model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        savings = cross_val_score(
            clone(model), X, y, cv=KFold(3), scoring=savings_scorer, params={"sample_weight": costs}
        )
    np.testing.assert_allclose(savings, [1 - spent / base for spent, base in costs_by_hand(scaled)])


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_scores_in_money(routing):
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(CostSensitiveSVC(), {"C": [1.0]}, cv=KFold(3), scoring=cost_scorer)
        search.fit(X, y, sample_weight=costs)
    assert search.best_score_ == pytest.approx(-sum(s for s, _ in costs_by_hand(False)) / len(y))


def test_costs_that_do_not_reach_the_scorer_are_an_error_not_a_head_count():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(
            CostSensitiveSVC(),
            X,
            y,
            scoring=cost_scorer,
            params={"sample_weight": costs},
            error_score="raise",
        )


def test_savings_are_undefined_when_a_constant_decision_is_free():
    assert np.isnan(savings_score(["good", "good"], ["good", "bad"], [1, 2]))
    assert np.isnan(savings_score([0, 1], [0, 1], [0, 2]))


def test_labels_of_different_codings_are_refused():
    with pytest.raises(ValueError, match="3 labels"):
        mean_cost([-1, 1], [0, 1], [1, 1])
