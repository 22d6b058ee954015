import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from cssvm import ScorecardSVC, TunedCostSVC
from cssvm.tuned import LabelledTable, UnseenLevelWarning, choose_orders
from cssvm.tuned.natural_order import natural_order

GRADES = [letter + step for letter in "ABCD" for step in "12345"]
TENURES = ["< 1 year", "1 year", "2 years", "3 years", "5 years", "10+ years"]
STANDINGS = ["poor", "weak", "fair", "sound", "good", "fine"]
USES = ["boat", "car", "debts", "house", "school", "shop", "travel"]
KERNEL = {"kernel": "additive", "norm": 2, "C": 0.03, "scaling": "even"}


def world(seed, rows):
    """The debt matters most with a late grade, a poor standing, and some uses."""
    rng = np.random.default_rng(seed)
    levels = {"grade": GRADES, "tenure": TENURES, "standing": STANDINGS, "use": USES}
    places = {name: rng.integers(0, len(own), rows) for name, own in levels.items()}
    grade, tenure, standing, use = (places[name] / len(levels[name]) for name in levels)
    debt = rng.random(rows)
    risk = -2.5 - tenure + debt * (5 * grade + 4 * (0.5 - standing) + 6 * (use - 0.5)) + grade
    table = pd.DataFrame({name: np.take(levels[name], places[name]) for name in levels})
    table["debt"] = debt
    table["noise"] = rng.random(rows)
    table.loc[rng.random(rows) < 0.05, "tenure"] = "n/a"
    return table, rng.random(rows) < expit(-risk)


def sweep(model, table, name, values):
    """The probability of default, with a row for each value."""
    swept = pd.concat([table.assign(**{name: value}) for value in values])
    return model.predict_proba(swept)[:, 0].reshape(len(values), -1)


def axes_of(model, name, features=1):
    terms = [term for term in model.scorecard_.terms if len(term.axes) == features]
    return [axis for term in terms for axis in term.axes if axis.feature == name]


@pytest.mark.parametrize(
    "levels",
    [
        TENURES,
        ["0-100", "100-200", ">= 200"],
        ["... < 100 DM", "100 <= ... < 500 DM", "500 <= ... < 1000 DM", "... >= 1000 DM"],
        ["<0", "0<=X<200", ">=200"],
        ["x < -5", "-5 to -1", "0 to 9", "10 <= x"],
        ["6 months", "1 year", "18 months", "2-3 years", "more than 3 years"],
        ["under $900", "$900 - $1,500", "$1,500 - $20k", "$20k and up"],
        ["up to 25", "26 - 40", "41 to 60", "over 60"],
        ["(-inf, -1.5]", "(-1.5, 0.0]", "(0.0, 100.0]", "(100.0, inf]"],
        ["[5,100)", "[100,200)", "[200,1000)"],
        ["0", "1", "2", "3 or more"],
        ["Tier 1", "Tier 2", "Tier 10"],
        list("ABCDEFG"),
        list("abcde"),
        GRADES,
        ["AAA", "AA+", "AA", "AA-", "A+", "A", "BBB+", "BBB-", "BB", "B-", "CCC", "C", "D"],
        ["Aaa", "Aa1", "Aa3", "A1", "Baa1", "Baa3", "Ba2", "B1", "Caa1", "Ca", "C"],
    ],
)
def test_amounts_and_grades_are_read_from_low_to_high(levels):
    assert natural_order(sorted([*levels, "unknown"])).levels == levels


@pytest.mark.parametrize(
    "levels",
    [["CA", "NY", "TX", "AA", "CC"], ["M", "O", "R"], ["F", "M"], USES, ["2 doors", "4 wheels"]],
)
def test_names_have_no_natural_order(levels):
    assert natural_order(levels) is None


