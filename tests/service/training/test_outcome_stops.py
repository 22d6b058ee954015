"""Books in which the outcomes of some loans are known up to an earlier day than those of others."""

from datetime import date, timedelta

import numpy as np
import pytest

from service.data.synthetic import as_known_on, with_end_dates
from service.training.book_reading import read_book
from service.training.schemas import TrainingOptions
from tests.service.support import batch_of_loans, book, expect

EXTRACTED = date(2022, 12, 15)
TODAY = date(2025, 6, 30)


def six_years(rows=6000, seed=0):
    """Whole lives that start from 2020 to 2025."""
    loans = book(rows, seed)
    days = np.random.default_rng(seed).integers(6 * 365, size=rows).tolist()
    started = [
        loan | {"applied_at": str(date(2020, 1, 1) + timedelta(day))}
        for loan, day in zip(loans, days, strict=True)
    ]
    return with_end_dates(started, seed)


def extract(lives, day, after=date.min, until=date.max):
    started = [loan for loan in lives if str(after) < loan["applied_at"] <= str(until)]
    return as_known_on(started, day)


def reading_of(loans, **options):
    batch = batch_of_loans(loans)
    return read_book(batch.frame, batch.summary, TrainingOptions(**options))


def fitted_over_true_rate(reading, lives, loans):
    ids = {loan["application_id"] for loan in loans}
    truth = np.mean([loan["outcome"] == "bad" for loan in lives if loan["application_id"] in ids])
    rows = reading.book.rows_to_fit(TrainingOptions())
    return rows.mean(~rows.good) / truth


def history_and_later_loans(lives):
    return extract(lives, EXTRACTED) + extract(lives, TODAY, after=EXTRACTED)


def history_and_an_overlapping_file(lives):
    cut = date(2022, 3, 31)
    return extract(lives, EXTRACTED, until=cut) + extract(lives, TODAY, after=cut)


def three_extracts(lives):
    second = date(2024, 3, 20)
    later = extract(lives, second, after=EXTRACTED) + extract(lives, TODAY, after=second)
    return extract(lives, EXTRACTED) + later


def one_late_outcome(lives):
    history = extract(lives, EXTRACTED)
    history[0] |= {"outcome": "bad", "outcome_at": str(TODAY)}
    return history


def reports_that_lag(lives):
    unreported = {"outcome": None, "outcome_at": None}
    newer = extract(lives, date(2023, 12, 15), after=EXTRACTED)
    return extract(lives, EXTRACTED) + [loan | unreported for loan in newer]


@pytest.mark.parametrize(
    ("mixed", "stops"),
    [
        (history_and_later_loans, 1),
        (history_and_an_overlapping_file, 1),
        (three_extracts, 2),
        (one_late_outcome, 1),
        (reports_that_lag, 1),
    ],
)
def test_loans_count_as_watched_only_until_their_outcomes_stop(mixed, stops):
    lives = six_years()
    loans = mixed(lives)
    reading = reading_of(loans, horizon_months=24)
    assert fitted_over_true_rate(reading, lives, loans) == pytest.approx(1, abs=0.08)
    assert [warning.code for warning in reading.warnings] == ["outcomes_stop"] * stops
    earliest = min(stop["day"] for stop in reading.ages["outcome_stops"])
    assert "2022-11-25" <= earliest <= str(EXTRACTED)


def test_an_as_of_after_the_extract_adds_no_months():
    loans = extract(six_years(), EXTRACTED)
    by_default = reading_of(loans)
    too_late = reading_of(loans, as_of=str(TODAY))
    assert too_late.ages["horizon_months"] == by_default.ages["horizon_months"]
    assert too_late.ages["default_curve"] == by_default.ages["default_curve"]
    assert abs(too_late.ages["reached_horizon"] - by_default.ages["reached_horizon"]) <= 3


@pytest.mark.parametrize("seed", range(4))
def test_a_current_book_has_no_stop(seed):
    lives = six_years(1500 * (seed + 1), seed)
    never_repaid = [
        loan if loan["outcome"] == "bad" else loan | {"outcome_at": "2099-01-01"} for loan in lives
    ]
    books = [
        extract(lives, date(2023, 3, 1 + 9 * seed)),
        extract(lives, TODAY, until=EXTRACTED),
        extract(never_repaid, TODAY, until=date(2021, 6, 30)),
    ]
    for loans in books:
        assert "outcome_stops" not in reading_of(loans, horizon_months=24, as_of=None).ages
    assert "outcome_stops" not in reading_of(books[2], horizon_months=24, as_of=str(TODAY)).ages


@pytest.mark.slow
def test_a_revision_reads_the_book_as_the_training_did(api):
    loans = history_and_later_loans(six_years(2500))
    api.store(loans)
    limits = {"limits": {"bad_approved": 0.3}}
    first = api.train(policy=limits, horizon_months=24)
    assert len(first["loan_ages"]["outcome_stops"]) == 1
    api.revise(policy={})
    thresholds = api.revise(2, policy=limits)["decision_rule"]["thresholds"]
    assert thresholds == pytest.approx(first["decision_rule"]["thresholds"])
    expect(api.post_erase(loans[0]["application_id"]))
    assert api.revise(policy=limits)["loan_ages"] == first["loan_ages"]
