"""Back-tests with open loans, judged by the same loans once all have ended."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.backtests import AS_OF, STRICTER, steady, with_profits
from service.data.synthetic import as_known_on, loan_book, with_end_dates
from service.platform.db import tables
from service.portfolio.backtests import endings
from service.training.open_loans import LoanStates
from tests.service.console.support import text
from tests.service.support import bearer, codes, expect, rule


def weighted(loans, horizon=None, swaps=None):
    """The loans' rows with their weights, and the codes of the notes."""
    rows = pl.DataFrame(loans, infer_schema_length=None).unnest("costs")
    rows = rows.with_columns(
        pl.col("applied_at", "outcome_at").cast(pl.String),
        good=pl.col("outcome") == "good",
        is_open=pl.col("outcome").is_null(),
        probability_bad=0.1,
        realised_profit=pl.col("outcome").replace_strict({"good": 1.0, "bad": -5.0}, default=None),
    )
    tested = endings.TestedLoans.of(LoanStates.of(endings.loan_dates(rows)), horizon)
    rows = rows.with_columns(tested.seen_good)
    pairs = np.zeros(len(rows)) if swaps is None else swaps
    rows = rows.hstack(tested.weights(rows, pairs, np.ones(len(rows), bool)))
    return rows, codes([note.to_stored() for note in tested.notes(rows)])


@pytest.fixture(scope="module")
def ended():
    return with_end_dates(steady(6000, 1))


def test_a_default_after_the_horizon_does_not_count(ended):
    rows, notes = weighted(as_known_on(ended, AS_OF), horizon=12)
    ages = [
        date.fromisoformat(e["outcome_at"]) - date.fromisoformat(e["applied_at"]) for e in ended
    ]
    is_bad = np.array([loan["outcome"] == "bad" for loan in ended])
    early = (is_bad & (np.array(ages) <= timedelta(365))).sum()
    assert rows.filter(seen_good=False)["weight"].sum() == pytest.approx(early, rel=0.1)
    assert rows["realised_weight"].count() == 0
    assert notes == ["endings_weighted", "measured_at_horizon", "many_still_open"]


def test_loans_that_have_all_ended_count_once_whatever_the_horizon(ended):
    rows, notes = weighted(ended, horizon=12)
    assert set(rows["weight"]) == set(rows["realised_weight"]) == {1}
    assert rows["seen_good"].to_list() == rows["good"].to_list()
    assert notes == ["measured_over_whole_lives"]
    assert weighted(ended)[1] == []


def defaults_in(rows):
    return rows.filter(seen_good=False)["weight"].sum()


def test_one_open_loan_does_not_change_what_is_measured(ended):
    still_open = {"applied_at": str(AS_OF), "outcome": None, "outcome_at": None}
    rows, notes = weighted([*ended, ended[0] | still_open], horizon=12)
    assert defaults_in(rows) == pytest.approx(defaults_in(weighted(ended)[0]), abs=1)
    assert notes == ["endings_weighted", "measured_over_whole_lives"]


def test_one_late_default_does_not_stand_for_all_the_loans_that_were_never_reported(ended):
    forgotten = [loan | {"outcome": None, "outcome_at": None} for loan in ended[:400]]
    late = ended[0] | {"outcome": "bad", "applied_at": "2015-01-01", "outcome_at": "2026-01-01"}
    rows, _ = weighted([*forgotten, *ended[400:], late])
    assert rows["weight"].max() < 2


def test_young_swaps_give_no_figure_although_most_loans_have_ended(ended):
    young = as_known_on(ended, AS_OF)[-500:]
    old = [loan for loan in ended if loan["outcome_at"] < str(AS_OF)] * 2
    swaps = np.arange(len(old) + len(young)) >= len(old)
    rows, notes = weighted(old + young, swaps=swaps)
    assert (rows["weight"].count(), notes) == (0, ["many_still_open"])


def test_a_default_after_the_horizon_keeps_its_realised_loss(ended):
    """The oldest loans have all ended, and the others are too young to have passed the horizon."""
    old = [loan for loan in ended if loan["applied_at"] < "2021"]
    young = [loan for loan in ended if loan["applied_at"] > "2023-07"]
    rows, _ = weighted(as_known_on(old + young, AS_OF), horizon=20)
    truth, _ = weighted(old + young)
    realised = (rows["realised_weight"] * rows["realised_profit"]).sum()
    assert rows.filter(seen_good=True, good=False).height > 30
    assert realised / len(rows) == pytest.approx(truth["realised_profit"].mean(), abs=0.08)


@pytest.mark.parametrize("dated_every", [50, 6000])
def test_defaults_without_a_date_are_not_said_to_lie_within_the_horizon(ended, dated_every):
    known = [
        loan | {"outcome_at": None} if (place + 1) % dated_every else loan
        for place, loan in enumerate(as_known_on(ended, AS_OF))
    ]
    _, notes = weighted(known, horizon=12)
    assert notes == ["mature_months_only", "measured_over_whole_lives"]


