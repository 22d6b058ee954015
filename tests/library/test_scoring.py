"""The scorer against independent formulas, and the table of kernels."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics.pairwise import pairwise_kernels

from cssvm import TunedCostSVC
from cssvm.scoring import KERNELS, Svm, UnknownKernel
from tests.library.problems import noisy_problem

PAIRWISE = [name for name, spec in KERNELS.items() if not spec.additive_weight]
SHAPE = {"gamma": 0.3, "degree": 3, "coef0": 1.0}


def random_svm(kernel):
    rng = np.random.default_rng(0)
    vectors, weights = rng.normal(size=(30, 4)), rng.normal(size=30)
    return Svm(kernel, **SHAPE, vectors=vectors, weights=weights, intercept=0.5)


@pytest.mark.parametrize("kernel", PAIRWISE)
def test_a_score_is_that_of_scikit_learns_kernel(kernel):
    svm, X = random_svm(kernel), np.random.default_rng(1).normal(size=(20, 4))
    K = pairwise_kernels(X, svm.vectors, kernel, filter_params=True, **SHAPE)
    np.testing.assert_allclose(svm.score(X), K @ svm.weights + 0.5)


@pytest.mark.parametrize("kernel", PAIRWISE)
def test_the_mean_gradient_is_that_of_finite_differences(kernel):
    svm, (start, step) = random_svm(kernel), np.random.default_rng(1).normal(size=(2, 4))
    line = start + (np.arange(500)[:, None] + 0.5) / 500 * step
    expected = [(svm.score(line + h) - svm.score(line - h)).mean() / 2e-5 for h in 1e-5 * np.eye(4)]
    found = svm.expansion.mean_gradient_from(start)(step[None]).ravel()
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_an_unknown_kernel_is_an_error():
    with pytest.raises(UnknownKernel, match=r"rbf, linear.*not 'laplace'"):
        random_svm("laplace")


def test_a_probability_follows_the_documented_formula():
    X, y, costs = noisy_problem(0, 1500)
    model = TunedCostSVC(kernel="linear", norm=2, C=1).fit(X, y, costs)
    fitted, scores, four = model.calibrator_, model.svm_score(X), model.estimate_costs(X)
    ratio = (four[:, 2] - four[:, 0]) / (four[:, 1] - four[:, 3])
    log_odds = fitted.coef_ @ [scores, np.log(ratio)] + fitted.intercept_
    assert len(fitted.knots_) == 2
    for knot, bend in zip(fitted.knots_, fitted.bend_coef_, strict=True):
        log_odds += bend * np.maximum(scores - knot, 0)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(log_odds))


def test_scoring_loads_no_package_but_numpy():
    program = (
        "import sys, numpy; before = set(sys.modules); import cssvm.scoring;"
        "new = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(*new - sys.stdlib_module_names - {'numpy'})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["cssvm"]
