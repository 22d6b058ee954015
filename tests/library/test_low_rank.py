"""The low-rank path against scikit-learn's Nystrom map, a QP solver and the exact fit."""

import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem

from cssvm import CostSensitiveSVC, LowRankSVC
from cssvm.solver import bases
from cssvm.svm.low_rank import HINGE_WIDTH
from tests.library.judges import KERNELS, SHAPE, gram, solve_with_qp
from tests.library.problems import noisy_problem


def objective(model, X, y, costs):
    weights = model.dual_coef_[0]
    slack = np.maximum(0, 1 - y * model.decision_function(X))
    size = weights @ gram(model.kernel, model.support_vectors_) @ weights / 2
    return size + model.C / model.norm * costs @ slack**model.norm


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("norm", [1, 2])
def test_it_solves_the_problem_on_the_nystrom_kernel(kernel, norm):
    X, y, costs = noisy_problem(1, 400)
    model = LowRankSVC(2.0, kernel, norm=norm, n_landmarks=25, **SHAPE).fit(X, y, costs)
    vectors = model.support_vectors_
    Z = Nystroem(kernel, n_components=len(vectors), **SHAPE).fit(vectors).transform(X)
    values, dual, _ = solve_with_qp(Z @ Z.T, y, 2.0 * costs, norm)
    slack = 1e-5 if norm == 2 else HINGE_WIDTH
    np.testing.assert_allclose(model.decision_function(X), values, rtol=slack, atol=5 * slack)
    assert objective(model, X, y, costs) == pytest.approx(-dual, rel=1e-7 if norm == 2 else 2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_with_every_row_a_landmark_it_reaches_the_exact_objective(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 9, 120, 300]))
    X, y, costs = noisy_problem(seed, rows, columns=int(rng.integers(1, 7)))
    X = X.round(rng.choice([0, 6])) + rng.choice([0, 3])
    costs[2:] *= rng.random(rows - 2) > rng.choice([0, 0.3])
    settings = {"kernel": str(rng.choice(KERNELS)), "norm": int(rng.integers(1, 3)), **SHAPE}
    C = 10 ** rng.uniform(-3, 1)
    low, exact = (
        objective(estimator(C, **settings).fit(X, y, costs), X, y, costs)
        for estimator in (LowRankSVC, CostSensitiveSVC)
    )
    # Rounding the hinge lowers no row's loss by more than half the width.
    allowed = HINGE_WIDTH / 2 * C * costs.sum() if settings["norm"] == 1 else 0
    assert exact * (1 - 1e-5) <= low <= exact * (1 + 1e-5) + allowed


@pytest.mark.parametrize("norm", [1, 2])
def test_estimating_the_hessian_from_a_sample_changes_only_the_path(norm, monkeypatch):
    X, y, costs = noisy_problem(2, 8000)
    whole = LowRankSVC(norm=norm, n_landmarks=30).fit(X, y, costs)
    monkeypatch.setattr(bases, "ENOUGH_RBF_ROWS", 1000)
    sampled = LowRankSVC(norm=norm, n_landmarks=30).fit(X, y, costs)
    assert not np.array_equal(sampled.dual_coef_, whole.dual_coef_)
    np.testing.assert_allclose(sampled.decision_function(X), whole.decision_function(X), atol=2e-3)


def test_the_seed_decides_the_model_and_the_threads_do_not():
    X, y, costs = noisy_problem(3, 5000)
    one, three, other = (
        LowRankSVC(n_landmarks=60, n_jobs=threads, random_state=seed).fit(X, y, costs)
        for threads, seed in ((1, 0), (3, 0), (1, 1))
    )
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert not np.array_equal(one.support_vectors_, other.support_vectors_)


def test_rows_without_cost_change_nothing():
    X, y, costs = noisy_problem(4, 600)
    costs[::3] = 0
    paid = costs > 0
    with_them = LowRankSVC(n_landmarks=40).fit(X, y, costs)
    without = LowRankSVC(n_landmarks=40).fit(X[paid], y[paid], costs[paid])
    np.testing.assert_array_equal(with_them.decision_function(X), without.decision_function(X))


def test_the_rows_by_landmarks_matrix_is_never_held():
    X, y, costs = noisy_problem(5, 60_000)
    model = LowRankSVC(norm=2, n_landmarks=300, n_jobs=2).fit(X[:400], y[:400])
    tracemalloc.start()
    model.fit(X, y, costs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 800 * len(X)  # that matrix would take 2,400 bytes a row


def test_running_out_of_steps_gives_a_warning():
    with pytest.warns(ConvergenceWarning, match="Newton's method stopped after 2 steps"):
        model = LowRankSVC(n_landmarks=20, max_iter=2).fit(*noisy_problem(6, 500))
    assert not model.converged_


@pytest.mark.parametrize(
    ("name", "value"), [("kernel", "precomputed"), ("n_landmarks", 0), ("coef0", -1.0)]
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        LowRankSVC(**{name: value}).fit(*noisy_problem(7, 20))


def test_a_few_far_rows_do_not_slow_a_polynomial_kernel(monkeypatch):
    monkeypatch.setattr(bases, "ENOUGH_RBF_ROWS", 500)
    X, y, costs = noisy_problem(8, 6000)
    X[:, 1] = np.random.default_rng(0).standard_t(3, len(X))
    assert LowRankSVC(kernel="poly", norm=2, n_landmarks=60, **SHAPE).fit(X, y, costs).n_iter_ < 15


@pytest.mark.parametrize("C", [0.001, 0.01, 1.0])
def test_a_negligible_cost_counts_as_none(C):
    X, y, costs = noisy_problem(9, 300)
    scores = []
    for costs[7] in (1e-15, 0.0):
        scores.append(LowRankSVC(C, **SHAPE).fit(X, y, costs).decision_function(X))
    np.testing.assert_allclose(*scores, atol=2e-3)


def test_a_hopeless_problem_ends_whatever_max_iter_allows():
    model = LowRankSVC(norm=2, tol=1e-300, n_landmarks=10, max_iter=10**9)
    with pytest.warns(ConvergenceWarning):
        assert model.fit(*noisy_problem(10, 200)).n_iter_ <= 1200