def test_undated_defaults_do_no_harm_if_the_dated_ones_all_come_in_time(ended):
    known = [
        loan | {"outcome_at": None} if place % 2 else loan
        for place, loan in enumerate(as_known_on(ended, AS_OF))
    ]
    rows, notes = weighted(known, horizon=36)
    assert notes == ["endings_weighted", "measured_at_horizon"]
    assert defaults_in(rows) == pytest.approx(defaults_in(weighted(ended)[0]), rel=0.1)


def test_older_swaps_stand_only_for_themselves_and_young_ones_give_no_figure(ended):
    known = as_known_on(ended, AS_OF)
    place = np.arange(len(known))
    is_old = (place < 3000) & (place % 3 == 0)
    rows, _ = weighted(known, horizon=36, swaps=is_old)
    assert rows.filter(is_old)["weight"].sum() == pytest.approx(is_old.sum(), rel=0.01)
    rows, notes = weighted(known, horizon=36, swaps=(place > 4500) & (place % 3 == 0))
    assert (rows["weight"].count(), notes) == (0, ["many_still_open"])


def test_start_dates_alone_leave_the_mature_months(ended):
    rows, notes = weighted([loan | {"outcome_at": None} for loan in as_known_on(ended, AS_OF)])
    assert "2020-12" < rows.filter(weight=1)["applied_at"].max() < "2021-07"
    assert notes == ["mature_months_only"]


@pytest.mark.parametrize("hidden", [{}, {"applied_at": None, "outcome_at": None}])
def test_a_young_or_undated_book_has_no_figure(ended, hidden):
    rows, notes = weighted([loan | hidden for loan in as_known_on(ended, date(2021, 3, 1))])
    assert (rows["weight"].count(), rows["realised_weight"].count()) == (0, 0)
    assert notes == ["many_still_open"]


def check_is_near(result, truth, tolerance=0.15):
    for found, true in zip(result["versions"], truth["versions"], strict=True):
        for name in ("bad_rate_among_approved", "profit", "realised_profit"):
            assert found[name] == pytest.approx(true[name], rel=tolerance)
    for name in ("profit_change", "realised_profit_change"):
        low, high = result[name]["interval"]
        assert low < truth[name]["money"] < high


@pytest.mark.slow
def test_a_data_set_with_open_loans_gives_what_it_will_once_they_end(trained, ended, commands):
    trained.revise(policy=STRICTER)
    trained.store(with_profits(ended), "ended")
    trained.store(with_profits(as_known_on(ended, AS_OF)), "open")
    truth = trained.backtest(1, 2, dataset="ended", groups=["owns_home"])["result"]
    job = trained.backtest(1, 2, dataset="open", groups=["owns_home"])
    check_is_near(job["result"], truth)
    check_is_near(job["result"]["groups"][0], truth["groups"][0], tolerance=0.25)
    said = f"a default within {job['result']['horizon_months']} months"
    page = text(trained.client.get(f"/console/backtests/{job['job_id']}"))
    assert said in page
    assert f"Bad rate within {job['result']['horizon_months']} months" in page
    assert (
        said in commands.run("models", "backtest", "default", "1", "2", "--dataset", "open").stdout
    )


@pytest.mark.slow
@pytest.mark.postgres
def test_so_do_stored_decisions_and_few_endings_stay_hidden(trained, database):
    trained.revise(policy=STRICTER)
    today = tables.now().date()
    loans = with_end_dates(loan_book(4000, 2, period=(today - timedelta(4 * 365), today)))
    fields = ("application_id", "features", "costs", "applied_at")
    granted = []
    for start in range(0, len(loans), 1000):
        part = loans[start : start + 1000]
        decided = trained.decide(*({name: loan[name] for name in fields} for loan in part))
        granted += [
            loan for loan, e in zip(part, decided, strict=True) if e["decision"] == "approve"
        ]
    reports = [
        (loan["application_id"], loan["outcome"], loan["realised_profit"], loan["outcome_at"])
        for loan in with_profits(as_known_on(granted, today))
        if loan["outcome"]
    ]
    expect(trained.post_outcomes(*reports))
    trained.store([loan | {"outcome_at": None} for loan in with_profits(granted)], "ended")
    truth = trained.backtest(1, 2, dataset="ended")["result"]
    check_is_near(trained.backtest(1, 2)["result"], truth)

    amounts = [loan["features"]["amount"] for loan in granted]
    rare = next(amount for amount in amounts if amounts.count(amount) < 5)
    trained.revise(policy={"rules": [rule("rare", f"amount == {rare}")]})
    job = trained.backtest(1, 3)
    assert job["result"]["profit_change"]["money"]
    trained.client.headers.update(bearer(database, "modeller", "train"))
    shown = trained.get(f"/jobs/{job['job_id']}")["result"]
    assert shown["profit_change"] is shown["realised_profit_change"] is None
    assert shown["swap_set"][0]["realised_profit"] is shown["versions"][0]["profit"] is None
