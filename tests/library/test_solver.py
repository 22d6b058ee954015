"""The solver against three independent judges: SVC, a QP solver and the KKT conditions."""

import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from cssvm import CostSensitiveSVC
from cssvm.parallel import Threads
from cssvm.solver.kernels import FLOAT32_SMALLEST_TOL, Kernel, expansion
from cssvm.solver.packing import cheapest_layout
from tests.library.judges import KERNELS, SHAPE, alphas, assert_kkt, gram, solve_with_qp
from tests.library.problems import noisy_problem


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rows", [80, 1500])
def test_one_norm_agrees_with_svc(kernel, rows):
    X, y, costs = noisy_problem(1, rows)
    new = noisy_problem(2, 200)[0]
    settings = {"kernel": kernel, "C": 0.5, "tol": 1e-4, **SHAPE}
    ours = CostSensitiveSVC(**settings).fit(X, y, sample_weight=costs)
    theirs = SVC(**settings).fit(X, y, sample_weight=costs)
    np.testing.assert_allclose(
        ours.decision_function(new), theirs.decision_function(new), atol=5e-3
    )


@pytest.mark.parametrize("kernel", [*KERNELS, "laplace"])
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("rows", [60, 530])  # one block of 512 rows, and several
def test_both_norms_agree_with_a_qp_solver(kernel, norm, rows):
    X, y, costs = noisy_problem(3, rows)
    model = CostSensitiveSVC(C=2.0, kernel=kernel, norm=norm, tol=1e-7, **SHAPE).fit(X, y, costs)
    values, objective, Q = solve_with_qp(gram(kernel, X), y, 2.0 * costs, norm)
    alpha = alphas(model, y)
    assert alpha @ Q @ alpha / 2 - alpha.sum() == pytest.approx(objective, rel=1e-7)
    np.testing.assert_allclose(model.decision_function(X), values, atol=1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_kkt_conditions_hold_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 7, 50, 511, 513, 1100, 2500]))
    X, y, costs = noisy_problem(seed, rows, columns=int(rng.integers(1, 9)))
    X = X.round(rng.choice([0, 6]))  # whole numbers give ties, and twins with opposite labels
    costs[2:] *= rng.random(rows - 2) > rng.choice([0, 0.3])
    kernel = rng.choice(KERNELS)
    norm = int(rng.integers(1, 3))
    model = CostSensitiveSVC(10 ** rng.uniform(-2, 1), str(kernel), norm=norm, **SHAPE)
    assert_kkt(model.fit(X, y, costs), gram(kernel, X), y, costs)


@pytest.mark.parametrize("norm", [1, 2])
def test_a_precomputed_kernel_gives_the_same_model(norm):
    X, y, costs = noisy_problem(4, 900)
    costs[::7] = 0
    new = noisy_problem(5, 50)[0]
    named = CostSensitiveSVC(norm=norm, tol=1e-6, **SHAPE).fit(X, y, costs)
    given = CostSensitiveSVC(kernel="precomputed", norm=norm, tol=1e-6).fit(
        gram("rbf", X), y, costs
    )
    np.testing.assert_allclose(
        given.decision_function(gram("rbf", new, X)), named.decision_function(new), atol=1e-4
    )


@pytest.mark.parametrize("kernel", [*KERNELS, "laplace"])
def test_compiled_kernel_sums_match_scikit_learn(kernel):
    rng = np.random.default_rng(6)
    X = rng.normal(size=(37, 5))
    vectors = rng.normal(size=(301, 5))
    weights = rng.normal(size=301)
    X[0] = 200  # far enough for the exponential to underflow
    with Threads(2) as threads:
        sums = expansion(Kernel(kernel, **SHAPE), X, vectors, weights, threads)
    np.testing.assert_allclose(sums, gram(kernel, X, vectors) @ weights, rtol=1e-11, atol=1e-11)


def test_float32_gives_way_to_float64_when_the_tolerance_is_out_of_its_reach():
    X, y, costs = noisy_problem(7, 1200, columns=2)
    model = CostSensitiveSVC(C=2000, tol=FLOAT32_SMALLEST_TOL, **SHAPE).fit(X, y, costs)
    assert_kkt(model, gram("rbf", X), y, costs)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_features_far_from_zero_lose_no_accuracy(kernel):
    X, y, costs = noisy_problem(8, 900)
    near = CostSensitiveSVC(kernel=kernel, gamma=0.2).fit(X, y, costs)
    far = CostSensitiveSVC(kernel=kernel, gamma=0.2).fit(X + 1e5, y, costs)
    np.testing.assert_allclose(far.decision_function(X + 1e5), near.decision_function(X), atol=0.01)


@pytest.mark.slow
def test_an_unscaled_feature_gives_a_bounded_run_and_a_warning():
    X, y, costs = noisy_problem(9, 200)
    X[:, 1] *= 10_000
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        model = CostSensitiveSVC(kernel="linear", C=100).fit(X, y, costs)
    assert (model.n_iter_, model.converged_) == (10_000_000, False)
    assert np.isfinite(model.decision_function(X)).all()


def test_near_twins_with_opposite_labels_and_a_large_c_stop_at_max_iter():
    X = noisy_problem(10, 400)[0]
    X = np.vstack([X, X + 1e-4])
    y = np.repeat([0, 1], 400)
    with pytest.warns(ConvergenceWarning):
        model = CostSensitiveSVC(C=1e9, max_iter=50_000).fit(X, y)
    assert model.n_iter_ == 50_000


