"""Vintages, the open book and the alert `bad_rate`, on loans of all ages."""

from datetime import timedelta

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import gamma, poisson
from sqlalchemy import select, update

from benchmarks.aging_books import (
    FIRST_DAY,
    Case,
    after_months,
    alert_months,
    even_curve,
    first_alerts,
    simulate_book,
)
from service.data.synthetic import with_end_dates
from service.decisions.loan_timing import Timing, curve_of_older_loans
from service.decisions.loans import all_loans
from service.models.schemas import Version
from service.platform.db import tables
from service.portfolio.monitoring import figures
from service.portfolio.monitoring.bad_rate_alerts import bad_loans_behind, excess_defaults
from service.portfolio.monitoring.excess_defaults import (
    EVIDENCE_FROM_FIRST,
    RISE,
    log_likelihood_ratio,
)
from service.portfolio.monitoring.totals import Totals
from service.portfolio.monitoring.vintages import open_book
from tests.service.console.support import text
from tests.service.support import approvable, book, change, codes, expect, new_applications

CURVE = even_curve(4, 24)
CHEAP = {"gain": 1000, "loss": 10}


def today():
    return tables.now().date()


def months_ago(months):
    """The first of a month."""
    return str(np.datetime64(today(), "M") - months) + "-01"


def monitoring(api, **query):
    return expect(api.client.get("/models/default/monitoring", params=query))


def bad_rate_alerts(api):
    alerts = monitoring(api)["alerts"]
    return {alert["subject"]: alert["text"] for alert in alerts if alert["kind"] == "bad_rate"}


def give_curve(database, horizon=None):
    """As if version 1 had been trained on loans that default evenly from month 4 to month 24."""
    with database.read() as connection:
        record = connection.scalar(select(tables.versions.c.record))
    loan_ages = {
        **dict.fromkeys(("open_loans", "reached_horizon", "left_out"), 0),
        **dict.fromkeys(("treatment", "as_of")),
        "horizon_months": horizon,
        "default_curve": CURVE.shares,
    }
    change(database, update(tables.versions).values(record=record | {"loan_ages": loan_ages}))


def load_history(api, factor, months=16, loans_a_month=60, prefix="old"):
    """Approve loans of past months, and report the defaults so far at `factor` times the risk."""
    rng = np.random.default_rng(0)
    sent = new_applications(months * loans_a_month, prefix=prefix)
    for place, application in enumerate(sent):
        application["applied_at"] = months_ago(1 + place % months)
    endings = []
    for application, decision in zip(sent, api.decide(*sent), strict=True):
        is_bad = rng.random() < factor * decision["probability_bad"]
        day = after_months(np.datetime64(application["applied_at"]), rng.uniform(4, 24))
        if decision["decision"] == "approve" and is_bad and day <= np.datetime64(today()):
            endings.append((application["application_id"], "bad", None, str(day)))
    expect(api.post_outcomes(*endings))


def test_the_likelihood_ratio_is_that_of_poisson_counts_at_an_uncertain_level():
    def chance(mean):
        return quad(lambda x: poisson.pmf(45, x * mean) * gamma.pdf(x, 80, scale=1 / 80), 0, 3)[0]

    ratio = chance(RISE * 30) / chance(30)
    assert np.exp(log_likelihood_ratio(45, 30, 80)) == pytest.approx(ratio, rel=1e-4)


def test_a_doubled_bad_rate_is_caught_by_month_14():
    assert np.sum(first_alerts(Case(factor=2, months=14), 20) <= 14) >= 19


@pytest.mark.slow
def test_a_healthy_book_seldom_raises_an_alert_in_three_years():
    assert np.isfinite(first_alerts(Case(), 40)).sum() <= 2


def test_years_of_good_loans_do_not_bury_a_bad_year():
    simulated = simulate_book(Case(factor=2, since_month=96, months=114), 0)
    cohorts = simulated.on(after_months(FIRST_DAY, 114))
    excess = excess_defaults(cohorts, Timing(CURVE), 300)
    assert cohorts.loans.is_bad.sum() < 1.2 * cohorts.risk @ CURVE.by(cohorts.loans.age)
    assert "2011-09" <= excess.first_month <= "2012-04"


