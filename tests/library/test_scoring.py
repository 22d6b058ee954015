"""The scorer against independent formulas, and the table of kernels."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

from cssvm import ScorecardSVC, TunedCostSVC
from cssvm.scoring import KERNELS, Category, Encoder, Number, Svm, UnknownKernel, kind_of
from cssvm.scoring.lines import Line, Lines, Polyline, Polylines
from tests.library.judges import SHAPE, gram
from tests.library.problems import noisy_problem

PAIRWISE = [name for name, spec in KERNELS.items() if not spec.additive_weight]


def random_svm(kernel):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(30, 4))
    weights = rng.normal(size=30)
    return Svm(kernel, **SHAPE, vectors=vectors, weights=weights, intercept=0.5)


@pytest.mark.parametrize("kernel", PAIRWISE)
def test_a_score_is_that_of_scikit_learns_kernel(kernel):
    svm = random_svm(kernel)
    X = np.random.default_rng(1).normal(size=(20, 4))
    K = gram(kernel, X, svm.vectors)
    np.testing.assert_allclose(svm.score(X), K @ svm.weights + 0.5)


@pytest.mark.parametrize("kernel", PAIRWISE)
def test_the_mean_gradient_is_that_of_finite_differences(kernel):
    svm = random_svm(kernel)
    start, step = np.random.default_rng(1).normal(size=(2, 4))
    line = start + (np.arange(500)[:, None] + 0.5) / 500 * step
    expected = [(svm.score(line + h) - svm.score(line - h)).mean() / 2e-5 for h in 1e-5 * np.eye(4)]
    found = svm.expansion.mean_gradient_from(start)(step[None]).ravel()
    np.testing.assert_allclose(found, expected, atol=0.01 * np.abs(expected).max())


def test_laplace_effects_add_up_on_a_line_through_a_support_vector():
    svm = random_svm("laplace")
    start = svm.vectors[0]
    X = np.vstack([svm.vectors[:2], 2 * svm.vectors[1] - svm.vectors[0]])
    effects = svm.effects_from(start)(X)
    np.testing.assert_allclose(effects.sum(axis=1), svm.score(X) - svm.score(X[:1]), atol=1e-9)


def test_lines_are_those_of_interp_for_one_row_as_for_many():
    lines = [Line(2, [-1, 0, 0.5], [1, 3, -2]), Line(0, [0, 1], [5, 6])]
    X = np.random.default_rng(0).integers(-8, 8, (40, 3)) / 4
    expected = np.column_stack([np.interp(X[:, at], knots, values) for at, knots, values in lines])
    np.testing.assert_allclose(Lines(lines).heights(X), expected)
    np.testing.assert_allclose([Lines(lines).heights(row[None])[0] for row in X], expected)


def test_polylines_of_any_scale_keep_their_digits_beside_each_other():
    rng = np.random.default_rng(0)
    scales = np.array([[1e-300], [1e-9], [1], [1e100]])
    knots = np.sort(rng.normal(size=(4, 6))) * scales
    values = rng.random((4, 6))
    x = np.hstack([knots, 2 * rng.normal(size=(4, 50)) * scales, [[-np.inf, np.inf]] * 4])
    lines = Polylines(map(Polyline, knots, values))
    np.testing.assert_allclose(lines.heights(x), list(map(np.interp, x, knots, values)), 1e-14)


def test_an_exception_of_a_polyline_is_one_point_and_missing_is_each_lines_own():
    with_exceptions = Polyline([0, 4], [0, 8], {-7: 50, 0: 60, 1: 70}, if_missing=-1)
    lines = Polylines([with_exceptions, Polyline([3], [5], if_missing=-2)])
    x = [-8, -7, -6, -0.0, 1e-300, 1, np.nextafter(1, 2), 9, np.nan]
    first, second = lines.heights(np.array([x, x]))
    assert first == pytest.approx([0, 50, 0, 60, 0, 70, 2, 8, -1])
    assert second.tolist() == [5] * 8 + [-2]


def test_each_kind_of_value_sets_its_own_encoded_column():
    encoder = Encoder(
        [
            Number("arrears", [0, 10], [0.25, 0.75], True, special=[-7], unseen_special=[5]),
            Category("grade", ["A", "B", "X"], [], order=["A", "B"], ranks=[0.25, 0.75]),
            Number("income", [1, 2], [0.25, 0.75], flags_missing=False),
            Category("job", ["clerk", None], ["actor", "poet"]),
        ]
    )
    columns = {
        "arrears": [20, -7, 5, None],
        "grade": ["B", "X", "unseen", None],
        "income": [1, None, 1.5, 2],
        "job": ["clerk", "poet", "unseen", None],
    }
    high = np.sqrt(12) / 4
    expected = [
        [high, 0, 0, high, 0, -high, 1, 0, 0],
        [0, 0, 1, 0, 1, 0, 0, 0, 1],
        [0, 1, 0, 0, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, high, 0, 1, 0],
    ]
    np.testing.assert_allclose(encoder.encode(columns), expected)
    many = {name: column * 3000 for name, column in columns.items()}
    np.testing.assert_allclose(encoder.encode(many), expected * 3000)


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
@pytest.mark.parametrize("size", [0.1, 20, 1000])
def test_a_rough_score_is_within_its_stated_error(kernel, size):
    rng = np.random.default_rng(0)
    weights = size * np.sign(np.arange(2000) - 999.5)
    svm = Svm(kernel, 0.05, 3, 0.0, rng.normal(size=(2000, 20)), weights, 0.0)
    X = rng.normal(size=(50, 20))
    assert abs(svm.score(X, rough=True) - svm.score(X)).max() <= svm.rough_error


def test_an_unknown_kernel_is_an_error():
    with pytest.raises(UnknownKernel, match=r"rbf, linear.*not 'sigmoid'"):
        random_svm("sigmoid")


def test_a_probability_follows_the_documented_formula():
    X, y, costs = noisy_problem(0, 1500)
    model = TunedCostSVC(kernel="linear", norm=2, C=1).fit(X, y, costs)
    fitted = model.calibrator_
    scores = model.svm_score(X)
    four = model.estimate_costs(X)
    ratio = (four[:, 2] - four[:, 0]) / (four[:, 1] - four[:, 3])
    log_odds = fitted.coef_ @ [scores, np.log(ratio)] + fitted.intercept_
    assert len(fitted.knots_) == 2
    for knot, bend in zip(fitted.knots_, fitted.bend_coef_, strict=True):
        log_odds += bend * np.maximum(scores - knot, 0)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(log_odds))


@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        (TunedCostSVC(kernel="rbf", norm=2, C=1, gamma=0.1), "svm"),
        (TunedCostSVC(C=1, shares={"smooth": 0.5, "additive": 0.5}), "ensemble"),
        (ScorecardSVC(C=1, pairs=0), "scorecard"),
    ],
)
def test_every_kind_of_model_scores_and_explains_alike(estimator, kind):
    X, y, costs = noisy_problem(0, 300)
    columns = {f"x{place}": column for place, column in enumerate(X.T)}
    scorer = estimator.fit(columns, y, costs).scorer_
    assert scorer.kind == kind_of(scorer.svm.kernel)
    assert scorer.kind.name == kind
    assert scorer.kind.holds_training_rows == (kind != "scorecard")

    rows = scorer.rows(columns)
    assessment = scorer.assess_rows(rows)
    np.testing.assert_allclose(assessment.score, estimator.svm_score(columns))
    after_use = pickle.loads(pickle.dumps(scorer))
    np.testing.assert_allclose(after_use.assess_columns(columns).log_odds, assessment.log_odds)

    explainer = scorer.explainer(None, by_sign=True)
    effects = explainer.feature_effects(rows)
    assert effects.shape == (len(X), len(scorer.required_inputs))
    explained = assessment.score if explainer.scale == "score" else assessment.log_odds
    assert np.ptp(explained - effects.sum(axis=1)) < 0.02 * np.ptp(explained)

    whole = explainer.explain(rows, assessment.score)
    part = explainer.explain(rows.take([7, 3]), assessment.score[[7, 3]])
    for of_all, of_two in zip(whole, part, strict=True):
        np.testing.assert_allclose(of_two, of_all[[7, 3]], atol=1e-9)


def test_scoring_loads_no_package_but_numpy():
    program = (
        "import sys, numpy; before = set(sys.modules); import cssvm.scoring;"
        "new = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(*new - sys.stdlib_module_names - {'numpy'})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["cssvm"]


@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplace", "euclidean")])
def test_rows_that_differ_in_a_few_columns_score_as_they_do_alone(kernel, metric):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(500, 20))
    weights = rng.normal(size=500)
    X = rng.normal(size=(30, 20)).repeat(rng.integers(1, 12, 30), axis=0)
    X[:, :2] = rng.normal(size=(len(X), 2))
    X[::9, 2] += 1
    svm = Svm(kernel, 0.05, 3, 0.0, vectors, weights, 0.0)
    expected = np.exp(-0.05 * cdist(X, vectors, metric)) @ weights
    assert svm.score(X) == pytest.approx(expected, abs=1e-11)

    one_at_a_time = X[0] + np.eye(20)[np.arange(24) % 4]
    expected = np.exp(-0.05 * cdist(one_at_a_time, vectors, metric)) @ weights
    assert svm.score(one_at_a_time) == pytest.approx(expected, abs=1e-11)


def test_an_assessment_at_best_is_a_little_above_the_exact_one():
    X, y, costs = noisy_problem(0, 300)
    scorer = TunedCostSVC(kernel="rbf", norm=2, C=10, gamma=0.5).fit(X, y, costs).scorer_
    rows = scorer.rows(dict(zip(scorer.encoder.types, X.T, strict=True)))
    exact = scorer.assess_rows(rows)
    at_best = scorer.svm.assess_at_best(scorer, rows)
    assert at_best.score - exact.score == pytest.approx(0.01, abs=0.001)
    assert at_best.log_odds - exact.log_odds == pytest.approx(0.01, abs=0.001)
