import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from cssvm import CostSensitiveSVC, LowRankSVC
from tests.library.problems import noisy_problem

LINE = np.array([[-3.0], [-2], [-1], [1], [2], [3]])
SIDES = [0, 0, 0, 1, 1, 1]


@parametrize_with_checks(
    [
        CostSensitiveSVC(),
        CostSensitiveSVC(norm=2),
        CostSensitiveSVC(kernel="linear"),
        CostSensitiveSVC(kernel="precomputed"),
        LowRankSVC(),
        LowRankSVC(kernel="linear", norm=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_support_indexes_the_rows_as_given_when_a_cost_is_zero():
    model = CostSensitiveSVC(kernel="linear", C=10).fit(LINE, SIDES, [0, 1, 1, 1, 1, 1])
    assert model.support_.tolist() == [2, 3]
    np.testing.assert_allclose(model.coef_, [[1.0]])


def test_a_row_without_cost_changes_nothing_not_even_gamma():
    without = CostSensitiveSVC().fit(LINE, SIDES, [0, 1, 1, 1, 1, 1])
    extra = CostSensitiveSVC().fit([*LINE, [1000]], [*SIDES, 0], [0, 1, 1, 1, 1, 1, 0])
    np.testing.assert_array_equal(extra.decision_function(LINE), without.decision_function(LINE))


@pytest.mark.parametrize("norm", [1, 2])
def test_costs_are_not_rescaled(norm):
    X, y, costs = noisy_problem(0, 100)
    dear = CostSensitiveSVC(C=1, norm=norm).fit(X, y, 8 * costs)
    strict = CostSensitiveSVC(C=8, norm=norm).fit(X, y, costs)
    np.testing.assert_allclose(dear.dual_coef_, strict.dual_coef_)


@pytest.mark.parametrize("cost", [-1, np.nan, np.inf])
def test_a_bad_cost_is_refused_by_row(cost):
    with pytest.raises(ValueError, match="at row 4"):
        CostSensitiveSVC().fit(LINE, SIDES, [1, 1, 1, 1, cost, 1])


def test_a_class_without_cost_is_refused_by_name():
    with pytest.raises(ValueError, match="class 'bad'"):
        CostSensitiveSVC().fit(LINE, ["bad"] * 3 + ["good"] * 3, [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("name", "value"),
    [("C", 0), ("C", np.nan), ("kernel", "tanh"), ("gamma", -1), ("gamma", "wide"), ("norm", 3),
     ("tol", 0), ("degree", 1.5), ("coef0", np.inf), ("max_iter", 0), ("n_jobs", 0)],
)  # fmt: skip
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        CostSensitiveSVC(**{name: value}).fit(LINE, SIDES)


def test_features_that_overflow_the_kernel_are_refused():
    with pytest.raises(ValueError, match="overflows"):
        CostSensitiveSVC(kernel="poly", gamma=1).fit(LINE * 1e80, SIDES)


def test_a_precomputed_kernel_must_be_symmetric():
    with pytest.raises(ValueError, match="symmetric"):
        CostSensitiveSVC(kernel="precomputed").fit(np.tri(6), SIDES)


@pytest.mark.parametrize("estimator", [CostSensitiveSVC, LowRankSVC])
def test_the_callback_sees_progress_that_never_falls(estimator):
    seen = []
    estimator().fit(*noisy_problem(1, 2000), callback=seen.append)
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert fractions[0] == 0
    assert 0.5 < fractions[-1] <= 1


def test_the_callback_can_stop_a_fit():
    X, y, costs = noisy_problem(2, 2000)
    with pytest.warns(ConvergenceWarning):
        model = CostSensitiveSVC().fit(X, y, costs, callback=lambda progress: progress.n_iter > 0)
    assert 0 < model.n_iter_ < CostSensitiveSVC().fit(X, y, costs).n_iter_ / 2


def test_an_exception_in_the_callback_abandons_the_fit():
    def cancel(progress):
        raise InterruptedError

    model = CostSensitiveSVC()
    with pytest.raises(InterruptedError):
        model.fit(LINE, SIDES, callback=cancel)
    assert not hasattr(model, "support_")


@pytest.mark.parametrize("model", [CostSensitiveSVC(kernel="linear"), LowRankSVC(n_landmarks=50)])
def test_one_word_from_the_callback_stops_newtons_method(model):
    answers = iter([False, True])
    with pytest.warns(ConvergenceWarning):
        model.fit(*noisy_problem(3, 2000), callback=lambda _: next(answers))
    assert not model.converged_
    assert model.dual_coef_.any()  # the work so far is kept
