"""Running totals, judged by those worked out afresh."""

import numpy as np
import pytest

from service.portfolio.monitoring import figures
from service.portfolio.monitoring.totals import Marks, Selection, Totals, _decided_before
from tests.service.support import approvable, change, declinable, expect, new_applications

pytestmark = pytest.mark.postgres


def flat(totals):
    by_version = ((m, v, sums) for m in totals.sums for v, sums in totals.sums[m].items())
    return {(m, v, n): x for m, v, sums in by_version for n, x in sums.items() if abs(x) > 1e-6}


def flat_cohorts(totals):
    rows = totals.cohorts.rows()
    return {(*key, place): amount for *key, sums in rows for place, amount in enumerate(sums)}


def test_totals_that_are_kept_up_to_date_equal_fresh_ones(trained, database):
    api = trained
    rng = np.random.default_rng(0)
    kept = Totals()
    api.revise(policy={"referral": {"fee": 0.01, "accuracy": 1}})
    decisions = api.decide(*new_applications(200), *map(approvable, "abcdef"))[-6:]
    change(database, "UPDATE decisions SET created_at = '2020-01-15 00:00:00.000000'")
    for step in range(60):
        key = rng.choice([*"abcdefgh"])
        verdict = rng.choice(["approve", "decline"])
        match rng.integers(5):
            case 0 | 1:
                sent = approvable(key) if verdict == "approve" else declinable(key)
                decisions += api.decide(sent, version=int(rng.integers(1, 3)))
            case 2:
                api.post_review(rng.choice(decisions), verdict)
            case 3:
                api.post_outcomes((key, rng.choice(["good", "bad", "not_taken_up"]), step))
            case 4:
                api.client.delete("/outcomes", params={"application_id": key})
        if step % 3 == 0:
            fresh = Totals()
            for totals in (kept, fresh):
                totals.update(database, "default")
            assert flat(kept) == pytest.approx(flat(fresh))
            assert kept.decisions_by_day == fresh.decisions_by_day
            assert flat_cohorts(kept) == pytest.approx(flat_cohorts(fresh))
    assert {"overridden", "resolved", "refer", "open_loans"} <= {name for *_, name in flat(kept)}


def test_a_large_models_figures_are_kept_and_still_count_the_latest_rows(
    live, database, monkeypatch
):
    live.decide(*new_applications(50))
    fresh = live.get("/models/default/monitoring")
    monkeypatch.setattr(figures, "LARGE", 10)
    assert [live.get("/models/default/monitoring") for _ in range(2)] == [fresh] * 2
    change(database, "UPDATE decisions SET decision = 'refer'")  # which kept totals do not see
    live.decide(approvable("new"))
    expect(live.post_outcomes(("new", "bad")))
    [month] = live.get("/models/default/monitoring")["items"]
    assert (month["decisions"], month["resolved"], month["referral_rate"]) == (51, 1, 0)


def test_a_huge_profit_that_was_corrected_leaves_no_trace(live, database):
    kept = Totals()
    live.decide(*new_applications(50), *map(approvable, "ab"))
    for profit in (4.1e17, 50):
        expect(live.post_outcomes(("a", "good", 100.37), ("b", "good", profit)))
        kept.update(database, "default")
    assert kept.of(max(kept.sums))["realised_cost"] == pytest.approx(-150.37)


def test_new_decisions_count_once_whatever_else_their_ids_have(live, database):
    kept = Totals()
    live.decide(*new_applications(50), *map(approvable, ["again", "ended"]))
    expect(live.post_outcomes(("ended", "good")))
    kept.update(database, "default")
    keys = ["overridden", "again", "ended", "twice", "twice", "reported", "plain"]
    overridden, *_ = live.decide(*map(approvable, keys))
    expect(live.post_review(overridden, "decline", reasons=["No proof of income."]))
    expect(live.post_outcomes(("reported", "bad")))
    fresh = Totals()
    for totals in (kept, fresh):
        totals.update(database, "default")
    assert flat(kept) == pytest.approx(flat(fresh))
    assert flat_cohorts(kept) == pytest.approx(flat_cohorts(fresh))
    assert kept.decisions == 59


def test_a_new_id_that_was_sent_many_times_is_looked_up_once(live, database):
    if not database.is_sqlite:
        pytest.skip("Only SQLite counts its steps.")
    repeats = 500
    live.decide(approvable("earlier"))
    live.decide(approvable("earlier"), *[approvable("new")] * repeats)
    steps = []
    with database.read() as connection:
        new = Selection("default", Marks.now(connection), after=1)
        driver = connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 1)
        assert _decided_before(connection, new) == {"earlier"}
        driver.set_progress_handler(None, 1)
    assert len(steps) < 100 * repeats