def test_a_bad_year_long_ago_is_past():
    simulated = simulate_book(Case(months=120, level_is_estimated=False), 0)
    in_first_year = simulated.starts < after_months(FIRST_DAY, 12)
    fails = in_first_year & (np.arange(len(in_first_year)) % 7 == 0)
    ends = np.where(fails, after_months(simulated.starts, 12), simulated.ends)
    simulated = simulated._replace(is_bad=simulated.is_bad | fails, ends=ends)
    assert next(alert_months(simulated, CURVE, 300, 24)) < 24
    assert not excess_defaults(simulated.on(after_months(FIRST_DAY, 120)), Timing(CURVE), 300)


def test_only_loans_that_have_shown_their_defaults_give_a_curve():
    simulated = simulate_book(Case(factor=3, since_month=30, months=48), 0)
    young = simulated.on(after_months(FIRST_DAY, 22)).loans
    assert curve_of_older_loans(young, None) is None
    old = simulated.on(after_months(FIRST_DAY, 48)).loans
    ages = np.arange(30)
    assert curve_of_older_loans(old, None).by(ages) == pytest.approx(CURVE.by(ages), abs=0.08)

    undated = old._replace(is_dated=~old.is_dated)
    assert curve_of_older_loans(undated, None) == curve_of_older_loans(old, None)
    reported_today = undated._replace(default_age=np.ceil(old.age))
    assert curve_of_older_loans(reported_today, None) is None


def test_the_expected_loss_is_what_the_open_loans_go_on_to_lose():
    simulated = simulate_book(Case(loans_a_month=3000, level_is_estimated=False), 0)
    early = np.random.default_rng(1).uniform(1, 30, len(simulated.starts))
    ends = np.where(simulated.is_bad, simulated.ends, after_months(simulated.starts, early))
    day = after_months(FIRST_DAY, 36)
    found = open_book(simulated._replace(ends=ends).on(day), {1: Timing(CURVE)})
    assert found.open_loans == np.sum(ends > day)
    assert found.expected_loss == pytest.approx(np.sum(simulated.is_bad & (ends > day)), rel=0.03)


@pytest.mark.postgres
def test_vintages_count_each_loan_at_its_age(live, database):
    give_curve(database, horizon=24)
    starts = dict.fromkeys("abc", months_ago(14)) | dict.fromkeys("de", months_ago(40))
    starts["future"] = str(today() + timedelta(90))
    sent = [approvable(key) | {"applied_at": day} for key, day in starts.items()]
    risk = live.decide(*sent, sent[0])[0]["probability_bad"]
    expect(
        live.post_outcomes(
            ("b", "bad", None, months_ago(3)),
            ("c", "not_taken_up"),
            ("d", "bad", None, months_ago(16)),
            ("e", "bad", None, months_ago(15)),
        )
    )
    due = (10 + (today().day - 1) / 31) / 20
    found = monitoring(live)
    assert [tuple(vintage.values()) for vintage in found["vintages"]] == [
        (months_ago(40)[:7], 2, 1, pytest.approx(2 * risk)),
        (months_ago(14)[:7], 2, 1, pytest.approx(2 * risk * due)),
        (months_ago(0)[:7], 1, 0, 0),
    ]
    still_to_default = risk * (1 - due) / (1 - risk * due)
    assert found["book"] == {
        "open_loans": 2,
        "expected_loss": pytest.approx(CHEAP["loss"] * (risk + still_to_default)),
    }
    assert found["items"][0]["approved_loans"] == 5
    assert found["vintage_curves"][1]["default_rates"] == [0] * 11 + [0.5] * 4
    assert not any("slow" in note for note in found["notes"])


@pytest.mark.slow
@pytest.mark.postgres
def test_a_trial_call_to_another_version_does_not_take_an_open_loan(trained, database):
    trained.revise(policy={"adjust": {"loss": "2 * loss"}})
    trained.decide(approvable("a"))
    risk = trained.decide(approvable("a"), approvable("b"), version=2)[0]["probability_bad"]
    with database.read() as connection:
        loans = {loan.application_id: loan.version for loan in all_loans(connection, "default")}
    assert loans == {"a": 1, "b": 2}
    found = monitoring(trained, version=2)
    assert found["book"] == {"open_loans": 1, "expected_loss": pytest.approx(CHEAP["loss"] * risk)}
    assert [vintage["loans"] for vintage in found["vintages"]] == [1]
    assert any("version 2" in note and "slow" in note for note in found["notes"])


