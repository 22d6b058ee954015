"""Alerts, from decisions and outcomes of the last 30 days."""

from datetime import timedelta

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sqlalchemy import update

from service.platform.db import tables
from service.portfolio.monitoring import alert_tests, figures
from tests.service.support import book, change, eventually, expect, new_applications


def alerts(api):
    return {(e["kind"], e["subject"]) for e in api.get("/models/default/monitoring")["alerts"]}


def shifted(sent, name):
    step = 0.5 * np.std([application["features"][name] for application in sent])
    return [e | {"features": e["features"] | {name: e["features"][name] + step}} for e in sent]


def test_the_test_of_drift_is_pearsons():
    then = np.array([300, 500, 200])
    now = np.array([70, 90, 60])
    chance = alert_tests._chance_of_drift(then / then.sum(), then.sum(), now / now.sum(), now.sum())
    assert chance == pytest.approx(chi2_contingency([then, now]).pvalue)


@pytest.mark.postgres
def test_a_shift_raises_an_alert_for_thirty_days(live, database):
    live.decide(*shifted(new_applications(1000), "debt_ratio"))
    assert {alert for alert in alerts(live) if alert[0] == "drift"} == {("drift", "debt_ratio")}
    change(database, update(tables.decisions).values(created_at=tables.now() - timedelta(31)))
    assert alerts(live) == set()


def test_ordinary_applicants_a_few_odd_ones_and_repeats_raise_none(live):
    odd = shifted(shifted(new_applications(5, prefix="odd"), "amount"), "amount")
    live.decide(*odd)
    assert alerts(live) == set()
    live.decide(*new_applications(500), *odd * 60)
    assert alerts(live) == set()


@pytest.mark.postgres
def test_a_doubled_bad_rate_raises_an_alert_and_early_defaults_do_not(live):
    loans = [e for e in live.decide(*new_applications(2000)) if e["decision"] == "approve"]
    ids = [decision["application_id"] for decision in loans]
    expected = round(sum(decision["probability_bad"] for decision in loans))
    expect(live.post_outcomes(*((key, "bad") for key in ids[:expected])))
    assert alerts(live) == set()
    expect(live.post_outcomes(*((key, "good") for key in ids[expected:])))
    assert alerts(live) == set()
    expect(live.post_outcomes(*((key, "bad") for key in ids[-expected:])))
    assert alerts(live) == {("bad_rate", "version 1")}


def test_a_group_that_is_seldom_approved_raises_an_alert(api):
    api.store(
        [e | {"features": e["features"] | {"sex": "FM"[n % 2]}} for n, e in enumerate(book())]
    )
    api.train(groups=["owns_home"])
    sent = new_applications(400)
    for place, application in enumerate(sent):
        application["features"]["sex"] = "FM"[place % 2]
    api.decide(*sent)
    assert alerts(api) == set()
    api.decide(*(application | {"costs": {"gain": 1, "loss": 100}} for application in sent[::2]))
    assert alerts(api) == {("adverse_impact", "sex"), ("approval_rate", "version 1")}
    api.train(exclude=["sex"], groups=["sex"])
    expect(api.post_activate(2, accept=["drops_safeguard"]))
    assert alerts(api) == set(), "a feature that is excluded and grouped is not protected"


@pytest.fixture
def quick_checks(monkeypatch):
    monkeypatch.setattr(figures, "POLL_SECONDS", 0.05)


@pytest.mark.postgres
def test_metrics_show_the_alerts_that_were_worked_out_in_the_background(
    quick_checks, live, database
):
    assert 'cssvm_alerts{kind="drift"} 0.0' in live.client.get("/metrics").text
    live.decide(*shifted(new_applications(1000), "debt_ratio"))

    def is_raised():
        change(
            database,
            update(tables.monitoring).values(checked_at=tables.now() - timedelta(minutes=1)),
        )
        return 'cssvm_alerts{kind="drift"} 1.0' in live.client.get("/metrics").text

    eventually(is_raised)


def test_drift_is_listed_after_the_other_alerts(live):
    sent = new_applications(500)
    for application in sent:
        application["features"] |= {"debt_ratio": 0.8, "late_payments": 6}
    live.decide(*sent)
    kinds = [alert["kind"] for alert in live.get("/models/default/monitoring")["alerts"]]
    assert kinds.index("approval_rate") < kinds.index("drift")
