"""The list of what differs between two versions."""

from copy import deepcopy

import pytest
from pydantic import create_model

from service.core.options import option, options_of
from service.core.policy import Limits, Policy
from service.platform.migrate import open_database
from service.training import version_settings
from service.training.changes import changes_between, list_changes, numbered_record
from service.training.schemas import TrainingOptions
from tests.service.console.support import MARKUP, text
from tests.service.support import book, expect, refusal, rule
from tests.service.test_stored_databases import SCHEMAS, restore

BASE = "/models/default/versions"
NEW_JOB = rule("new_job", "years_employed < 0.5")
LARGE = rule("large", "amount > 50000", "refer")


def by_subject(changes):
    return {change["subject"]: (change["before"], change["after"]) for change in changes}


def differences(before, after):
    return by_subject(map(dict, changes_between(before, after)))


@pytest.fixture
def record(live, database):
    with database.read() as connection:
        return numbered_record(connection, "default", 1)


def with_option(record, path, value):
    changed = deepcopy(record)
    *parents, name = path.split(".")
    holder = changed["options"]
    for parent in parents:
        holder[parent] = holder.get(parent) or {}
        holder = holder[parent]
    holder[name] = value
    return changed


def test_a_revision_lists_each_change_in_the_api_and_above_the_activate_form(trained):
    trained.revise(policy={"rules": [NEW_JOB, LARGE]}, activate=True)
    policy = {
        "rules": [LARGE | {"when": "amount > 40000", "reason": MARKUP}, NEW_JOB],
        "limits": {"bad_approved": 0.1},
        "grades": {"A": 0.05, "B": 1},
    }
    revised = trained.revise(2, policy=policy, reason_codes={"income": {"code": "R1"}})
    cutoff = revised["decision_rule"]["thresholds"]["approve_up_to_probability_bad"]

    found = trained.get(f"{BASE}/3/changes")
    assert (found["against"], found["same_fit"]) == (2, True)
    assert by_subject(found["changes"]) == {
        "reason_codes.income": (None, {"code": "R1", "text": None}),
        "policy.limits.bad_approved": (None, 0.1),
        "policy.limits.method": (None, "cutoff"),
        "policy.rules.large.when": ("amount > 50000", "amount > 40000"),
        "policy.rules.large.reason": (None, MARKUP),
        "rule_order": (["new_job", "large"], ["large", "new_job"]),
        "policy.grades.A": (None, 0.05),
        "policy.grades.B": (None, 1),
        "decision_rule.thresholds.approve_up_to_probability_bad": (None, cutoff),
    }
    backwards = by_subject(trained.get(f"{BASE}/2/changes", against=3)["changes"])
    assert {key: pair[::-1] for key, pair in backwards.items()} == by_subject(found["changes"])

    page = trained.client.get(f"/console{BASE}/3?against=1")
    assert MARKUP not in page.text
    from_first, _, from_live = text(page).partition("What would change from the live version")
    assert "What changes from version 1 to version 3" in from_first
    above_form = from_live.partition("Activate")[0]
    assert "Rule: large, when amount > 50000 amount > 40000" in above_form
    assert "Limits: bad approved \u2013 10%" in above_form
    assert "What would change" not in text(trained.client.get(f"/console{BASE}/2"))


def test_every_option_is_compared(record):
    retrained = record | {"version": 2}
    for declared in options_of(TrainingOptions):
        if declared.path in ("model", "activate", "policy.rules"):
            continue
        other = {"other": "2 * amount"} if declared.path == "derived" else "other"
        changed = with_option(retrained, declared.path, [other] if declared.is_list else other)
        subjects = differences(record, changed)
        assert {declared.path, f"{declared.path}.other"} & subjects.keys(), declared.path


def test_a_later_option_is_listed_and_its_default_is_no_change(record, monkeypatch):
    limits = create_model("LaterLimits", __base__=Limits, slack=(float, 0.5))
    policy = create_model("LaterPolicy", __base__=Policy, limits=(limits | None, None))
    later = create_model(
        "LaterOptions",
        __base__=TrainingOptions,
        patience=(int, option(5, "Rounds.")),
        policy=(policy, policy()),
    )
    monkeypatch.setattr(version_settings, "TrainingOptions", later)
    old = with_option(record, "policy.limits.bad_approved", 0.1)
    assert differences(old, with_option(old, "patience", 5)) == {}
    assert differences(old, with_option(old, "policy.limits.slack", 0.5)) == {}
    assert differences(old, with_option(old, "patience", 7)) == {"patience": (5, 7)}


