import pickle

import clarabel
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from cssvm import Limits, Referral, ScorecardSVC, TunedCostSVC
from cssvm.limits import REFER
from cssvm.scorecard import estimator
from cssvm.scorecard.design import Design
from cssvm.scorecard.features import TermBasis
from cssvm.scorecard.solver import LossRows, Newton

KERNEL = {"kernel": "additive", "norm": 2, "C": 0.03, "scaling": "even"}


def world(seed, rows):
    """Two features meet, one is a U, one has a code, and the costs follow a feature."""
    rng = np.random.default_rng(seed)
    debt, size, age, noise = rng.random((4, rows))
    job = rng.choice(list("abc"), rows)
    owner = rng.random(rows) < 0.4
    months = np.where(rng.random(rows) < 0.4, -7, rng.integers(0, 60, rows))
    risk = -3 + 5 * debt * size + 8 * (age - 0.5) ** 2 + (job == "a") * (1 - owner)
    truth = expit(-risk - np.where(months == -7, 0, 1.5 - months / 50))
    amount = 1000 * np.exp(3 * size)
    columns = {"debt": debt, "amount": amount, "age": 20 + 50 * age, "noise": noise, "job": job}
    table = pd.DataFrame(columns | {"owner": owner, "months": months})
    table.loc[rng.random(rows) < 0.05, "noise"] = np.nan
    costs = np.column_stack([0.1 * amount * np.exp(3 * noise), 0.7 * amount])
    return table, rng.random(rows) < truth, costs, truth


@pytest.fixture(scope="module")
def fitted():
    X, y, costs, _ = world(0, 12_000)
    return ScorecardSVC(special_values={"months": [-7]}).fit(X, y, costs=costs)


@pytest.mark.parametrize("seed", range(4))
def test_the_solver_agrees_with_a_qp_solver(seed):
    rng = np.random.default_rng(seed)
    rows = 120
    sizes = [5, 3, 4]
    positions = np.float32(rng.random((rows, 3)) * (np.array(sizes) - 1))
    hats = [
        np.maximum(1 - np.abs(p[:, None] - np.arange(n)), 0)
        for p, n in zip(np.float64(positions.T), sizes, strict=True)
    ]
    cells = [hats[0], hats[1], np.einsum("ij,ik->ijk", hats[1], hats[2]).reshape(rows, -1)]
    bases = [
        TermBasis(rng.normal(size=(matrix.shape[1], 6)), rng.random(6) < 0.7) for matrix in cells
    ]
    Z = np.hstack([np.ones((rows, 1)), *(c @ b.columns for c, b in zip(cells, bases, strict=True))])
    y = np.sign(Z[:, 1:] @ rng.normal(size=18) + rng.normal(size=rows))
    costs = rng.lognormal(size=rows) * (rng.random(rows) < 0.9)
    offsets = rng.normal(0, 0.2, rows)
    C = 10.0 ** (seed - 2)

    newton = Newton(
        Design(positions, sizes, [(0,), (1,), (1, 2)]), LossRows(y, costs, offsets), np.zeros(rows)
    )
    newton.solve({0: bases[0]}, 1.0, 1e-3)  # another problem first, as in a search
    found = newton.solve(dict(enumerate(bases)), C, 1e-10)

    # The variables are the intercept, the weights and each row's slack.
    held = np.concatenate([[False], *(basis.held for basis in bases)])
    P = sparse.diags(np.concatenate([[0], np.ones(18), 2 * C * costs + 1e-12])).tocsc()
    A = np.vstack([np.hstack([-y[:, None] * Z, -np.eye(rows)]), -np.eye(19 + rows)[:19][held]])
    limits = np.concatenate([y * offsets - 1, np.zeros(held.sum())])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = 1e-12
    settings.tol_gap_rel = 1e-12
    cone = [clarabel.NonnegativeConeT(len(A))]
    judged = clarabel.DefaultSolver(
        P, np.zeros(19 + rows), sparse.csc_matrix(A), limits, cone, settings
    ).solve()
    assert (found.weights[held] == 0).any()
    np.testing.assert_allclose(found.weights, judged.x[:19], atol=1e-4)
    np.testing.assert_allclose(found.scores, Z @ found.weights, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_no_applicants_probability_goes_the_wrong_way_even_against_the_data(seed):
    rng = np.random.default_rng(seed)
    X, y, costs, _ = world(seed, 2500)
    names = ["debt", "amount", "age", "noise", "owner", "months"]
    given = {name: rng.choice(["increasing", "decreasing", "free"]) for name in names if seed % 3}
    model = ScorecardSVC(
        monotone=given, special_values={"*": [-7]}, C=[0.1, 10][seed % 2], random_state=seed
    )
    model.fit(X, y, costs=costs)
    new = world(99, 150)[0].astype(object)
    new = new.mask(rng.random(new.shape) < 0.1, None)
    assert {name: model.monotone_[name].direction for name in given} == given
    for name, (direction, *_) in model.monotone_.items():
        values = (
            [False, True] if name == "owner" else [-1e9, *np.sort(X[name][X[name] > -7][:40]), 1e9]
        )
        swept = pd.concat([new.assign(**{name: value}) for value in values])
        steps = np.diff(model.predict_proba(swept)[:, 0].reshape(len(values), -1), axis=0)
        assert ({"increasing": 1, "decreasing": -1, "free": 0}[direction] * steps).min() > -1e-12


def test_it_finds_the_pair_the_u_and_the_code_and_its_probabilities_are_right(fitted):
    X, y, _, truth = world(1, 20_000)
    good = fitted.predict_proba(X)[:, 1]
    assert log_loss(y, good) < log_loss(y, truth) + 0.01
    # The costs follow the noise, which must not leak into the probabilities.
    assert pd.Series(good - truth).groupby(pd.qcut(X["noise"], 5)).mean().abs().max() < 0.02
    assert ["amount", "debt"] in [term.features for term in fitted.scorecard_.terms]
    assert fitted.monotone_["age"][:2] == ("free", "fit")
    assert fitted.monotone_["debt"][:2] == ("increasing", "evidence")
    assert fitted.monotone_["months"].direction == "decreasing"
    assert fitted.converged_
    [age] = [term for term in fitted.scorecard_.terms if term.features == ["age"]]
    slopes = np.sign(np.diff(age.points[:-1]))
    assert np.count_nonzero(np.diff(slopes[slopes != 0])) == 1, "it turns once"


def test_points_give_the_odds_and_contributions_add_up_to_them(fitted):
    X = world(2, 300)[0]
    bad, good = fitted.predict_proba(X).T
    points = fitted.points(X)
    card = fitted.scorecard_
    np.testing.assert_allclose(good / bad, 50 * 2 ** ((points - 600) / 20))
    np.testing.assert_allclose(
        card.base_points + card.contributions(fitted._columns(X)).sum(axis=1), points
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).points(X), points)


