"""What monitoring keeps, and when it works its figures out again."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from service.platform.db import tables
from service.portfolio.monitoring import alerts, drift, figures
from service.portfolio.monitoring.totals import Totals
from tests.service.console.support import text
from tests.service.support import approvable, book, change, count, expect, new_applications

pytestmark = pytest.mark.postgres
MONITORING = "/models/default/monitoring"


@pytest.fixture(autouse=True)
def no_background(monkeypatch):
    monkeypatch.setattr(figures, "POLL_SECONDS", 3600)


def outdated(database):
    """A minute after the last check."""
    a_minute_ago = tables.now() - timedelta(minutes=1)
    change(database, update(tables.monitoring).values(checked_at=a_minute_ago))
    return figures.find_outdated(database)


@pytest.mark.slow
def test_each_change_outdates_the_figures_and_nothing_else_does(
    trained, database, context, monkeypatch
):
    api = trained
    monkeypatch.setattr(figures, "DUE", timedelta(0))
    [decision] = api.decide(approvable("a"))
    figures.store_figures(context)
    api.revise(policy={"referral": {"fee": 1, "accuracy": 1}})
    assert not outdated(database), "the new version does not serve"
    changes = {
        "decision": lambda: api.decide(approvable("b")),
        "review": lambda: expect(api.post_review(decision, "approve")),
        "outcome": lambda: expect(api.post_outcomes(("a", "bad"))),
        "withdrawal": lambda: api.client.delete("/outcomes?application_id=a"),
        "challenge": lambda: expect(api.put_challenger(2, 0.5)),
        "its end": lambda: api.client.delete("/models/default/challenger"),
        "activation": lambda: expect(api.post_activate(2)),
        "retirement": lambda: expect(api.post_retire(1)),
    }
    for name, make in changes.items():
        make()
        assert outdated(database), name
        figures.store_figures(context)
        assert not outdated(database), name
    tomorrow = tables.now() + timedelta(1)
    monkeypatch.setattr("service.portfolio.monitoring.changes.now", lambda: tomorrow)
    assert outdated(database)


@pytest.mark.slow
def test_another_models_changes_leave_the_figures_alone(trained, database, context):
    trained.train(model="other")
    figures.store_figures(context)
    [decision] = trained.decide(approvable("a"), model="other")
    expect(trained.post_review(decision, "approve"))
    expect(trained.post_outcomes(("a", "bad"), model="other"))
    assert outdated(database) == ["other"]


@pytest.mark.parametrize("large", [1, 1000])
def test_a_backlog_is_added_up_before_the_alerts_are_due(
    live, database, context, monkeypatch, large
):
    monkeypatch.setattr(figures, "LARGE", large)
    monkeypatch.setattr(figures, "BACKLOG", 4)
    live.decide(approvable("a"))
    figures.store_figures(context)
    live.decide(*map(approvable, "bcd"))
    assert figures.find_outdated(database) == []
    expect(live.post_outcomes(("a", "bad")))
    assert figures.find_outdated(database) == ["default"]
    figures.store_figures(context)
    assert figures.find_outdated(database) == []


def test_the_last_thirty_days_are_counted_to_the_minute(live, database, monkeypatch):
    monkeypatch.setattr(drift, "MAX_ROWS", 10)
    ages = {"outside": timedelta(30, 60), "inside": timedelta(30, -60), "later": timedelta(29)}
    live.decide(*map(approvable, ages), *new_applications(20))
    for key, age in ages.items():
        its_row = update(tables.decisions).filter_by(application_id=key)
        change(database, its_row.values(created_at=tables.now() - age))
    totals = Totals()
    totals.update(database, "default")
    with database.read() as connection:
        start = tables.now() - alerts.PERIOD
        _, count = alerts._recent_decisions(connection, "default", start, totals)
    assert count == 22


def test_unchanged_alerts_do_not_look_old_in_the_metrics(live, database, context):
    figures.store_figures(context)
    assert not outdated(database)
    metrics = live.client.get("/metrics").text
    assert float(metrics.partition("\ncssvm_alerts_age_seconds ")[2].split()[0]) < 30


def test_a_retired_version_keeps_no_drift(trained, database, monkeypatch):
    monkeypatch.setattr(figures, "LARGE", 10)
    trained.decide(*new_applications(50))
    trained.revise(policy={"referral": {"fee": 1, "accuracy": 1}})
    expect(trained.post_activate(2))
    assert trained.get(MONITORING)["items"][0]["drift"][0]["features"]
    expect(trained.post_retire(1))
    with database.read() as connection:
        assert "debt_ratio" not in str(
            connection.scalars(select(tables.monitoring.c.figures)).all()
        )
    assert trained.get(MONITORING)["items"][0]["drift"][0]["features"] is None


@pytest.mark.slow
def test_figures_from_before_an_erasure_are_not_stored_after_it(
    live, database, context, monkeypatch
):
    live.decide(*map(approvable, "ab"))
    compare_latest = figures.compare_latest

    def overtaken(*arguments):
        live.erase("a")
        return compare_latest(*arguments)

    monkeypatch.setattr(figures, "compare_latest", overtaken)
    figures.store_figures(context)
    assert count(database, tables.monitoring) == 0


@pytest.mark.slow
def test_a_count_from_a_sample_says_so(api, monkeypatch):
    history = history_with_sex()
    api.store(history)
    api.train(protected=["sex"])
    stingy = {"costs": {"gain": 1, "loss": 100}}
    api.decide(*({"features": loan["features"]} | stingy for loan in history))
    assert "sample" not in str(api.get(MONITORING))

    monkeypatch.setattr(drift, "MAX_ROWS", 200)
    found = api.get(MONITORING)
    [of_month] = found["items"][0]["drift"]
    assert of_month["rows"] < of_month["sampled_from"] == 400
    assert found["fairness"][0]["sampled_from"] == 400
    [alert] = [alert for alert in found["alerts"] if alert["kind"] == "approval_rate"]
    assert alert["sampled_from"] == 400
    assert "sample of the 400 decisions" in alert["text"]
    page = text(api.client.get(f"/console{MONITORING}"))
    assert "Sampled from 400" in page
    assert "A random sample of the model's 400 own decisions" in page


def history_with_sex():
    loans = book()
    for place, loan in enumerate(loans):
        loan["features"]["sex"] = "FM"[place % 2]
    return loans