def test_a_default_that_is_spelled_out_is_no_change(record):
    plain = with_option(record, "policy.rules", [NEW_JOB])
    spelled = with_option(record, "policy.rules", [NEW_JOB | {"if_unknown": "refer"}])
    spelled = with_option(spelled, "policy.out_of_range", "refer")
    assert differences(plain, with_option(spelled, "labels", {})) == {}


def test_only_a_rule_that_moves_another_changes_the_order(record):
    one = with_option(record, "policy.rules", [NEW_JOB])
    assert differences(one, with_option(record, "policy.rules", [NEW_JOB, LARGE])) == {
        "policy.rules.large": (
            None,
            {"when": "amount > 50000", "then": "refer", "reason": None, "if_unknown": "refer"},
        )
    }
    assert "rule_order" in differences(one, with_option(record, "policy.rules", [LARGE, NEW_JOB]))


def test_an_unknown_version_is_refused(live):
    assert live.get(f"{BASE}/1/changes")["changes"] == []
    refusal(live.client.get(f"{BASE}/2/changes"), 404)
    refusal(live.client.get(f"{BASE}/1/changes?against=2"), 404)


@pytest.mark.slow
def test_another_training_lists_its_data_inputs_and_fit_also_once_retired(api, commands):
    api.store(book(300))
    api.train(exclude=["purpose"], activate=False)
    assert "no version is live" in refusal(api.client.get(f"{BASE}/1/changes"))["detail"]
    expect(api.post_activate(1))
    api.store(book(300), "later")
    api.train(
        dataset="later",
        svm={},
        exclude=["income"],
        monotone={"debt_ratio": "increasing"},
        special_values={"late_payments": {"0": "None"}},
        cost_formula={"gain": "0.01 * income", "loss": "amount"},
    )
    found = api.get(f"{BASE}/2/changes")
    expected = {
        "data.dataset": ("loans", "later"),
        "features.purpose": (None, "category"),
        "inputs.income": ("always", "if no costs are sent"),
        "exclude.income": (False, True),
        "exclude.purpose": (True, False),
        "monotone.debt_ratio": (None, "increasing"),
        "directions.debt_ratio": (None, "increasing"),
        "special_values.late_payments": (None, {"0": "None"}),
        "cost_formula.loss": (None, "amount"),
        "fitted_in": (1, 2),
        "kind": ("svm", "scorecard"),
        "parameters.gamma": (0.03, None),
    }
    listed = by_subject(found["changes"])
    assert {subject: listed.get(subject) for subject in expected} == expected
    assert not found["same_fit"]

    shown = commands.run("models", "changes", "default", "2").stdout
    assert "Kind of model svm scorecard" in " ".join(shown.split())
    accepted = ["--accept", "drops_safeguard", "--accept", "needs_new_input"]
    assert shown in commands.run("models", "activate", "default", "2", *accepted).stdout
    job = api.backtest(1, 2, dataset="later")
    assert "Kind of model svm" in text(api.client.get(f"/console/backtests/{job['job_id']}"))

    expect(api.post_retire(1))
    assert api.get(f"{BASE}/2/changes", against=1) == found
    assert "Kind of model scorecard svm" in text(api.client.get(f"/console{BASE}/1"))


@pytest.mark.slow
def test_the_versions_of_every_release_compare_without_false_changes(tmp_path):
    records = {}
    for schema in SCHEMAS:
        url = f"sqlite:///{tmp_path}/{schema}.db"
        restore(schema, url, tmp_path)
        database = open_database(url)
        with database.read() as connection:
            assert list_changes(connection, "default", 2, against=1).changes
            records[schema] = [numbered_record(connection, "default", number) for number in (1, 2)]
        database.close()
    # The first versions of these two were asked for alike.
    paths = {declared.path for declared in options_of(TrainingOptions)}
    assert not paths & differences(records["0001"][0], records["0002"][0]).keys()
    assert differences(*records["0004"])["policy.limits.method"] == (None, "profit")
    assert differences(records["0008"][1], records["0009"][1])["rules_pass_absent_inputs"] == (
        True,
        None,
    )