def test_a_feature_at_its_best_is_never_blamed_for_its_partner(fitted):
    card = fitted.scorecard_
    X = world(3, 300)[0].assign(debt=0.0)
    own = card.contributions(fitted._columns(X))[:, card.features.index("debt")]
    assert own.min() >= card.reference["debt"]


def test_the_reference_is_the_tenth_who_were_only_just_approved(fitted):
    X, _, costs, _ = world(0, 12_000)
    bad, good = fitted.predict_proba(X).T
    margins = np.log(good * costs[:, 0] / (bad * costs[:, 1]))
    marginal = (margins >= 0) & (margins <= np.quantile(margins[margins >= 0], 0.1))
    card = fitted.scorecard_
    means = card.contributions(fitted._columns(X[marginal])).mean(axis=0)
    np.testing.assert_allclose(list(card.reference.values()), means, atol=0.1)
    assert card.base_points == pytest.approx(fitted.points(X[marginal]).mean(), abs=0.5)


def test_a_direction_is_never_chosen_against_what_a_feature_shows_alone():
    rng = np.random.default_rng(0)
    bankrupt = rng.random(6000) < 0.1
    score = rng.normal(size=6000) - 2 * bankrupt
    X = {"bankrupt": bankrupt, "score": score}
    y = rng.random(6000) < expit(1.5 + score + bankrupt)
    both = {"bankrupt": [False, True], "score": [-1, -1]}
    assert np.diff(ScorecardSVC(monotone={"bankrupt": "free"}).fit(X, y).points(both)) > 10
    model = ScorecardSVC().fit(X, y)
    assert model.monotone_["bankrupt"][:2] == ("increasing", "evidence")
    assert model.dropped_ == ["bankrupt"]
    assert np.diff(ScorecardSVC(allow=["bankrupt"]).fit(X, y).points(both)) > 10
    assert model.scorecard_.features == ["score"]


@pytest.mark.slow
def test_many_features_of_noise_leave_a_short_table_and_honest_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 70))
    truth = expit(1 + X[:, 0] - X[:, 1])
    y = rng.random(4000) < truth
    model = ScorecardSVC(C=0.003, pairs=0).fit(X[:1000], y[:1000])
    assert (
        log_loss(y[1000:], model.predict_proba(X[1000:])) < log_loss(y[1000:], truth[1000:]) + 0.03
    )
    assert {"x0", "x1"} <= {*model.scorecard_.features}
    assert len(model.scorecard_.features) < 15