@pytest.mark.slow
@pytest.mark.postgres
def test_erased_loans_keep_their_vintage_and_damaged_ones_break_nothing(live, database):
    live.decide(*(approvable(key) | {"applied_at": months_ago(9)} for key in "abcd"))
    expect(live.post_outcomes(("a", "bad", None, months_ago(2))))
    before = monitoring(live)
    for _ in range(2):
        live.erase("a", "b")
        assert monitoring(live)["vintages"] == before["vintages"]
    for key, damage in {"c": {"reply": []}, "d": {"application": {"applied_at": "May"}}}.items():
        change(database, update(tables.decisions).filter_by(application_id=key).values(damage))
    assert [vintage["loans"] for vintage in monitoring(live)["vintages"]] == [2, 1]


def test_figures_that_a_release_stored_are_worked_out_again(live, database, monkeypatch):
    monkeypatch.setattr(figures, "LARGE", 1)
    live.decide(approvable("a"))
    fresh = monitoring(live)
    with database.read() as connection:
        stored = connection.scalar(select(tables.monitoring.c.figures))
    released = {"totals": {name: stored["totals"][name] for name in ("marks", "sums")}}
    change(database, update(tables.monitoring).values(figures=released))
    assert monitoring(live) == fresh


def test_an_alert_without_a_curve_outlasts_more_approvals(live):
    risk = live.decide(*(approvable(f"a{number}") for number in range(100)))[0]["probability_bad"]
    expect(live.post_outcomes(*((f"a{number}", "bad") for number in range(round(300 * risk) + 15))))
    alerts = bad_rate_alerts(live)
    assert "in their whole lives" in alerts["version 1"]
    live.decide(*(approvable(f"b{number}") for number in range(500)))
    assert bad_rate_alerts(live) == alerts


@pytest.mark.slow
@pytest.mark.postgres
@pytest.mark.parametrize("factor", [1, 2.5])
def test_a_loaded_history_raises_an_alert_only_if_it_is_bad(api, commands, factor):
    api.store(with_end_dates(book(1500)))
    api.train(svm={"kernel": "scorecard"})
    load_history(api, factor, loans_a_month=150)
    alerts = bad_rate_alerts(api)
    assert list(alerts) == ([] if factor == 1 else ["version 1"])
    vintages = monitoring(api)["vintages"]
    defaults = sum(vintage["defaults"] for vintage in vintages)
    expected = sum(vintage["expected_defaults"] for vintage in vintages)
    assert defaults / expected == pytest.approx(factor, rel=0.3)

    page = api.client.get("/console/models/default/monitoring")
    assert f"{defaults} have defaulted, where {expected:.1f} were expected" in text(page)
    assert "Age in months" in page.text
    shown = commands.run("models", "vintages", "default").stdout
    assert f"{expected:.1f}" in shown
    assert ("--recalibrate-outcomes" in shown) == bool(alerts)


@pytest.mark.slow
def test_a_new_version_answers_for_earlier_loans_unless_it_expects_their_defaults(api):
    loans = with_end_dates(book(1500))
    api.store(loans)
    api.train(svm={"kernel": "scorecard"})
    load_history(api, 2.5, loans_a_month=150)
    api.revise(policy={"adjust": {"loss": "2 * loss"}})
    api.train()
    for version in (2, 3):
        expect(api.post_activate(version, accept_warnings=True))
        assert list(bad_rate_alerts(api)) == [f"version {version}"]
    recalibrated = api.revise(recalibrate={"outcomes": True})
    expect(api.post_activate(recalibrated["version"], accept_warnings=True))
    assert bad_rate_alerts(api) == {}


@pytest.mark.slow
@pytest.mark.postgres
def test_comparisons_count_open_loans_and_no_offer_that_was_not_taken_up(trained):
    trained.revise(policy={"adjust": {"loss": "2 * loss"}})
    expect(trained.put_challenger(2, 0.5))
    decided = trained.decide(*(approvable(str(number)) for number in range(100)))
    its = [decision["application_id"] for decision in decided if decision["version"] == 2]
    expect(trained.post_outcomes((its[0], "bad"), *((key, "not_taken_up") for key in its[1:11])))
    comparison = monitoring(trained)["challenger"]
    side = comparison["challenger"]
    assert (side["applications"], side["loans"], side["resolved"]) == (len(its), len(its) - 10, 1)
    assert side["defaulted_so_far"]["value"] == pytest.approx(1 / side["loans"])
    full_profit = comparison["champion"]["expected_profit"]["value"]
    assert side["expected_profit"]["value"] == pytest.approx(full_profit * (1 - 10 / len(its)))
    page = text(trained.client.get("/console/models/default/monitoring"))
    assert "Defaulted so far" in page
    assert "Bad rate of ended loans" not in page
    assert "follow once nine tenths" in page
    for measures in (side, comparison["difference"]):
        assert (measures["bad_rate"], measures["profit"]) == (None, None)

    result = trained.backtest(1, 2)["result"]
    assert result["rows"] == 90
    assert result["versions"][0]["defaulted_so_far"] == pytest.approx(1 / 90)
    assert "many_still_open" in codes(result["notices"])
    assert result["versions"][0]["bad_rate_among_approved"] is result["profit_change"] is None


