"""Open examples: the estimate of when they end, and the weights that follow from it."""

import numpy as np
import pytest
from scipy.special import expit

from cssvm import Limits, ScorecardSVC
from cssvm.censoring import Endings, Observations
from cssvm.tuned import LabelledTable, chance_negative, ending_weights, split_open


def world(rows, seed, younger_if_risky=0.0):
    """Negatives end evenly from age 4 to 24, and positives from 18 to 36."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows)
    probability = expit(risk - 1.5)
    positive = rng.random(rows) > probability
    ends = np.where(positive, rng.uniform(18, 36, rows), rng.uniform(4, 24, rows)).round(1)
    order = rng.normal(size=rows) - younger_if_risky * risk
    watched = (48 * order.argsort().argsort() / rows).round(1)
    is_open = ends > watched
    ended = np.where(is_open, np.nan, ends)
    seen = Observations(is_open, positive | is_open, ended, watched, np.ones(rows), horizon=40)
    costs = np.tile([-1.0, 4, 0, 0], (rows, 1))
    own_costs = np.where(seen.positive, 1.0, 4.0)
    table = LabelledTable({"risk": "number"}, {"risk": risk}, seen.positive, own_costs, costs)
    return table, seen, probability


def test_the_weights_are_those_of_kaplan_and_meier():
    # The open example's weight goes to the three that ended later, a third each.
    seen = Observations(
        is_open=np.array([False, True, False, False, False]),
        positive=np.array([False, True, False, True, True]),
        ended=np.array([1, np.nan, 3, 4, 5]),
        watched=np.array([9, 2, 9, 9, 9]),
        counts=np.ones(5),
    )
    endings = Endings(seen)
    assert endings.weights() == pytest.approx([1, 0, 4 / 3, 4 / 3, 4 / 3])
    assert endings.negative_by(np.array([0, 1, 2, 3])) == pytest.approx([0, 3 / 7, 3 / 7, 1])
    # At age 2, 4/7 of the negatives are open, and all of the positives.
    assert endings.chance_negative(np.full(5, 0.5)) == pytest.approx([1, 4 / 11, 1, 0, 0])


def test_an_example_that_outlasts_every_ending_is_positive():
    is_open = np.array([False, False, True])
    positive = np.array([False, True, True])
    seen = Observations(is_open, positive, np.array([1, 2, np.nan]), np.full(3, 9), np.ones(3), 12)
    assert Endings(seen).chance_negative(np.full(3, 0.9))[2] == 0


@pytest.mark.parametrize("younger_if_risky", [0, 0.6])
def test_each_chance_and_the_weighted_endings_agree_with_the_truth(younger_if_risky):
    table, seen, probability = world(12_000, 0, younger_if_risky)
    if_negative = probability * np.clip((24 - seen.watched) / 20, 0, 1)
    if_positive = (1 - probability) * np.clip((36 - seen.watched) / 18, 0.001, 1)
    truth = if_negative / (if_negative + if_positive)

    chance = chance_negative(table, seen, seed=0)
    assert np.abs(chance - truth)[seen.is_open].mean() < 0.015
    assert (chance[~seen.is_open] == ~seen.positive[~seen.is_open]).all()
    assert Endings(seen, chance).negative_by(np.array([9, 14])) == pytest.approx(
        [0.25, 0.5], abs=0.03
    )

    weights = ending_weights(table, seen)
    assert np.average(~seen.positive, weights=weights) == pytest.approx(
        probability.mean(), rel=0.08
    )
    assert np.mean(~seen.positive[~seen.is_open]) > 1.1 * probability.mean()


def test_positives_need_no_age():
    table, seen, probability = world(12_000, 1)
    ended = np.where(seen.positive, np.nan, seen.ended)
    undated = Observations(seen.is_open, seen.positive, ended, seen.watched, seen.counts, 40)
    expected = pytest.approx(probability.mean(), rel=0.05)
    assert chance_negative(table, undated, seed=0).mean() == expected
    assert np.average(~seen.positive, weights=Endings(undated).weights()) == expected


def test_the_copies_of_an_example_share_its_weight_a_fold_and_a_sample():
    table, seen, _ = world(600, 2)
    rows = split_open(table, chance_negative(table, seen, seed=0), table.stakes())
    assert rows.has_copies.sum() > 400
    assert np.bincount(rows.example_ids, rows.counts) == pytest.approx(1)
    assert (rows.own_costs == np.where(rows.positive, 1, 4)).all()
    for mask in (*rows.folds(seed=0), rows.sampled_rows(300, seed=0)):
        assert mask.any()
        assert not set(rows.example_ids[mask]) & set(rows.example_ids[~mask])


def test_copies_do_not_make_a_rare_level_common_enough_to_name():
    job = np.array(["judge"] * 6 + ["clerk", "cook"] * 50, object)
    ids = np.concatenate([[0, 0, 1, 1, 2, 2], np.arange(3, 103)])
    repaid = np.arange(106) % 2 == 0
    assert "judge" in repr(ScorecardSVC().fit({"job": job}, repaid).scorer_)
    assert "judge" not in repr(ScorecardSVC().fit({"job": job}, repaid, example_ids=ids).scorer_)


def test_a_guarantee_counts_the_rows_that_it_is_given_and_no_copies():
    table, _, _ = world(1500, 3)
    model = ScorecardSVC(limits=Limits(false_positive_rate=0.3, confidence=0.9), pairs=0)
    chosen = np.arange(1500) >= 1000
    model.fit(table.columns, table.positive, for_guarantee=chosen)
    assert (model.guarantee_mask_ == chosen).all()
    with pytest.raises(ValueError, match="cannot count copies"):
        model.fit(table.columns, table.positive, example_ids=np.arange(1500) // 2)
    with pytest.raises(ValueError, match="one value for each row"):
        model.fit(table.columns, table.positive, example_ids=[1, 2])
