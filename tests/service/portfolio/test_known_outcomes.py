"""Up to which day a model's outcomes are known, and for which of its loans."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from service.decisions.loans import known_outcomes
from service.platform.db import tables
from tests.service.portfolio.test_vintages import bad_rate_alerts, give_curve, months_ago, today
from tests.service.support import approvable, change, expect

pytestmark = pytest.mark.postgres


def grant(api, prefix, count, start):
    """Return the loans' ids, and the risk of each."""
    ids = [f"{prefix}{number}" for number in range(count)]
    decided = api.decide(*(approvable(key) | {"applied_at": start} for key in ids))
    return ids, decided[0]["probability_bad"]


def report_a_bad_start(api):
    """Loans of two years ago, and their defaults up to month 6. A tenth of the risk was due."""
    ids, risk = grant(api, "a", 600, months_ago(24))
    defaults = ids[: round(0.8 * risk * len(ids))]
    expect(api.post_outcomes(*((key, "bad", None, months_ago(18)) for key in defaults)))
    return ids


def known_day(database):
    with database.read() as connection:
        known = known_outcomes(connection, "default")
    return known and known.day


def test_outcomes_are_known_up_to_the_latest_ending_that_counts(live, database):
    grant(live, "a", 4, months_ago(24))
    expect(live.post_outcomes(("a0", "not_taken_up")))
    assert known_day(database) is None
    expect(live.post_outcomes(("a1", "good", None, months_ago(5))))
    expect(live.post_outcomes(("a2", "bad", None, months_ago(9))))
    assert known_day(database) == months_ago(5)
    expect(live.post_outcomes(("a3", "good")))
    assert known_day(database) == str(today())
    live.client.delete("/outcomes", params={"application_id": "a3"})
    assert known_day(database) == months_ago(5)
    change(database, update(tables.outcomes).values(outcome_at=str(today() + timedelta(1))))
    assert known_day(database) == str(today())


def test_an_old_file_shows_the_loans_at_the_ages_that_they_had_then(live, database):
    give_curve(database)
    report_a_bad_start(live)
    assert list(bad_rate_alerts(live)) == ["version 1"]


def test_only_a_report_of_an_ending_covers_more_loans(live, database):
    give_curve(database)
    ids = report_a_bad_start(live)
    later_ids, _ = grant(live, "b", 900, months_ago(48))
    alerts = bad_rate_alerts(live)
    expect(live.post_outcomes((later_ids[0], "not_taken_up")))
    live.client.delete("/outcomes", params={"application_id": later_ids[0]})
    assert bad_rate_alerts(live) == alerts != {}
    expect(live.post_outcomes((ids[-1], "good", None, today().isoformat())))
    assert bad_rate_alerts(live) == {}


@pytest.mark.slow
def test_a_back_test_leaves_out_the_loans_that_no_report_has_covered(trained):
    trained.revise(policy={"adjust": {"loss": "2 * loss"}})
    ids, _ = grant(trained, "a", 20, months_ago(24))
    expect(trained.post_outcomes(*((key, "good", None, months_ago(6)) for key in ids)))
    grant(trained, "b", 40, months_ago(24))
    result = trained.backtest(1, 2)["result"]
    assert result["rows"] == 60
    assert result["horizon_months"] is None
    assert result["versions"][0]["bad_rate_among_approved"] == 0
