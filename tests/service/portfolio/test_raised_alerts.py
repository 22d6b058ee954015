"""A new alert is appended to the audit log once, and so reaches a webhook."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from service.platform.db import tables
from service.portfolio.monitoring import figures, raised_alerts
from service.portfolio.monitoring.schemas import Alert
from tests.service.platform.test_webhooks import sending
from tests.service.portfolio.test_alerts import shifted
from tests.service.receiver import receiving
from tests.service.support import approvable, change, new_applications

pytestmark = pytest.mark.postgres
DRIFT = {"model": "default", "kind": "drift", "subject": "debt_ratio"}


def raised(api):
    return [event["details"] for event in api.everything("/audit", action="alert.raised")]


def record(database, *alerts):
    with database.write() as connection:
        raised_alerts.record_alerts(connection, "default", list(alerts))


def drift(text=""):
    return Alert(kind="drift", subject="debt_ratio", text=text)


@pytest.mark.slow
def test_the_background_sends_an_alert_that_nobody_asked_for(live, database, monkeypatch):
    monkeypatch.setattr(figures, "QUIET_POLLS", 1)
    with receiving() as receiver, sending(database, receiver.url):
        live.decide(*shifted(new_applications(1000), "debt_ratio"))
        receiver.events(1)
        events = receiver.events(len(raised(live)))
    assert ("alert.raised", DRIFT) in [(event["type"], event["data"]) for event in events]


def test_neither_several_checks_at_once_nor_an_erasure_repeat_an_alert(live, context):
    live.decide(*shifted(new_applications(1000), "debt_ratio"))
    with ThreadPoolExecutor(3) as processes:
        list(processes.map(figures.store_figures, [context] * 3))
    first_raised = raised(live)
    assert first_raised.count(DRIFT) == 1
    live.erase("new-1")
    assert figures.find_outdated(context.database) == ["default"]
    figures.store_figures(context)
    assert raised(live) == first_raised
    assert live.problems() == []


def test_an_alert_that_flaps_is_raised_again_only_after_an_hour_without_it(live, database):
    def return_after(absence):
        record(database)
        absent = update(tables.raised_alerts).where(tables.raised_alerts.c.absent_since.isnot(None))
        change(database, absent.values(absent_since=tables.now() - absence))
        record(database)
        record(database, drift(f"After {absence}"))

    record(database, drift())
    return_after(timedelta(minutes=59))
    return_after(timedelta(minutes=59))
    assert raised(live) == [DRIFT]
    return_after(timedelta(minutes=61))
    assert raised(live) == [DRIFT, DRIFT]


def test_a_rule_that_lacks_two_inputs_is_one_alert_which_names_nobody(live, database):
    live.decide(approvable("A-1234"))
    lacking = [Alert(kind="rule_input", subject="Hold A-1234", text=name) for name in "ab"]
    record(database, *lacking)
    [details] = raised(live)
    assert details["subject"].startswith("Hold ")
    assert "A-1234" not in details["subject"]
