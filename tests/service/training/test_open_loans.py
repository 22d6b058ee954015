"""Training on a book whose latest loans have not ended."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from cssvm.limits import POSITIVE
from service.core.loan_ages import as_days, months_between
from service.data.synthetic import as_known_on, with_end_dates
from service.training import pipeline
from service.training.book_reading import read_book, watched_to_horizon
from service.training.evaluation.actions import assess_rows, decide_rows
from service.training.evaluation.splits import hold_out
from service.training.schemas import TrainingOptions
from tests.service.quick_training import without_fitted_baselines
from tests.service.support import (
    QUICK,
    batch_of_loans,
    book,
    expect,
    refusal,
    training_data_of,
)

TODAY = date(2022, 12, 31)
SCORECARD = {"kernel": "scorecard", "pairs": 0}
GUARANTEE = {"limits": {"bad_approved": 0.5, "confidence": 0.8}}


def whole_lives(rows=1500, seed=0):
    """They start from 2020 to 2022. Defaults come in months 4 to 24, and repayments by month 36."""
    return with_end_dates(book(rows, seed), seed)


def open_book(rows=1500, seed=0, day=TODAY):
    return as_known_on(whole_lives(rows, seed), day)


def without(loans, *fields):
    return [{name: value for name, value in loan.items() if name not in fields} for loan in loans]


def reading_of(loans, **options):
    batch = batch_of_loans(loans)
    return read_book(batch.frame, batch.summary, TrainingOptions(**options))


def trained(loans, **options):
    with without_fitted_baselines():
        loan_book = reading_of(loans, **options).book
        return pipeline.train(loan_book, TrainingOptions(**options), lambda share: None)


def codes(notices):
    return [notice["code"] for notice in notices]


def bad_rate(loans):
    return np.mean([loan["outcome"] == "bad" for loan in loans if loan.get("outcome")])


def test_ages_are_calendar_months():
    starts = as_days(["2020-01-15", "2020-01-31", "2020-02-01T09:30:00", None])
    ends = as_days(["2020-04-15", "2020-02-29", "2021-02-01", "2020-01-01"])
    ages = months_between(starts, ends)
    assert ages[:3] == pytest.approx([3, 1 - 2 / 31, 12])
    assert np.isnan(ages[3])


@pytest.mark.parametrize(
    "svm",
    [
        SCORECARD,
        pytest.param({"kernel": "linear", "norm": 1, "C": 0.1}, marks=pytest.mark.slow),
        pytest.param(QUICK, marks=pytest.mark.slow),
        pytest.param(QUICK | {"solver": "low_rank"}, marks=pytest.mark.slow),
        pytest.param({}, marks=pytest.mark.slow),
    ],
)
def test_the_probabilities_and_the_report_have_the_level_of_the_whole_book(svm):
    loans = open_book(5000)
    truth = bad_rate(book(5000))
    assert bad_rate(loans) > 1.5 * truth

    fitted = trained(loans, svm=svm)
    risk = assess_rows(fitted.version, training_data_of(book(5000))).probability_negative
    assert risk.mean() == pytest.approx(truth, rel=0.08)
    assert fitted.metrics["bad_rate"] == pytest.approx(truth, rel=0.25)
    assert fitted.default_curve.by(np.array([3, 14, 24])) == pytest.approx([0, 0.5, 1], abs=0.07)


def test_sampling_weights_count_in_the_split():
    """Every third repaid loan is kept, and stands for three."""
    lives = whole_lives(6000)
    kept = [loan for place, loan in enumerate(lives) if loan["outcome"] == "bad" or place % 3 == 0]
    for loan in kept:
        loan["features"] |= {"weight": 1 if loan["outcome"] == "bad" else 3}
    options = {"weight_feature": "weight"}
    loan_book = reading_of(as_known_on(kept, TODAY), **options).book
    for rows in (loan_book.rows_to_fit(TrainingOptions(**options)), loan_book.endings):
        assert rows.mean(~rows.good) == pytest.approx(bad_rate(lives), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{"bad_rate": 0.06}, {"bad_approved": 0.3}])
def test_a_limit_is_placed_as_if_every_loan_had_ended(limits):
    new = training_data_of(book(8000, seed=1))

    def approval_rate(loans):
        version = trained(loans, svm=SCORECARD, policy={"limits": limits}).version
        return new.mean(decide_rows(version, new, assess_rows(version, new)).actions == POSITIVE)

    loans = open_book(6000)
    in_hindsight = approval_rate(book(6000))
    assert approval_rate(loans) == pytest.approx(in_hindsight, abs=0.04)
    if "bad_rate" in limits:  # leaving the open loans out would turn far more away
        assert approval_rate([loan for loan in loans if loan["outcome"]]) < in_hindsight - 0.1


def test_the_test_rows_are_a_fifth_of_each_month_and_play_no_part_in_the_split():
    loan_book = reading_of(open_book()).book
    test = hold_out(loan_book, 0).test
    months = loan_book.loans.dates.astype("U7")
    for month in set(months):
        assert abs(test[months == month].sum() - (months == month).sum() / 5) < 3
    assert not loan_book.take(test).endings.has_copies.any()

    def fitted_chances(changed_book):
        return changed_book.take(~test).rows_to_fit(TrainingOptions()).chance_bad

    assert (
        fitted_chances(with_outcomes_swapped(loan_book, test)) == fitted_chances(loan_book)
    ).all()


def with_outcomes_swapped(loan_book, rows):
    good = loan_book.loans.good ^ (rows & ~loan_book.is_open)
    seen = replace(loan_book.open_loans.seen, positive=good)
    loans = replace(loan_book.loans, positive=good)
    return replace(loan_book, loans=loans, open_loans=loan_book.open_loans._replace(seen=seen))


def test_a_guarantee_counts_only_loans_watched_to_the_horizon():
    options = {"horizon_months": 24, "policy": GUARANTEE}
    rows = reading_of(open_book(), **options).book.rows_to_fit(TrainingOptions(**options))
    assert rows.for_guarantee.sum() > 100
    assert rows.dates[rows.for_guarantee].max() <= "2020-12-31"
    assert (rows.counts[rows.for_guarantee] == 1).all()

    frame = batch_of_loans(open_book()).frame
    later = watched_to_horizon(frame, 24).drop_nulls("outcome")
    latest = max(frame["applied_at"].max(), frame["outcome_at"].max())
    old = [loan for loan in whole_lives() if loan["applied_at"] <= "2020" + latest[4:]]
    assert later["outcome"].to_list() == [loan["outcome"] for loan in old]


def test_as_of_hides_what_came_later():
    earlier = date(2022, 6, 30)
    hidden = reading_of(whole_lives(1500), as_of=str(earlier))
    known_then = reading_of(open_book(day=earlier), as_of=str(earlier))
    assert hidden.ages == known_then.ages
    assert hidden.book.endings.counts == pytest.approx(known_then.book.endings.counts)


def test_a_default_after_the_horizon_is_good():
    lives = whole_lives()
    starts = as_days([loan["applied_at"] for loan in lives])
    ages = months_between(starts, as_days([loan["outcome_at"] for loan in lives]))
    is_bad = np.array([loan["outcome"] == "bad" for loan in lives])
    reading = reading_of(lives, horizon_months=12)
    assert (~reading.book.endings.good == is_bad & (ages <= 12)).all()
    assert reading.ages["reached_horizon"] == (is_bad & (ages > 12)).sum() > 0


def test_without_open_loans_end_dates_change_nothing_but_the_record():
    loans = whole_lives(600)
    extra = [loan | {"outcome": "not_taken_up", "application_id": None} for loan in book(200, 1)]
    dated = trained(loans + extra, svm=QUICK)
    assert dated.metrics == trained(without(loans, "outcome_at"), svm=QUICK).metrics
    assert dated.metrics["split"] == "latest"
    ages = reading_of(loans + extra).ages
    assert (ages["treatment"], ages["horizon_months"], ages["open_loans"]) == (None, None, 0)
    assert ages["default_curve"][-1] == 1


def test_a_history_without_dates_keeps_its_lifetime_risk_beside_young_loans():
    history = without(book(3000, seed=1), "applied_at", "application_id")
    reading = reading_of(history + open_book(3000, day=date(2020, 12, 31)))
    assert (reading.ages["horizon_months"], reading.warnings) == (None, [])
    for rows in (reading.book.rows_to_fit(TrainingOptions()), reading.book.endings):
        assert rows.mean(~rows.good) == pytest.approx(bad_rate(history), rel=0.08)


def test_open_loans_without_costs_get_estimates():
    loans = [loan if loan["outcome"] else loan | {"costs": None} for loan in open_book()]
    reading = reading_of(loans)
    assert reading.cost_sources["estimated"] == reading.ages["open_loans"]
    estimated = reading.book.rows_to_fit(TrainingOptions())
    stated = reading_of(open_book()).book.rows_to_fit(TrainingOptions())
    errors = np.abs(estimated.own_costs / stated.own_costs - 1)
    assert 0 < np.median(errors[stated.has_copies]) < 0.1


def test_the_costs_of_the_test_rows_play_no_part_in_the_estimates():
    loans = [loan if loan["outcome"] else loan | {"costs": None} for loan in open_book()]
    test = hold_out(reading_of(loans).book, 0).test

    def fitted_costs(factor):
        dearer = [
            loan | {"costs": {name: factor * cost for name, cost in loan["costs"].items()}}
            if is_test and loan["costs"]
            else loan
            for loan, is_test in zip(loans, test, strict=True)
        ]
        return reading_of(dearer).book.take(~test).rows_to_fit(TrainingOptions()).own_costs

    assert (fitted_costs(3) == fitted_costs(1)).all()


def test_realised_profits_are_of_whole_lives_or_are_not_given():
    lives = [
        loan | {"realised_profit": 1.0 if loan["outcome"] == "good" else -5.0}
        for loan in whole_lives(6000)
    ]
    known = as_known_on(lives, TODAY)
    loans = [loan if loan["outcome"] else loan | {"realised_profit": None} for loan in known]
    truth = np.mean([loan["realised_profit"] for loan in lives])

    endings = reading_of(loans, horizon_months=33).book.endings
    assert np.isnan(endings.profits).any()
    assert endings.mean(np.nan_to_num(endings.profits)) == pytest.approx(truth, abs=0.05)
    assert np.isnan(reading_of(loans, horizon_months=12).book.endings.profits).all()
    all_ended = reading_of(lives, horizon_months=12).book.endings
    assert all_ended.profits.mean() == pytest.approx(truth)


def test_the_stored_scores_hold_no_outcome():
    loans = open_book()
    scores = trained(loans, svm=SCORECARD).scores.refit
    has_ended = np.array([bool(loan["outcome"]) for loan in loans])[scores.places - 1]
    assert np.isnan(scores.chance_bad[has_ended]).all()
    assert (scores.chance_bad[~has_ended] > 0).mean() > 0.8


def test_running_loans_that_are_marked_good_block_the_version():
    flagged = [loan | {"outcome": loan["outcome"] or "good"} for loan in open_book()]
    (warning,) = reading_of(flagged).warnings
    assert warning.code == "open_loans"
    assert "marked good" in warning.text
    undated = [loan | {"outcome_at": None} for loan in whole_lives() if loan["outcome"] == "good"]
    defaults = [loan for loan in whole_lives() if loan["outcome"] == "bad"]
    assert reading_of(undated + defaults).warnings == []


def test_without_end_dates_only_mature_months_are_used():
    loans = without(open_book(6000, day=date(2023, 12, 31)), "outcome_at")
    reading = reading_of(loans)
    by_month = {}
    for loan in loans:
        by_month.setdefault(loan["applied_at"][:7], []).append(loan["outcome"] is not None)
    mature = {month for month, ended in by_month.items() if np.mean(ended) >= 0.9}
    assert set(reading.book.loans.dates.astype("U7")) == mature
    assert 5 < len(mature) < len(by_month)
    assert reading.ages["treatment"] == "mature_months"
    assert [warning.code for warning in reading.warnings] == ["immature_months"]


@pytest.mark.parametrize(
    ("loans", "options", "is_blocked"),
    [
        (without(open_book(), "outcome_at", "applied_at"), {}, True),
        (without(open_book(day=date(2022, 1, 1)), "outcome_at"), {}, True),
        (without(book(400)[:370] + open_book(400)[370:], "outcome_at", "applied_at"), {}, False),
        (open_book(3000, day=date(2021, 6, 30)), {}, True),
        (open_book(3000, day=date(2021, 6, 30)), {"horizon_months": 12}, False),
    ],
    ids=["no dates", "no mature month", "few open", "young", "young with a horizon"],
)
def test_a_book_that_cannot_show_its_risk_is_blocked(loans, options, is_blocked):
    warnings = reading_of(loans, **options).warnings
    assert [warning.code for warning in warnings] == ["open_loans"] * is_blocked


def test_a_blocked_version_and_its_revision_do_not_go_live(api):
    api.store(without(open_book(), "outcome_at", "applied_at"))
    assert codes(api.train(activate=True)["blockers"]) == ["open_loans"]
    assert codes(api.revise(labels={"income": "Pay"})["blockers"]) == ["open_loans"]
    assert api.post_activate(1).status_code == 409
    expect(api.post_activate(1, accept=["open_loans"]))


@pytest.mark.parametrize(
    ("fields", "options", "said"),
    [
        (["outcome_at"], {"horizon_months": 12}, "needs the age at which loans ended"),
        (["outcome_at", "applied_at"], {"as_of": "2022-01-01"}, "needs the loans' dates"),
        ([], {"as_of": "2999-01-01"}, "in the future"),
        ([], {"horizon_months": 60}, "Only 0 loans have been watched for 60 months"),
        ([], {"policy": {"limits": {"bad_approved": 0.05, "confidence": 0.95}}}, "to the horizon"),
    ],
)
def test_what_the_dates_cannot_give_is_refused(api, fields, options, said):
    loans = without(open_book(day=date(2022, 6, 30)), *fields)
    assert said in refusal(api.post_train(applications=loans, **options))["detail"]


@pytest.mark.slow
@pytest.mark.postgres
def test_the_record_a_revision_and_an_erasure_count_the_open_loans(api):
    loans = open_book(2500)
    api.store(loans)
    limits = {"limits": {"bad_approved": 0.3}}
    first = api.train(policy=limits, horizon_months=24, as_of="2022-12-31")
    ages = first["loan_ages"]
    is_open = [loan for loan in loans if not loan["outcome"]]
    too_young = [loan for loan in is_open if loan["applied_at"] > "2020-12-31"]
    assert (ages["open_loans"], ages["treatment"]) == (len(is_open), "split")
    assert ages["reached_horizon"] == len(is_open) - len(too_young)
    data = first["data"]
    assert (data["rows"], data["good"] + data["bad"]) == (2500, 2500 - len(too_young))
    assert "erased_rows" not in first
    report = api.client.get("/models/default/versions/1/report").text
    assert "Bad means a default within 24 months." in report

    api.revise(policy={})
    again = api.revise(2, policy=limits)
    # Stored scores are log odds, so on some processors the last digit differs.
    thresholds = pytest.approx(first["decision_rule"]["thresholds"], rel=1e-12, abs=0)
    assert again["decision_rule"] == first["decision_rule"] | {"thresholds": thresholds}
    assert again["metrics"]["profit"] == pytest.approx(first["metrics"]["profit"])
    assert api.train(like=1)["options"].get("as_of") is None

    erased = expect(api.post_erase(too_young[0]["application_id"]))
    assert {"model": "default", "version": 1} in erased["versions_holding"]
    assert api.get("/models/default/versions/1")["erased_rows"] == 1
    assert api.revise(policy=limits)["loan_ages"] == ages

    api.store(without(open_book(2500, seed=1), "application_id"), "later")
    guaranteed = api.revise(policy=GUARANTEE, dataset="later")
    old = [loan for loan in open_book(2500, seed=1) if loan["applied_at"] <= "2020-12-31"]
    assert guaranteed["guarantee_data"]["rows"] == len(old)
    assert api.train(policy=GUARANTEE, horizon_months=24)["metrics"]["limits"]["confidence"] == 0.8
