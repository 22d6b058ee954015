"""A version and its decisions from the release whose limits were all surcharges.

It was trained with `bad_approved` 0.1. The data are synthetic.
"""

import pytest

from tests.service.console.support import filled_in, finished
from tests.service.test_stored_databases import opened

pytestmark = [pytest.mark.slow, pytest.mark.ci]

STORED_LIMITS = {"bad_approved": 0.1, "method": "profit"}


@pytest.fixture
def released(url, tmp_path):
    with opened("limits", url, tmp_path) as api:
        yield api


def test_stored_limits_stay_surcharges_until_new_ones_are_sent(released):
    stored = released.get("/models/default/versions/1")
    assert stored["policy"]["limits"] == STORED_LIMITS
    inherited = [
        released.revise(labels={"income": "Income"}),
        released.revise(cost_formula={"gain": "0.2 * amount", "loss": "0.6 * amount"}),
        released.revise(policy=stored["policy"] | {"adjust": {"gain": "0.9 * gain"}}),
        released.train(dataset=None, svm={"kernel": "linear"}, like=1),
    ]
    for version in inherited:
        assert version["policy"]["limits"] == STORED_LIMITS
        assert version["decision_rule"]["surcharge_on_loss"] > 0

    cut = released.revise(policy={"limits": {"bad_approved": 0.1}})
    for version in (cut, released.revise(cut["version"], labels={"income": "Income"})):
        assert version["policy"]["limits"]["method"] == "cutoff"
        assert version["decision_rule"]["surcharge_on_loss"] == 0


def test_its_decisions_replay_and_new_ones_get_the_true_reason(released):
    decisions = released.everything("/decisions")
    assert all(released.replay(decision)["differences"] == [] for decision in decisions)
    misled = [
        decision
        for decision in decisions
        if "policy" in [reason["code"] for reason in decision["reasons"]]
    ]
    assert misled
    for again in released.decide(*(decision["application"] for decision in misled)):
        given = [reason["code"] for reason in again["reasons"]]
        assert (again["decision"], again["rule"]) == ("decline", "limits")
        assert "costs" in given
        assert "policy" not in given


def test_emptying_its_limits_in_the_console_removes_them(released):
    path = "/console/models/default/versions/1/revise"
    form = filled_in(released.client.get(path))
    assert form["limit-method"] == "profit"
    finished(released, released.client.post(path, data=form | {"bad_approved": ""}))
    assert "limits" not in released.get("/models/default/versions/2")["policy"]
