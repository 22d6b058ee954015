import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal, norm, uniform
from sklearn.model_selection import cross_val_score

from cssvm import BayesClassifier, bayes_decision, optimal_score
from tests.library.problems import gaussian_sample, logistic_costs

GAUSSIANS = [multivariate_normal([0, -1]).logpdf, multivariate_normal([0, 1]).logpdf]
ON_A_LINE = [norm(-1).logpdf, norm(1).logpdf]


@pytest.mark.parametrize("scale", [1, 100])
def test_it_matches_the_closed_form_even_where_densities_underflow(scale):
    X = scale * gaussian_sample(0, 500)[0]
    bayes = BayesClassifier(GAUSSIANS, logistic_costs)
    assert (bayes.predict(X) == np.sign(X @ [1, 2])).all()
    assert bayes.decision_function(X) == pytest.approx(np.tanh(X @ [1, 2] / 2))
    assert bayes.predict_proba(X)[:, 1] == pytest.approx(expit(2 * X[:, 1]))
    assert bayes.predict(X[:1]).shape == (1,)


def test_four_costs_and_unequal_priors_give_the_cheapest_answer():
    def costs(X):
        size = 1 + X[:, 0] ** 2
        return np.column_stack([-size, 7 + 0 * size, 0.1 * size, -0.5 + 0 * size])

    X = np.linspace(-3, 3, 200)[:, None]
    bayes = BayesClassifier(ON_A_LINE, costs, priors=(0.2, 0.8), classes=(False, True))
    p = expit(2 * X[:, 0] + np.log(4))
    assert bayes.predict_proba(X) == pytest.approx(np.column_stack([1 - p, p]))
    assert (bayes.predict(X) == bayes_decision(p, costs(X))).all()
    assert bayes.decision_function(X) == pytest.approx(optimal_score(p, costs(X)))


def test_ties_go_to_the_positive_class():
    boundary = np.outer(np.linspace(-3, 3, 61), [2, -1])
    assert (BayesClassifier(GAUSSIANS, logistic_costs).predict(boundary) == 1).all()
    assert BayesClassifier(ON_A_LINE, [0, 0]).predict([[-5]]).tolist() == [1]


def test_a_gap_between_the_classes_is_a_tie_at_the_priors():
    bayes = BayesClassifier([uniform(-2, 1).logpdf, uniform(1, 1).logpdf], [1, 50], (0.7, 0.3))
    assert bayes.decision_function([[-1.5], [0], [1.5]]).tolist() == [-1, 0, 1]
    assert bayes.predict_proba([[-1.5], [0], [1.5]])[:, 1] == pytest.approx([0, 0.3, 1])


def test_it_can_be_cross_validated_beside_learned_classifiers():
    X, y, _ = gaussian_sample(1, 6000)
    accuracy = cross_val_score(BayesClassifier(GAUSSIANS), X, y, cv=2).mean()
    assert accuracy == pytest.approx(norm.cdf(1), abs=0.015)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": (0.5, 0.6)}, "sum to 1"),
        ({"classes": ("good", "bad")}, "ascending"),
        ({"costs": [-1, 1]}, "cheaper than the right one"),
        ({"costs": lambda X: np.ones((5, 2))}, "5 rows but X has 2"),
        ({"log_densities": [norm(), norm()]}, "two functions"),
        ({"log_densities": [norm().logpdf, lambda X: X * np.nan]}, "finite or -inf"),
        ({"log_densities": [norm().logpdf, lambda X: 0.0]}, "1 values for 2 rows"),
    ],
)
def test_a_wrong_description_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BayesClassifier(**{"log_densities": ON_A_LINE} | options).predict([[0], [1]])
