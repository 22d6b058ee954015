"""The arithmetic of a recalibration, on simulated loans whose true level is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from service.core.loan_ages import DefaultCurve
from service.training.evaluation.intervals import share_interval
from service.training.revisions.recalibration.levels import (
    WatchedLoans,
    cross_fitted_shifts,
    observed_interval,
    shift_since_last_change,
    shift_to_loans,
    since_last_change,
)
from service.training.revisions.recalibration.shifting import reweighted
from tests.service.support import book, training_data_of

# Defaults come evenly in months 4 to 24.
CURVE = DefaultCurve(np.interp(range(25), [4, 24], [0, 1]).tolist())


def simulated(seed, ages, shifts):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-2.2, 0.8, len(ages))
    is_bad = rng.random(len(ages)) < expit(log_odds + shifts)
    defaulted = is_bad & (rng.uniform(4, 24, len(ages)) <= ages)
    started = (np.datetime64("2026-01") - ages).astype("datetime64[D]")
    return log_odds, WatchedLoans(defaulted, CURVE.by(ages), np.ones(len(ages)), started)


def test_young_loans_give_the_true_shift():
    log_odds, loans = simulated(0, np.repeat(range(12), 10_000), 0.8)
    assert shift_to_loans(log_odds, loans) == pytest.approx(0.8, abs=0.05)


def test_the_interval_covers_the_rate_at_which_young_loans_will_end():
    covered = 0
    for seed in range(100):
        log_odds, loans = simulated(seed, np.repeat(range(14), 100), 0.8)
        low, high = observed_interval(loans)
        covered += low < expit(log_odds + 0.8).mean() < high
    assert covered >= 90


def test_years_of_healthy_loans_do_not_dilute_a_change():
    ages = np.repeat(range(60), 100)
    recent = []
    pooled = []
    for seed in range(40):
        log_odds, loans = simulated(seed, ages, np.where(ages < 14, 0.9, 0))
        rows = since_last_change(log_odds, loans)
        recent.append(shift_to_loans(log_odds[rows], loans.take(rows)))
        pooled.append(shift_to_loans(log_odds, loans))
    assert np.median(recent) == pytest.approx(0.9, abs=0.15)
    assert np.median(pooled) < 0.15


def test_a_book_that_never_changed_is_used_whole():
    books = [simulated(seed, np.repeat(range(60), 100), 0.5) for seed in range(40)]
    assert sum(since_last_change(*loans).all() for loans in books) >= 34


def test_a_loans_own_outcome_never_moves_the_shift_that_judges_it():
    log_odds, loans = simulated(0, np.full(500, 30), 0.5)
    shifts = cross_fitted_shifts(log_odds, loans, 0)
    loans.defaulted[0] ^= True
    again = cross_fitted_shifts(log_odds, loans, 0)
    assert again[0] == shifts[0]
    assert (again != shifts).mean() == 0.9


def test_a_loan_that_moves_the_last_change_does_not_move_the_shift_that_judges_it():
    ages = np.repeat(range(24, 44), 50)
    log_odds, loans = simulated(0, ages, np.where(ages < 32, 0.9, 0))
    period = since_last_change(log_odds, loans)
    # With this weight, its default moves the change to an earlier month.
    loan = np.flatnonzero(~period & ~loans.defaulted)[0]
    loans.counts[loan] = 15
    shifts = cross_fitted_shifts(log_odds, loans, 0, shift_since_last_change)
    loans.defaulted[loan] = True
    assert since_last_change(log_odds, loans).sum() > period.sum()
    again = cross_fitted_shifts(log_odds, loans, 0, shift_since_last_change)
    assert again[loan] == shifts[loan]
    assert np.median(again) == pytest.approx(shift_since_last_change(log_odds, loans), abs=0.1)


@pytest.mark.parametrize("already_shown", [0, 0.6])
def test_reweighted_rows_are_the_same_applicants_at_the_new_level(already_shown):
    rng = np.random.default_rng(0)
    rows = training_data_of(book(50)).take(np.zeros(40_000, int))
    log_odds = rng.normal(-2, 1, len(rows))
    rows = replace(rows, positive=rng.random(len(rows)) > expit(log_odds + already_shown))
    risks = expit(log_odds + 1)
    weighted = reweighted(rows, risks)
    for approved in (risks < 0.2, risks < 0.4, risks < 1):
        assert weighted.mean(approved) == pytest.approx(approved.mean(), abs=0.003)
        assert weighted.mean(~rows.good, approved) == pytest.approx(
            risks[approved].mean(), rel=0.08
        )


def test_an_interval_holds_when_the_bad_rows_weigh_most():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(200):
        bad = rng.random(400) < 0.05
        low, high = share_interval(bad, np.where(bad, 4.0, 1.0))
        covered += low < 0.2 / 1.15 < high
    assert covered >= 186