def test_the_number_of_threads_does_not_change_the_model():
    X, y, costs = noisy_problem(11, 3000)
    one, three = (CostSensitiveSVC(n_jobs=n).fit(X, y, costs) for n in (1, 3))
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)


def test_memory_is_linear_in_the_rows():
    X, y, costs = noisy_problem(12, 12_000)
    CostSensitiveSVC().fit(X[:600], y[:600])  # compiling is not the fit's memory
    tracemalloc.start()
    CostSensitiveSVC().fit(X, y, costs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * len(X)  # the whole kernel matrix would take 48,000 bytes a row


def test_a_sentinel_value_leaves_the_other_rows_right_and_draws_a_warning():
    X, y, costs = noisy_problem(13, 1000)
    X[5, 0] = 1e3
    far = CostSensitiveSVC(gamma=0.5).fit(X, y, costs)
    X[5, 0] = 1e11
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        absurd = CostSensitiveSVC(gamma=0.5).fit(X, y, costs)
    np.testing.assert_allclose(
        absurd.decision_function(X[6:]), far.decision_function(X[6:]), atol=0.02
    )


def test_a_tolerance_below_the_rounding_error_ends_early_with_a_warning():
    with pytest.warns(ConvergenceWarning):
        model = CostSensitiveSVC(tol=1e-17).fit(*noisy_problem(14, 1500))
    assert model.kkt_gap_ < 1e-10
    assert model.n_iter_ < 2_000_000


def with_categories(X, seed):
    """Adds one-hot columns, some rows in no level at all, and a rare column of real numbers."""
    rng = np.random.default_rng(seed)
    levels = [rng.integers(0, count + 2, (len(X), 1)) == np.arange(count) for count in (9, 30)]
    rare = rng.normal(size=(len(X), 1)) * (rng.random((len(X), 1)) < 0.05)
    return np.hstack([levels[0], X, levels[1], rare])


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("norm", [1, 2])
def test_skipping_the_zeros_of_categories_changes_nothing(kernel, norm):
    X, y, costs = noisy_problem(15, 1300)
    X = with_categories(X, 0)
    assert cheapest_layout(X).dense < 10
    model = CostSensitiveSVC(0.3, kernel, norm=norm, **SHAPE).fit(X, y, costs)
    assert_kkt(model, gram(kernel, X), y, costs)
    # New rows may be dense where the support vectors are sparse.
    new = np.vstack([X[:20], np.random.default_rng(1).normal(size=(20, X.shape[1]))])
    expected = gram(kernel, new, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(new), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("norm", [1, 2])
def test_a_large_c_on_few_features_leaves_smo_little_to_do(kernel, norm):
    X, y, costs = noisy_problem(16, 1500)
    model = CostSensitiveSVC(100, kernel, norm=norm, **SHAPE).fit(X, y, costs)
    assert_kkt(model, gram(kernel, X), y, costs)
    assert model.n_iter_ < len(X)  # from zero, it takes a hundred times that


@pytest.mark.parametrize("norm", [1, 2])
def test_a_warm_start_along_c_saves_work(norm):
    X, y, costs = noisy_problem(17, 3000 if norm == 1 else 1900)
    cold = CostSensitiveSVC(1.0, norm=norm, **SHAPE).fit(X, y, costs)
    warm = CostSensitiveSVC(0.7, norm=norm, warm_start=True, **SHAPE).fit(X, y, costs)
    warm.set_params(C=1.0).fit(X, y, costs)
    assert_kkt(warm, gram("rbf", X), y, costs)
    assert len(X) * len(warm.support_) <= warm.n_kernel_values_ < 0.9 * cold.n_kernel_values_


@pytest.mark.parametrize("seed", range(8))
def test_a_warm_start_from_another_problem_is_harmless(seed):
    rng = np.random.default_rng(seed)
    model = CostSensitiveSVC(warm_start=True, **SHAPE)
    for rows in (700, 700, 700, 90):
        X, y, costs = noisy_problem(rng.integers(1000), rows)
        costs[2:] *= rng.random(rows - 2) > 0.2
        model.set_params(C=10 ** rng.uniform(-2, 1), norm=int(rng.integers(1, 3)))
        assert_kkt(model.fit(X, y, costs), gram("rbf", X), y, costs)


def test_extreme_costs_that_defeat_the_newton_start_are_left_to_smo():
    X, y, costs = noisy_problem(18, 900)
    apart = np.abs(X[:, 0]) > 0.2
    hard = [
        CostSensitiveSVC(C, "linear", norm=2).fit(X[apart], X[apart, 0] > 0)
        for C in (1e9, 1e50, 1e200)
    ]
    for model in hard[1:]:
        np.testing.assert_allclose(model.coef_, hard[0].coef_, atol=0.02)
    costs[5] = 1e18
    model = CostSensitiveSVC(kernel="poly", degree=2, gamma=0.2, coef0=1).fit(X, y, costs)
    assert y[5] * model.decision_function(X[5:6]) > 0.99


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("rows", [200, 900])
def test_a_date_like_column_changes_only_the_intercept_of_a_linear_fit(norm, rows):
    X, y, costs = noisy_problem(19, rows)
    X[:, 1] = np.arange(rows) % 28
    offset = np.array([0, 20240101, 1.7e9, 0])
    near = CostSensitiveSVC(kernel="linear", norm=norm).fit(X, y, costs)
    far = CostSensitiveSVC(kernel="linear", norm=norm).fit(X + offset, y, costs)
    np.testing.assert_allclose(
        far.decision_function(X + offset), near.decision_function(X), atol=0.01
    )