def is_ordered_by_default(levels, bad_rates, rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    places = rng.integers(0, len(levels), rows)
    good = rng.random(rows) > np.take(bad_rates, places)
    column = np.array(levels, object)[places]
    costs = np.full((rows, 4), np.nan)
    table = LabelledTable({"x": "category"}, {"x": column}, good, np.ones(rows), costs)
    return "x" in choose_orders(table, {})


RISING = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
ZIGZAG = [0.05, 0.2, 0.1, 0.3, 0.2, 0.4]
FLAT = [0.2] * 6


@pytest.mark.parametrize(
    ("levels", "bad_rates", "is_ordered"),
    [
        (TENURES, RISING, True),
        (TENURES, RISING[::-1], True),
        (TENURES, FLAT, True),
        (TENURES, ZIGZAG, False),
        (TENURES, [0.3, 0.2, 0.1, 0.1, 0.2, 0.3], False),
        (list("ABCDEF"), RISING, True),
        (list("ABCDEF"), FLAT, False),
        (list("ABCDEF"), ZIGZAG, False),
        (list("123456"), RISING, True),
        (list("123456"), [0.1] * 5 + [0.4], False),
        (["A40", "A41", "A42", "A43", "A44", "A410"], RISING, False),
        (["021", "100", "303", "606", "750", "941"], RISING, False),
    ],
)
def test_a_natural_order_is_taken_only_if_the_bad_rate_follows_it(levels, bad_rates, is_ordered):
    assert is_ordered_by_default(levels, bad_rates) == is_ordered


def test_branches_with_random_risks_are_hardly_ever_ordered():
    rng = np.random.default_rng(0)
    branches = [f"Branch {number}" for number in range(1, 9)]
    tried = [
        is_ordered_by_default(branches, rng.uniform(0.05, 0.35, 8), 2000, seed)
        for seed in range(100)
    ]
    assert sum(tried) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_sweeps_through_ordered_levels_are_monotone_with_pairs_and_against_the_data(seed):
    rng = np.random.default_rng(seed)
    X, y = world(seed, 5000)
    X.loc[:1, "standing"] = "rare"
    standings = ["unseen", *STANDINGS[:2], "rare", *STANDINGS[2:], "superb"]
    given = {name: rng.choice(["increasing", "decreasing"]) for name in ("tenure", "standing")}
    model = ScorecardSVC(
        order={"standing": standings}, monotone=given if seed else None, C=[0.1, 10][seed % 2]
    ).fit(X, y)
    assert axes_of(model, "grade", features=2)
    assert model.monotone_["grade"].direction == "increasing"
    new = world(99, 100)[0]
    for name, levels in {"grade": GRADES, "tenure": TENURES, "standing": standings}.items():
        assert model.orders_[name].levels == levels
        sign = {"increasing": 1, "decreasing": -1}[model.monotone_[name].direction]
        assert (sign * np.diff(sweep(model, new, name, levels), axis=0)).min() > -1e-12
        for axis in axes_of(model, name) + axes_of(model, name, features=2):
            assert [level for group in axis.groups for level in group if level != "n/a"] == levels


def test_a_grade_does_not_turn_to_correct_a_related_number():
    rng = np.random.default_rng(0)
    rate = rng.random(8000)
    place = np.clip(7 * rate + rng.normal(0, 1, 8000), 0, 6).astype(int)
    X = pd.DataFrame({"rate": rate, "grade": np.take(list("ABCDEFG"), place)})
    hump = np.take([0, 0.5, 1, 1.4, 1.4, 1, 0.6], place)
    y = rng.random(8000) > expit(-4.5 + 5 * rate + hump)
    model = ScorecardSVC(C=0.1).fit(X, y)
    assert model.monotone_["grade"][:2] == ("increasing", "evidence")
    assert np.diff(sweep(model, X[:50], "grade", "ABCDEFG"), axis=0).min() > -1e-12
    assert model.set_params(allow=["grade"]).fit(X, y).monotone_["grade"].direction == "free"


def test_an_order_gives_better_probabilities_from_few_rows():
    X, y = world(0, 600)
    new, outcomes = world(1, 5000)
    for estimator in (ScorecardSVC(pairs=0, C=0.03), TunedCostSVC(**KERNEL)):
        losses = []
        for order in ({"standing": STANDINGS}, {"grade": [], "tenure": []}):
            estimator.set_params(order=order).fit(X, y)
            losses.append(log_loss(outcomes, estimator.predict_proba(new)))
        assert estimator.orders_ == {}
        assert losses[0] < losses[1]


def test_a_rare_level_is_named_only_if_it_was_typed_or_fills_a_gap_among_grades():
    X, y = world(0, 2000)
    X = X[(X["grade"] != "D5") | (X.index < 30)].copy()
    X.loc[X.index[:2], "tenure"] = "47 years"
    X.loc[X.index[:2], "use"] = "falconry"
    model = ScorecardSVC(C=0.03, bins={"use": [["falconry", "boat"]]}).fit(X, y[X.index])
    stored = pickle.dumps(model.scorer_)
    assert b"47 years" not in stored
    assert np.ptp(sweep(model, X[5:50], "use", ["falconry", "boat"]), axis=0).max() == 0
    assert np.ptp(sweep(model, X[5:50], "grade", ["D4", "D5"]), axis=0).max() == 0


def test_an_ensemble_drops_an_ordered_category_whose_effect_is_reversed():
    rng = np.random.default_rng(0)
    score = rng.normal(size=1500)
    place = np.clip(score + rng.normal(0, 0.6, 1500) + 2.5, 0, 4).astype(int)
    X = {"score": score, "grade": np.take(list("ABCDE"), place)}
    y = rng.random(1500) > expit(2.5 * score - 0.8 * (place - 2))
    model = TunedCostSVC(shares={"additive": 1}, drop_reversed=["grade"]).fit(X, y)
    assert model.dropped_ == ["grade"]
    assert model.refit(X, y).encoder_.orders == {"grade": list("ABCDE")}


def test_given_knots_and_groups_are_kept_alone_and_in_pairs():
    X, y = world(0, 8000)
    knots = [-5, 0.012345678, 0.3, 0.3000001, 0.5, 0.75, 40, 1e9]
    groups = [["boat", "CAR "], ["shop", "debts", "school"]]
    bins = {"debt": knots[::-1], "use": groups, "grade": [GRADES[2:9]], "noise": [0.2, 0.5, 0.8]}
    model = ScorecardSVC(bins=bins, C=0.1).fit(X, y)
    assert [axis.knots for axis in axes_of(model, "debt")] == [knots]
    assert [axis.knots for axis in axes_of(model, "noise")] == [bins["noise"]]
    assert len(axes_of(model, "use")[0].groups) == 4
    assert all(set(axis.knots) <= set(knots) for axis in axes_of(model, "debt", features=2))
    new = X[:100]
    for name, group in (("use", ["boat", "car"]), ("use", groups[1]), ("grade", GRADES[2:9])):
        assert axes_of(model, name, features=2)
        assert np.ptp(sweep(model, new, name, group), axis=0).max() == 0

    assert np.diff(sweep(model, new, "debt", np.sort([*knots, 0, 1, 1e12])), axis=0).min() > -1e-12
    # Knots that no row is near do not carry the line on.
    [term] = [term for term in model.scorecard_.terms if term.features == ["debt"]]
    assert np.ptp(term.points[:-1]) < 4 * np.ptp(term.points[1:6])


def test_groups_that_skip_a_level_take_away_only_a_default_order():
    X, y = world(0, 1500)
    model = ScorecardSVC(bins={"grade": [["A1", "D5"]]}, C=0.03, pairs=0).fit(X, y)
    assert "grade" not in model.orders_
    assert np.ptp(sweep(model, X[:20], "grade", ["A1", "D5"]), axis=0).max() == 0
    with pytest.raises(ValueError, match="'A2' lies between them"):
        model.set_params(monotone={"grade": "increasing"}).fit(X, y)


def test_a_level_that_no_row_has_draws_a_warning():
    with pytest.warns(UnseenLevelWarning, match="'baot'"):
        ScorecardSVC(bins={"use": [["car", "baot"]]}, C=0.03, pairs=0).fit(*world(0, 200))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"order": {"debt": [1, 2]}}, "no category"),
        ({"order": {"use": "car"}}, "must be a list"),
        ({"order": {"use": {"car", "boat"}}}, "must be a list"),
        ({"order": {"use": ["car", None]}}, "missing value"),
        ({"order": ["car"]}, "order must be"),
        ({"bins": {"typo": [1]}}, "no column"),
        ({"bins": {"debt": [0, np.nan]}}, "not finite"),
        ({"bins": {"debt": 5}}, r"bins\['debt'\]: it is a number"),
        ({"bins": {"use": ["car", "boat"]}}, "groups of levels"),
    ],
)
def test_a_wrong_order_or_wrong_bins_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ScorecardSVC(**settings).fit(*world(0, 100))
