"""The page of monitoring."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from service.console import monthly_plots
from service.platform.db import tables
from service.portfolio.monitoring.schemas import Alert
from tests.service.console.support import text
from tests.service.support import approvable, bearer, change, expect, new_applications

PAGE = "/console/models/default/monitoring"


def drift_of_amount(api, **query):
    return float(re.search(r" amount (?:alert )?([\d.]+)", _drift_section(api, **query))[1])


def _drift_section(api, **query):
    return text(api.client.get(PAGE, params=query)).partition("stability indices")[2]


def backdate(database, key, days):
    chosen = update(tables.decisions).filter_by(application_id=key)
    change(database, chosen.values(created_at=tables.now() - timedelta(days)))


@pytest.mark.slow
def test_drift_is_the_live_versions_unless_another_is_chosen(trained):
    trained.decide(*new_applications(300))
    trained.revise(policy={"referral": {"fee": 1, "accuracy": 1}})
    expect(trained.post_activate(2))
    assert "Version 2 has made no decision" in text(trained.client.get(PAGE))
    large = new_applications(50, prefix="large")
    for application in large:
        application["features"]["amount"] = 30_000
    trained.decide(*large)
    assert drift_of_amount(trained) > 2
    assert drift_of_amount(trained, version=1) < 0.25
    text(trained.client.get(PAGE, params={"version": 3}), 404)


def test_outcomes_of_loans_over_a_year_old_are_shown(live, database):
    for age in range(14):
        live.decide(approvable(str(age)))
        backdate(database, str(age), 31 * age)
    assert "No loan has an outcome yet" in text(live.client.get(PAGE))
    expect(live.post_outcomes(("13", "good")))
    page = text(live.client.get(PAGE))
    assert "No loan has an outcome yet" not in page
    assert "Realised cost" in page


def test_an_alert_shades_the_months_of_its_thirty_days():
    alerts = [Alert(kind="drift", subject="amount", text="")]
    early_in_march = datetime(2026, 3, 10, tzinfo=UTC)
    assert monthly_plots.alerted_months(alerts, "drift", early_in_march) == {"2026-02", "2026-03"}
    assert monthly_plots.alerted_months(alerts, "approval_rate", early_in_march) == set()


def test_an_alert_on_defaults_leads_to_the_form_that_recalibrates(live, database):
    live.decide(*(approvable(str(number)) for number in range(100)))
    expect(live.post_outcomes(*((str(number), "bad") for number in range(90))))
    [link] = re.findall(r'href="([^"]+)">Recalibrate version 1<', live.client.get(PAGE).text)
    assert '<details id="recalibrate" open>' in live.client.get(link).text
    live.client.headers.update(bearer(database, "auditor", "audit"))
    assert "Recalibrate version 1" not in text(live.client.get(PAGE))