def report_lifetime_defaults(api, age, rate_within, rate_after, is_dated):
    """Return their ids. The rates are multiples of the risk, before and after month 24."""
    sent = [approvable(f"a{n}") | {"applied_at": months_ago(age)} for n in range(400)]
    expected = len(sent) * api.decide(*sent)[0]["probability_bad"]
    ages = [10] * round(rate_within * expected) + [30] * round(rate_after * expected)
    days = [months_ago(age - months) if is_dated else None for months in ages]
    expect(api.post_outcomes(*((f"a{n}", "bad", None, day) for n, day in enumerate(days))))
    return [f"a{n}" for n in range(len(days))]


@pytest.mark.postgres
def test_erasing_late_defaults_does_not_bring_them_inside_the_horizon(live, database):
    give_curve(database, horizon=24)
    ids = report_lifetime_defaults(live, 40, rate_within=1, rate_after=2, is_dated=True)
    before = monitoring(live)["vintages"]
    live.erase(*ids)
    assert monitoring(live)["vintages"] == before
    assert bad_rate_alerts(live) == {}


@pytest.mark.postgres
def test_an_erasure_keeps_each_age_in_whole_months_and_no_day(live, database):
    loans = {
        "a": ("2023-01-02", "2024-01-02"),
        "b": ("2023-01-02", "2024-01-03"),
        "c": ("2023-01-31", "2024-01-01"),
        "d": ("2023-01-31", "2023-01-31"),
        "e": (months_ago(13), str(today())),
    }
    live.decide(*(approvable(key) | {"applied_at": start} for key, (start, _) in loans.items()))
    live.decide(approvable("f"))
    expect(live.post_outcomes(("a", "bad", None, "2023-06-06")))
    expect(live.post_outcomes(*((key, "bad", None, end) for key, (_, end) in loans.items())))
    expect(live.post_outcomes(("f", "not_taken_up", None, str(today()))))

    def ages():
        totals = Totals()
        totals.update(database, "default")
        return sorted(state for *_, state, sums in totals.cohorts.rows() for _ in range(sums[0]))

    before = ages()
    live.erase(*loans, "f")
    assert ages() == before
    with database.read() as connection:
        kept = connection.scalars(select(tables.outcomes.c.outcome_at).order_by("id")).all()
    assert kept[:5] == [None, "2024-01", "2024-02", "2024-01", "2023-01"]
    assert kept[-1] is None
    assert live.problems() == []


@pytest.mark.parametrize(("age", "has_alert"), [(20, True), (40, False)])
def test_undated_defaults_count_only_if_they_are_reported_within_the_horizon(
    live, database, age, has_alert
):
    give_curve(database, horizon=24)
    report_lifetime_defaults(live, age, rate_within=1, rate_after=2, is_dated=False)
    assert bool(bad_rate_alerts(live)) == has_alert


@pytest.mark.parametrize(("bad_approved", "behind"), [(None, 200), (0.25, 50), (0.0, 0)])
def test_a_version_that_approved_no_bad_loan_has_none_behind_its_level(bad_approved, behind):
    metrics = {"bad_approved": bad_approved}
    version = Version.model_construct(recalibration=None, data={"bad": 200}, metrics=metrics)
    assert bad_loans_behind(version) == behind


@pytest.mark.parametrize("bad_in_training", [15, 100, 1000])
def test_the_least_excess_that_raises_the_alert_is_as_the_manual_says(bad_in_training):
    expected = np.logspace(0, 6, 100)
    floor = 1.25 + 10.9 / bad_in_training

    def is_ever_enough(factor):
        evidence = log_likelihood_ratio(factor * expected, expected, bad_in_training)
        return evidence.max() >= np.log(EVIDENCE_FROM_FIRST)

    assert not is_ever_enough(floor)
    assert is_ever_enough(floor + 0.01)