def test_a_large_table_is_searched_on_a_sample_and_fitted_whole(monkeypatch):
    monkeypatch.setattr(estimator, "MAX_SEARCH_ROWS", 1000)
    X, y, costs, _ = world(0, 3000)
    model = ScorecardSVC().fit(X, y, np.where(y, *costs.T))
    assert model.search_["search_rows"] <= 1000
    assert (
        log_loss(y, model.calibrator_.predict_proba(model.oof_scores_))
        < log_loss(y, np.full(3000, y.mean())) - 0.05
    )


@pytest.mark.parametrize(
    "model", [ScorecardSVC(pairs=0), TunedCostSVC(**KERNEL)], ids=["scorecard", "kernel"]
)
@pytest.mark.slow
def test_sampling_weights_restore_the_probabilities_and_the_limits(model):
    X, y, costs, _ = world(0, 10_000)
    weights = np.where(y, 5, np.where(X["debt"] > 0.5, 3, 1))
    kept = np.random.default_rng(7).random(len(y)) < 1 / weights
    model.set_params(
        special_values={"months": {"-7": "none"}}, limits=Limits(error_among_decided=0.15)
    )
    model.fit(X[kept], y[kept], costs=costs[kept], sampling_weight=weights[kept])
    X, y, costs, _ = world(1, 20_000)
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx(1 - y.mean(), rel=0.06)
    actions = model.decide(X, costs)
    assert np.mean((actions != y)[actions != REFER]) == pytest.approx(0.15, abs=0.025)
    coded, low = model.predict_proba(pd.concat([X[:500].assign(months=m) for m in (-7, 0)]))[
        :, 0
    ].reshape(2, -1)
    assert coded.mean() < low.mean() - 0.1


def test_a_guarantee_and_a_referral_work_and_need_even_weights():
    X, y, costs, _ = world(0, 3000)
    model = ScorecardSVC(C=0.1, limits=Limits(0.1, confidence=0.9), referral=Referral(300, 0.9))
    model.fit(X, y, costs=costs, sampling_weight=np.where(y, 5, 1))
    new, labels, new_costs, _ = world(1, 10_000)
    actions = model.decide(new, new_costs)
    assert 0.03 < np.mean(actions[~labels] == 1) <= 0.1
    assert (actions == REFER).any()
    with pytest.raises(ValueError, match="same sampling_weight"):
        model.fit(X, y, costs=costs, sampling_weight=1 + X["debt"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"monotone": {"job": "increasing"}}, "no number or boolean"),
        ({"monotone": {"typo": "increasing"}}, "no number or boolean"),
        ({"monotone": {"debt": "up"}}, "monotone must be"),
        ({"special_values": {"job": [1]}}, "no column of numbers"),
        ({"pairs": -1}, "pairs must be"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ScorecardSVC(**settings).fit(*world(0, 100)[:2])


@parametrize_with_checks(
    [ScorecardSVC(C=1.0, pairs=0)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a cost is not a count of rows"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("method", "weight"), [("cutoff", 1000), ("profit", 10_000)])
def test_a_limit_on_one_class_ignores_how_much_the_other_weighs(method, weight):
    X, y, costs, _ = world(0, 1500)
    weights = np.where(y, weight, 1) * (1 + (X["debt"] > 0.5))
    model = ScorecardSVC(C=0.1, pairs=0, limits=Limits(0.1, method=method))
    passed = model.fit(X, y, costs=costs, sampling_weight=weights).predict(X, costs)
    assert np.average(passed[~y], weights=weights[~y]) == pytest.approx(0.08, abs=0.021)


def test_the_gains_from_moving_a_number_are_those_of_trying_every_knot(fitted):
    card = fitted.scorer_.svm
    table = world(1, 200)[0].astype({"owner": str})
    columns = {name: table[name].to_numpy() for name in card.features}
    assert any(len(term.axes) == 2 for term in card.terms)
    points = card.base_points + sum(term.at(columns) for term in card.terms)
    contributions, if_lower, if_higher = card.explain(columns)
    np.testing.assert_allclose(card.base_points + contributions.sum(axis=1), points)
    for place, name in enumerate(card.features):
        expected = np.zeros((2, len(table)))
        for knot in {k for t in card.terms for a in t.axes if a.feature == name for k in a.knots}:
            moved = columns | {name: np.full(len(table), knot)}
            gain = card.base_points + sum(term.at(moved) for term in card.terms) - points
            expected = np.maximum(expected, gain * [knot <= columns[name], knot >= columns[name]])
        np.testing.assert_allclose([if_lower[:, place], if_higher[:, place]], expected, atol=1e-9)
