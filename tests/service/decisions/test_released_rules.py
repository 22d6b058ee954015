"""Rules and decisions that the release before doubts were referred has stored.

Its version 1 has the rules below, and was trained without `age`, `sanctioned` and `branch`. Each
decision's id names its case. The data are synthetic.
"""

import pytest

from service.decisions.inputs import read_feature
from service.models.registry import Registry
from tests.service.support import applicant, book, codes, expect, refusal, stored_bytes
from tests.service.test_stored_databases import opened

pytestmark = [pytest.mark.postgres, pytest.mark.slow]

# By id: what the release decided, and what is right.
CASES = {
    "plain": ("approve", "approve"),
    "age-null": ("approve", "refer"),
    "age-absent": ("approve", "approve"),
    "income-0": ("approve", "refer"),
    "upper-case": ("approve", "decline"),
    "boolean": ("approve", "decline"),
    "sum": ("decline", "approve"),
    "all-null": ("approve", "refer"),
    "huge": ("approve", "refer"),
    "no-loss": ("approve", "refer"),
}


@pytest.fixture
def released(url, tmp_path):
    with opened("rules", url, tmp_path) as api:
        yield api


def stored_cases(api):
    return {decision["application_id"]: decision for decision in api.everything("/decisions")}


def test_its_decisions_replay_as_made_and_new_ones_are_safe(released):
    stored = stored_cases(released)
    assert all(released.replay(decision)["differences"] == [] for decision in stored.values())
    again = released.decide(*(stored[key]["application"] for key in CASES))
    found = {
        e["application_id"]: (stored[e["application_id"]]["decision"], e["decision"]) for e in again
    }
    assert found == CASES
    assert all(released.replay(decision)["matches"] for decision in again)
    assert set(codes(stored["age-null"]["notices"])) == {"other"}


def test_an_input_that_callers_leave_out_raises_an_alert_until_a_revision_refers(released):
    alerts = released.get("/models/default/monitoring")["alerts"]
    assert ("rule_input", "under_age") in {(alert["kind"], alert["subject"]) for alert in alerts}
    assert released.revise(labels=None, activate=True)["blockers"] == []  # no option changes
    [decision] = released.decide(stored_cases(released)["age-absent"]["application"])
    assert (decision["version"], decision["decision"]) == (3, "refer")


def test_its_other_version_is_blocked_only_beside_the_live_one(released):
    """Version 2 leaks, and lacks the rules."""
    version = released.get("/models/default/versions/2")
    assert ("suggests a leak" in str(version["warnings"]), version["blockers"]) == (True, [])
    assert set(codes(version["notices"])) == {"other"}
    assert (
        "blocked by drops_safeguard, needs_new_input."
        in refusal(released.post_activate(2), 409)["detail"]
    )
    revision = released.revise(2, labels={"amount": "Sum"})
    assert "leak" in codes(revision["blockers"])
    assert len(set(revision["warnings"])) == len(revision["warnings"])
    expect(released.post_activate(2, accept=["drops_safeguard", "needs_new_input"]))


def test_what_its_messages_say_of_a_person_is_still_erased(released, url):
    paths = "/jobs", "/models/default/versions/2", "/console/datasets/loans"

    def shown():
        return [released.client.get(path).text for path in paths]

    assert ["MARKED" in view for view in shown()] == [True] * 3
    released.erase("MARKED-ID")
    assert ["MARKED" in view for view in shown()] == [False] * 3
    assert b"MARKED" not in stored_bytes(url)
    assert released.problems() == []


def test_a_flag_in_letters_was_no_boolean_for_its_decisions(api, database):
    loans = book()
    for loan in loans:
        loan["features"]["owns_home"] = "Y" if loan["features"]["owns_home"] else "N"
    api.store(loans)
    api.train()
    artefact = Registry(database).load("default", 1)
    sent = [applicant(owns_home=True)]
    assert read_feature(artefact, "owns_home", sent) == ["Y"]
    assert read_feature(artefact.as_earlier_releases_decided, "owns_home", sent, 2) == ["true"]
