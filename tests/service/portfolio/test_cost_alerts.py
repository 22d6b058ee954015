"""The alert on costs that are unlike those with which the limits were placed."""

from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from scipy.stats import ttest_ind

from service.app import create_app
from service.models.profiles import StakeProfile
from service.models.registry import Registry
from service.models.versions import get_version
from service.platform.db import tables
from service.portfolio.monitoring import cost_alerts
from service.portfolio.monitoring.drift import sample_decisions
from service.settings import Settings
from tests.service.support import Api, book, new_applications, training_data_of
from tests.service.test_stored_databases import KEY, restore

BY_PROFIT = {"limits": {"bad_approved": 0.1, "method": "profit"}}


def repriced(applications, gain=1.0, loss=1.0):
    return [
        sent
        | {"costs": {"gain": gain * sent["costs"]["gain"], "loss": loss * sent["costs"]["loss"]}}
        for sent in applications
    ]


def without_costs(applications):
    return [sent | {"costs": None} for sent in applications]


def alert_text(api):
    alerts = api.get("/models/default/monitoring")["alerts"]
    return " ".join(alert["text"] for alert in alerts if alert["kind"] == "cost_drift")


def text_without_profile(database, number):
    """What a version would say that an earlier release had stored."""
    artefact = replace(Registry(database).load("default", number), limit_stakes=None)
    with database.read() as connection:
        version = get_version(connection, "default", number)
        rows = sample_decisions(connection, tables.decisions.c.version == number, count=1)
    latest = list({row.application_id: row for row in rows}.values())
    alerts = cost_alerts.cost_alerts(database, version, artefact, latest)
    return " ".join(alert.text for alert in alerts)


def profile_of(stakes):
    data = training_data_of(book(len(stakes)))
    costs = np.column_stack([-stakes[:, 0], stakes[:, 1], np.zeros_like(stakes)])
    own_costs = np.where(data.good, *stakes.T)
    return StakeProfile.fit(replace(data, costs=costs, own_costs=own_costs))


def test_changed_costs_raise_an_alert_that_names_the_limit(trained, database):
    trained.revise(policy=BY_PROFIT | {"adjust": {"loss": "2 * loss"}}, activate=True)
    usual = new_applications(200)

    def texts_after(applications):
        trained.decide(*applications)  # an id counts once, by its latest decision
        return alert_text(trained), text_without_profile(database, 2)

    assert texts_after(usual) == ("", "")
    for text in texts_after(repriced(usual, gain=1.5)):
        assert "The limit of version 2 on bad_approved 10% may no longer hold" in text
        assert "the gains are" in text
        assert "losses" not in text
    for text in texts_after(repriced(usual, loss=0.5)):
        assert "the losses are" in text
        assert "gains" not in text
    for text in texts_after(without_costs(usual)):
        assert "100% have estimated costs, against 0% in training" in text
    assert 'cssvm_alerts{kind="cost_drift"}' in trained.client.get("/metrics").text
    assert "Cost drift." in trained.client.get("/console/models/default/monitoring").text


def test_a_version_whose_limits_need_no_costs_has_no_alert(trained):
    trained.revise(policy={"limits": {"bad_approved": 0.1}}, activate=True)
    trained.decide(*repriced(new_applications(100), gain=3))
    assert alert_text(trained) == ""


@pytest.mark.slow
def test_a_cut_off_for_a_bad_rate_minds_the_ratio_of_the_costs_and_not_their_size(trained):
    trained.revise(policy={"limits": {"bad_rate": 0.1}}, activate=True)
    trained.decide(*repriced(new_applications(100), gain=100, loss=100))
    assert alert_text(trained) == ""
    trained.decide(*repriced(new_applications(100), gain=2))
    assert "the ratios of gain to loss are" in alert_text(trained)


@pytest.mark.slow
def test_a_revised_formula_is_compared_with_itself(api, database):
    api.store(without_costs(book()))
    api.train(cost_formula={"gain": "0.2 * amount", "loss": "0.6 * amount"})
    formula = {"gain": "0.6 * amount", "loss": "0.6 * amount"}
    api.revise(cost_formula=formula, policy=BY_PROFIT, activate=True)
    api.decide(*without_costs(new_applications(300)))
    assert alert_text(api) == text_without_profile(database, 2) == ""


@pytest.mark.slow
def test_a_guarantee_is_compared_with_the_later_loans_that_tested_it(trained):
    later = [loan | {"application_id": f"later-{n}"} for n, loan in enumerate(book(600, seed=5))]
    trained.store(repriced(later, gain=2), "later")
    limits = {"bad_approved": 0.3, "confidence": 0.9, "method": "profit"}
    trained.revise(dataset="later", policy={"limits": limits})
    trained.revise(2, labels={"income": "Pay"}, activate=True)
    trained.decide(*repriced(new_applications(200), gain=2))
    assert alert_text(trained) == ""
    trained.decide(*new_applications(200))
    assert "The guarantee of version 3" in alert_text(trained)
    changes = trained.get("/models/default/versions/3/changes", against=1)["changes"]
    assert "refit" not in [change["subject"] for change in changes]


@pytest.mark.slow
def test_stated_costs_raise_an_alert_if_the_limit_was_placed_with_estimates(api):
    loans = book()
    for loan in loans:
        own_cost = loan["costs"]["gain" if loan["outcome"] == "good" else "loss"]
        loan["costs"] = {"misclassification": own_cost}
    api.store(loans)
    api.train(policy=BY_PROFIT)
    api.decide(*without_costs(new_applications(100)))
    assert alert_text(api) == ""
    api.decide(*new_applications(100))
    assert "100% have stated costs" in alert_text(api)


@pytest.mark.slow
def test_a_version_that_an_earlier_release_stored_has_the_alert(url, tmp_path):
    restore("0004", url, tmp_path)
    app = create_app(Settings(database_url=url))
    with TestClient(app, headers={"Authorization": f"Bearer {KEY}"}) as client:
        api = Api(client)
        api.decide(*new_applications(300))
        assert alert_text(api) == ""
        api.decide(*repriced(new_applications(300), gain=1.5))
        assert "version 2 on bad_approved 30%" in alert_text(api)


def test_the_test_on_logarithms_is_welchs():
    rng = np.random.default_rng(0)
    then = rng.lognormal(5, 0.8, (400, 2))
    now = rng.lognormal(5.2, 1, (150, 2))
    gains, *_ = cost_alerts.shifts_from_profile(profile_of(then), now)
    judged = ttest_ind(np.log(now[:, 0]), np.log(then[:, 0]), equal_var=False)
    assert gains.p_value == pytest.approx(judged.pvalue, rel=0.05)


def test_heavy_tails_seldom_raise_an_alert():
    rng = np.random.default_rng(0)

    def draw(rows):
        return 100 * (1 + rng.pareto(1.2, (rows, 2)))

    then = draw(1000)
    profile = profile_of(then)
    raised = 0
    for rows in (30, 100, 1000) * 100:
        now = draw(rows)
        estimates = np.tile(then.mean(axis=0), (rows, 1))
        shifts = [
            *cost_alerts.shifts_from_profile(profile, now),
            *cost_alerts.shifts_from_estimates(now, estimates, then.max(axis=0), len(then)),
        ]
        raised += any(map(cost_alerts.is_large, shifts))
    assert raised <= 3
