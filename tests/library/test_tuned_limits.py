import numpy as np
import pytest
from sklearn.base import clone

from benchmarks.guarantees import population, true_rates
from cssvm import Limits, Referral, TunedCostSVC
from cssvm.limits import REFER, TooFewRows, Unreachable, set_aside

X, GOOD, COSTS = population()
Y = np.random.default_rng(0).random(len(X)) < GOOD
LINEAR = {"kernel": "linear", "norm": 2, "C": 0.1}


def fitted(rows=3000, y=Y, **settings):
    return TunedCostSVC(**LINEAR | settings).fit(X[:rows], y[:rows], costs=COSTS[:rows])


@pytest.mark.parametrize("rule", ["expected_cost", "svm_sign"])
@pytest.mark.parametrize("limits", [Limits(0.1), Limits(0.1, 0.1), Limits(None, None, 0.1)])
def test_limits_hold_roughly_for_the_population(rule, limits):
    rates = true_rates(fitted(limits=limits, rule=rule).decide(X, COSTS), GOOD)
    assert [rates[name] for name in limits.given] == pytest.approx(
        list(limits.given.values()), abs=0.03
    )


def test_tuning_for_a_limit_turns_the_boundary_and_beats_moving_it():
    """A few negatives lie along a second axis. They matter only to a strict limit."""
    rng = np.random.default_rng(0)
    y = rng.random(12_000) < 0.5
    rare = ~y & (rng.random(len(y)) < 0.08)
    points = rng.normal(size=(len(y), 2)) + np.outer(y | rare, [3, 0]) - np.outer(rare, [0, 2.5])
    model = TunedCostSVC(**LINEAR, rule="svm_sign", limits=Limits(0.02))

    def missed(**settings):
        svm = clone(model).set_params(**settings).fit(points[:3000], y[:3000])
        scores = svm.svm_score(points[3000:])
        new = y[3000:]
        return np.mean(scores[new] < np.quantile(scores[~new], 0.98)), svm.best_params_["tilt"]

    tuned, tilt = missed()
    moved, _ = missed(tilt=1)
    assert tilt > 1
    assert tuned < 0.9 * moved


@pytest.mark.parametrize("seed", range(6))
def test_a_limit_holds_where_many_rows_are_equal(seed):
    """Two in five negatives share the safest cell, so it cannot be answered positive."""
    rng = np.random.default_rng(seed)
    cell = rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    y = rng.random(1500) < np.array([0.85, 0.55, 0.4])[cell]
    table = {"cell": cell.astype(str)}
    model = TunedCostSVC(**LINEAR, limits=Limits(0.25), tilt=1).fit(table, y, costs=[[300, 700]])
    assert not model.predict(table).any()


@pytest.mark.parametrize("seed", range(6))
def test_a_least_positive_rate_holds_where_many_rows_are_equal(seed):
    """The money takes none of the three cells. The first is too small, so it takes two."""
    rng = np.random.default_rng(seed)
    cell = rng.choice(3, 1500, p=[0.4, 0.4, 0.2])
    y = rng.random(1500) < np.array([0.85, 0.6, 0.3])[cell]
    table = {"cell": cell.astype(str)}
    model = TunedCostSVC(**LINEAR, limits=Limits(min_positive_rate=0.5))
    model.fit(table, y, costs=[[10, 700]])
    assert (model.predict(table, [[10, 700]]) == (cell < 2)).all()


def test_limits_on_the_positives_hold_for_the_population_that_the_weights_stand_for():
    rows = np.flatnonzero(~Y | (np.arange(len(Y)) % 3 == 0))
    limits = Limits(false_discovery_rate=0.16, min_positive_rate=0.65)
    model = TunedCostSVC(**LINEAR, limits=limits)
    model.fit(X[rows], Y[rows], costs=COSTS[rows], sampling_weight=np.where(Y[rows], 3, 1))
    passed = model.predict(X, COSTS)
    assert passed.mean() == pytest.approx(0.65, abs=0.02)
    assert 1 - GOOD[passed].mean() < 0.17


def test_a_limit_that_does_not_bind_gives_the_model_without_it():
    loose = fitted(limits=Limits(0.95, method="profit"))
    plain = fitted()
    assert len(loose.search_["tried"]) == 1
    assert (loose.predict(X, COSTS) == plain.predict(X, COSTS)).all()


def test_the_best_parameters_give_the_same_rule_without_a_search():
    model = fitted(limits=Limits(0.05), rule="svm_sign")
    again = (
        clone(model).set_params(**model.best_params_).fit(X[:3000], Y[:3000], costs=COSTS[:3000])
    )
    assert (len(model.search_["tried"]), len(again.search_["tried"])) == (5, 1)
    assert again.decision_rule_ == model.decision_rule_


def test_the_rows_of_a_guarantee_choose_nothing_but_its_threshold():
    limits = Limits(0.1, confidence=0.95)
    aside = set_aside(Y[:3000], limits, np.random.default_rng(0))
    moved = X[:3000].copy()
    moved[aside] += 1
    model = fitted(limits=limits, C=None)
    other = clone(model).fit(moved, Y[:3000], costs=COSTS[:3000])
    assert model.n_guarantee_rows_ == aside.sum()
    assert (model.predict_proba(X) == other.predict_proba(X)).all()
    assert model.decision_rule_.band.upper < other.decision_rule_.band.upper


def test_a_model_that_may_refer_does_not_pass_a_referral_off_as_a_class():
    model = fitted(500, referral=Referral(20, 0.9))
    assert set(model.decide(X, COSTS)) == {0, 1, REFER}
    with pytest.raises(ValueError, match="call decide"):
        model.predict(X)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"limits": Limits(0.01, confidence=0.95)}, TooFewRows, "299 negative .* 598 in all"),
        ({"limits": Limits(None, None, 1e-4)}, Unreachable, "referring everything"),
        ({"limits": {"false_positive_rate": 0.1}}, ValueError, "limits must be a cssvm.Limits"),
        ({"tilt": 0}, ValueError, "tilt must be a positive number"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, error, message):
    with pytest.raises(error, match=message):
        fitted(500, **settings)
