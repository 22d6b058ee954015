"""The paper's rules against their closed forms, for unit Gaussians at -1 and 1."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, norm

from cssvm.limits import (
    NEGATIVE,
    POSITIVE,
    REFER,
    Limits,
    Rate,
    TooFewRows,
    Unreachable,
    error_rates,
    fit_band,
    set_aside,
)


def gaussians(negatives=20_000, positives=20_000):
    """Evenly spaced quantiles, which stand for the densities without sampling noise."""
    parts = [norm.ppf((np.arange(n) + 0.5) / n) for n in (negatives, positives)]
    return np.r_[parts[0] - 1, parts[1] + 1], np.arange(negatives + positives) >= negatives


X, Y = gaussians()
# The log likelihood ratio is 2x.
SCALES = {"x": lambda x: x, "likelihood ratio": lambda x: np.exp(2 * x)}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
@pytest.mark.parametrize(
    ("limits", "bayes", "lower", "upper"),
    [
        (Limits(0.05), None, norm.isf(0.05, -1), None),
        (Limits(0.4), None, norm.isf(0.4, -1), None),
        (Limits(None, 0.05), None, norm.ppf(0.05, 1), None),
        (Limits(0.4), 0, 0, None),
        (Limits(0.3, 0.3), 0, 0, None),
        (Limits(0.05, 0.5), 0, norm.isf(0.05, -1), None),
        (Limits(0.5, 0.05), 0, norm.ppf(0.05, 1), None),
        (Limits(0.05, 0.02), 0, norm.ppf(0.02, 1), norm.isf(0.05, -1)),
    ],
)
def test_class_limits_give_the_analytic_thresholds(scale, limits, bayes, lower, upper):
    band = fit_band(scale(X), Y, limits, None if bayes is None else scale(bayes))
    assert band.refers == (upper is not None)
    expected = scale(np.array([lower, lower if upper is None else upper]))
    np.testing.assert_allclose([band.lower, band.upper], expected, rtol=2e-3)


@pytest.mark.parametrize("negatives", [20_000, 5000])
@pytest.mark.parametrize("limit", [0.01, 0.05, 0.1])
def test_the_error_among_decided_is_met_with_the_analytic_fewest_referrals(negatives, limit):
    x, y = gaussians(negatives)
    prior = np.array([negatives, 20_000]) / len(x)
    even = np.log(prior[0] / prior[1]) / 2

    def shares(width):
        above = prior * norm.sf(even + width, [-1, 1])
        below = prior * norm.cdf(even - width, [-1, 1])
        return above[0] + below[1], above.sum() + below.sum()

    width = brentq(lambda width: np.divide(*shares(width)) - limit, 0, 5)
    actions = fit_band(x, y, Limits(error_among_decided=limit), even).decide(x)
    assert np.mean(actions == REFER) == pytest.approx(1 - shares(width)[1], abs=0.005)
    assert np.divide(*error_rates(actions, y)["error_among_decided"]) <= limit


def test_nothing_is_referred_if_the_bayes_error_is_within_the_limit():
    band = fit_band(X, Y, Limits(error_among_decided=norm.sf(1) + 0.001), 0)
    assert (band.lower, band.upper) == (0, 0)


@pytest.mark.parametrize("seed", range(10))
def test_ties_fall_on_the_safe_side_even_when_rounded_differently(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(300) < 0.6
    scores = np.round(rng.normal(2.0 * y)) + 0.1
    band = fit_band(scores, y, Limits(0.1, 0.1), 1)
    for rounding in (-1e-13, 0, 1e-13):
        rates = error_rates(band.decide(scores + rounding), y)
        assert np.divide(*rates["false_positive_rate"]) <= 0.1
        assert np.divide(*rates["false_negative_rate"]) <= 0.1


def test_likelihood_ratios_of_zero_and_infinity_are_scores_like_any_other():
    scores = [0, 0, np.inf, np.inf, np.inf]
    y = [False, False, False, True, True]
    assert fit_band(scores, y, Limits(0.4)).decide([0, np.inf]).tolist() == [NEGATIVE, POSITIVE]
    assert fit_band(scores, y, Limits(0.1)).decide([np.inf]).tolist() == [NEGATIVE]


@pytest.mark.parametrize("rows", [59, 93, 500, 4321])
def test_a_guarantee_takes_the_last_order_statistic_whose_tail_is_small_enough(rows):
    scores = np.arange(rows, dtype=float)
    band = fit_band(scores, np.zeros(rows, bool), Limits(0.05, confidence=0.95))
    errors = np.count_nonzero(band.decide(scores))
    assert binom.cdf(errors, rows, 0.05) <= 0.05 < binom.cdf(errors + 1, rows, 0.05)


@pytest.mark.parametrize(("limit", "needed"), [(0.05, 59), (0.01, 299)])
def test_too_few_rows_are_refused_with_the_number_needed(limit, needed):
    limits = Limits(limit, confidence=0.95)
    x, y = gaussians(needed - 1, 1000)
    assert Limits(limit, confidence=0.95).fewest_rows("false_positive_rate") == needed
    with pytest.raises(TooFewRows, match=f"needs {needed} negative.* there are {needed - 1}"):
        fit_band(x, y, limits)
    rng = np.random.default_rng(0)
    y = np.arange(3000) >= 2 * needed
    assert np.count_nonzero(set_aside(y, limits, rng) & ~y) == needed
    with pytest.raises(TooFewRows, match=f"{2 * needed} in all"):
        set_aside(y[1:], limits, rng)


@pytest.mark.parametrize(
    "limits", [Limits(1e-4, 1e-4), Limits(None, None, 0.2), Limits(None, None, 0.2, 0.95)]
)
def test_limits_that_a_useless_score_meets_only_by_referring_are_refused(limits):
    rng = np.random.default_rng(0)
    sample, pilot = ((rng.normal(size=1000), rng.random(1000) < 0.5) for _ in range(2))
    with pytest.raises(Unreachable, match="only by referring everything"):
        fit_band(*sample, limits, 0, pilot)


def test_a_guarantee_that_more_rows_would_give_says_how_many_more():
    limits = Limits(error_among_decided=0.02, confidence=0.95)
    with pytest.raises(Unreachable, match="times as many rows") as refused:
        fit_band(*gaussians(100, 100), limits, 0, (X, Y))
    more = 100 * refused.value.times
    assert fit_band(*gaussians(more, more), limits, 0, (X, Y)).refers


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Limits(0), "false_positive_rate must be above 0 and below 1, not 0"),
        (lambda: Limits(None, 1), "false_negative_rate must be above 0 and below 1"),
        (lambda: Limits(0.1, confidence=95), "confidence must be"),
        (lambda: Limits(float("nan")), "not nan"),
        (lambda: Limits(confidence=0.9), "Give a limit"),
        (lambda: Limits(0.1, None, 0.1), "alone"),
        (lambda: fit_band([1, np.nan], [0, 1], Limits(0.1)), "row 1 is NaN"),
        (lambda: fit_band([1, 2], ["bad", "good"], Limits(0.1)), "y == positive_label"),
        (lambda: fit_band([1, 2], [1, 1], Limits(0.1)), "no negative examples"),
        (lambda: fit_band(X, Y, Limits(0.1, 0.1)), "bayes_threshold"),
        (lambda: fit_band(X, Y, Limits(None, None, 0.1, 0.9), 0), "needs a pilot"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_interval_ends_where_the_binomial_tails_are_two_and_a_half_percent():
    low, high = Rate(12, 80).interval()
    assert [binom.sf(11, 80, low), binom.cdf(12, 80, high)] == pytest.approx([0.025, 0.025])
