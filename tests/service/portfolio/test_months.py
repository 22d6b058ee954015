from datetime import UTC, datetime

import numpy as np
import pytest
from sqlalchemy import update

from service.models.profiles import Bins
from service.platform.db import tables
from service.portfolio.monitoring import drift
from tests.service.support import (
    QUICK,
    approvable,
    book,
    change,
    declinable,
    expect,
    refusal,
)

PATH = "/models/default/monitoring"


def backdate(database, *moment):
    """Moves the decisions that are not yet moved."""
    recent = update(tables.decisions).where(tables.decisions.c.created_at > datetime(2021, 1, 1))
    change(database, recent.values(created_at=datetime(*moment, tzinfo=UTC)))


@pytest.mark.postgres
def test_costs_are_compared_on_the_same_resolved_loans(live, database):
    _, good, bad, _, _, overridden, _ = live.decide(
        *map(approvable, ["good", "good", "bad", "open", "open"]),
        *map(declinable, ["overridden", "declined"]),
    )
    expect(live.post_review(overridden, "approve"))
    expect(live.post_outcomes(("good", "bad")))
    expect(live.post_outcomes(("good", "good", 900), ("bad", "bad"), ("overridden", "bad", -400)))
    backdate(database, 2019, 12, 31, 23, 59, 59)
    live.decide(approvable("bad"), declinable("later"))
    backdate(database, 2020, 1, 1)

    december, january = live.everything(PATH, limit=1)
    assert [month["drift"][0]["rows"] for month in (december, january)] == [7, 2]
    del december["drift"]
    assert december == pytest.approx(
        {
            "month": "2019-12",
            "decisions": 7,
            "approval_rate": 5 / 7,
            "decline_rate": 2 / 7,
            "referral_rate": 0,
            "open_referrals": 0,
            "overridden": 1,
            "approved_loans": 4,
            "resolved": 3,
            "share_resolved": 0.75,
            "expected_cost": sum(e["expected_costs"]["approve"] for e in (good, bad, overridden)),
            "realised_cost": -900 + 10 + 400,
            "cost_at_outcomes": -1000 + 10 + 1000,
            "expected_bad_rate": good["probability_bad"],
            "bad_rate": 2 / 3,
        }
    )
    assert (january["month"], january["approved_loans"]) == ("2020-01", 0)
    assert january["expected_cost"] is january["share_resolved"] is None
    assert "cannot be checked" in live.get(PATH)["notes"][0]


@pytest.mark.postgres
def test_referrals_are_counted_until_settled_and_versions_apart(trained):
    assert trained.get(PATH)["items"] == []
    trained.train(svm=QUICK, policy={"referral": {"fee": 20, "accuracy": 0.8}})
    trained.decide(*book(10, seed=1))
    referred = [e for e in trained.decide(*book(50, seed=2), version=2) if e["decision"] == "refer"]
    expect(trained.post_review(referred[0], "approve"))
    [month] = trained.get(PATH, version=2)["items"]
    assert month["referral_rate"] == len(referred) / 50
    assert (month["open_referrals"], month["overridden"]) == (len(referred) - 1, 0)
    assert [(e["version"], e["rows"]) for e in trained.get(PATH)["items"][0]["drift"]] == [
        (1, 10),
        (2, 50),
    ]
    refusal(trained.client.get(PATH, params={"version": 3}), 404)
    refusal(trained.client.get("/models/other/monitoring"), 404)


@pytest.mark.postgres
def test_drift_shows_in_the_features_that_moved_and_in_the_score(live, database, monkeypatch):
    monkeypatch.setattr(drift, "MAX_ROWS", 700)
    live.decide(*book(1000, seed=1))
    backdate(database, 2020, 1, 1)
    moved = book(1000, seed=2)
    for number, loan in enumerate(moved):
        loan["features"]["debt_ratio"] += 0.25
        loan["features"] |= {"purpose": "yacht", "income": None} if number % 2 else {}
    live.decide(*moved)
    calm, shifted = (month["drift"][0] for month in live.everything(PATH))
    assert 600 < calm["rows"] < 800
    assert max(calm["score"], *calm["features"].values()) < 0.15
    assert shifted["score"] > 0.25
    large = {name for name, psi in shifted["features"].items() if psi > 0.25}
    assert large == {"debt_ratio", "purpose", "income"}


@pytest.mark.parametrize(("kind", "rare", "usual"), [("number", 0, 1), ("category", "x", None)])
def test_the_index_matches_its_formula_also_for_a_rare_value(kind, rare, usual):
    bins = Bins.fit(kind, [rare] * 5 + [usual] * 95)
    expected = (0.4 - 0.05) * np.log(0.4 / 0.05) + (0.6 - 0.95) * np.log(0.6 / 0.95)
    assert bins.psi([rare] * 4 + [usual] * 6) == pytest.approx(expected)
