"""Risk grades in decisions, in rules and in a version's evidence."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from service.training.evaluation.grades import grade_figures, grade_warnings
from tests.service.console.support import MARKUP, filled_in, text
from tests.service.support import (
    as_csv,
    book,
    codes,
    expect,
    new_applications,
    refusal,
    rule,
    training_data_of,
)

ODD = "<i>D's"
# Neither the keys nor the names are in the order of risk.
GRADES = {ODD: 1, "AA": 0.2, "AAA": 0.1, "empty": 1e-9}
IN_ORDER = ["empty", "AAA", "AA", ODD]


def grade_of(decision):
    probability = float(decision["probability_bad"])
    return "AAA" if probability <= 0.1 else "AA" if probability <= 0.2 else ODD


def rows_of(file):
    return list(csv.DictReader(io.StringIO(file)))


@pytest.mark.postgres
def test_decisions_have_a_grade_that_rules_can_read_and_lack_it_otherwise(trained):
    api = trained
    applications = new_applications(40)
    assert "risk_grade" not in api.decide(applications[0])[0]
    assert "risk_grade" not in api.client.get("/decisions.csv").text
    assert "risk_grade" not in api.client.get("/v2/models/default").text

    policy = {"grades": GRADES, "rules": [rule("middle", "risk_grade in ('aa', 'empty')")]}
    record = api.revise(policy=policy, activate=True)
    decisions = api.decide(*applications)
    grades = [decision["risk_grade"] for decision in decisions]
    assert grades == list(map(grade_of, decisions))
    assert set(grades) == {"AAA", "AA", ODD}
    by_rule = [decision for decision in decisions if decision["rule"] == "policy_rule"]
    assert {decision["risk_grade"] for decision in by_rule} == {"AA"}
    assert all(d["decision"] == "decline" for d in decisions if d["risk_grade"] == "AA")
    assert api.replay(by_rule[0])["matches"]
    letter = api.client.get(f"/decisions/{by_rule[0]['decision_id']}/letter").text
    assert "\n1. " in letter
    assert "middle" not in letter
    logged = rows_of(api.client.get("/decisions.csv").text)
    assert [row["risk_grade"] for row in logged] == ["", *grades]

    features = applications[0]["features"]
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [1], "data": [str(value)]}
        for name, value in features.items()
    ]
    for version, expected in ((1, ""), (2, grades[0])):
        body = {"inputs": inputs, "outputs": [{"name": "risk_grade"}]}
        reply = api.client.post(f"/v2/models/default/versions/{version}/infer", json=body)
        assert expect(reply)["outputs"][0]["data"] == [expected]
    assert "risk_grade" in api.client.get("/v2/models/default").text

    evidence = record["evidence"]["grades"]
    assert [grade["grade"] for grade in evidence] == IN_ORDER
    assert sum(grade["rows"] for grade in evidence) == record["metrics"]["rows"]
    assert evidence[2]["rows"] == record["metrics"]["rules"][0]["caught"]
    riskiest = decisions[grades.index(ODD)]["decision_id"]
    for path in ("models/default/versions/2", "decisions", f"decisions/{riskiest}"):
        page = api.client.get(f"/console/{path}")
        assert ODD in text(page)
        assert "<i>" not in page.text


def test_a_rule_may_only_name_grades_that_exist(live):
    def complaint(when, **policy):
        return refusal(live.post_revise(policy={"rules": [rule("r", when)], **policy}))["detail"]

    assert "has no grades" in complaint("risk_grade == 'AA'")
    assert "'E' is no grade" in complaint("risk_grade not in ('AA', 'E')", grades=GRADES)
    assert "list the grades" in complaint("'AA' < risk_grade", grades=GRADES)
    assert "only be compared" in complaint("missing(risk_grade)", grades=GRADES)
    assert "is no condition" in complaint("risk_grade", grades=GRADES)


@pytest.mark.slow
def test_a_rule_on_a_feature_called_risk_grade_keeps_its_meaning(api):
    loans = book()
    for place, loan in enumerate(loans):
        loan["features"]["risk_grade"] = "XY"[place % 2]
    api.store(loans)
    old = [rule("bureau", "risk_grade == 'X'", reason="Bureau")]
    api.train(policy={"rules": old})
    refused = refusal(api.post_revise(policy={"rules": old, "grades": GRADES}))
    assert 'feature("risk_grade")' in refused["detail"]
    new = [rule("bureau", "feature('risk_grade') == 'X'", reason="Bureau")]
    api.revise(policy={"rules": new, "grades": GRADES})
    applications = [{"features": loan["features"]} for loan in loans[:10]]
    for version in (1, 2):
        decisions = api.decide(*applications, version=version, dry_run=True)
        caught = ["Bureau" in json.dumps(decision["reasons"]) for decision in decisions]
        assert caught == [True, False] * 5
        assert ("risk_grade" in decisions[0]) == (version == 2)


@pytest.mark.slow
def test_grades_can_change_without_new_loans_for_a_guarantee_and_dropping_them_warns(api):
    api.store(book(1500))
    limits = {"bad_approved": 0.5, "confidence": 0.9}
    first = api.train(policy={"limits": limits, "grades": GRADES})
    second = api.revise(policy={"limits": limits, "grades": {"low": 0.2, MARKUP[:20]: 1}})
    assert second["metrics"] == first["metrics"]
    assert second["evidence"]["grades"][1]["rows"] == first["evidence"]["grades"][3]["rows"]
    report = api.client.get("/models/default/versions/2/report")
    assert "Predicted bad rate" in text(report)
    assert "<img" not in report.text
    for policy in ({"limits": limits}, {}):
        dropped = api.revise(policy=policy)
        assert "grades" not in dropped["evidence"]
        [warning] = [found for found in dropped["notices"] if found["code"] == "drops_option"]
        assert "policy.grades" in json.dumps(warning["parameters"])
    read = {"limits": limits, "grades": GRADES, "rules": [rule("r", "risk_grade == 'AA'")]}
    assert "later loans" in refusal(api.post_revise(policy=read))["detail"]


@pytest.mark.slow
def test_the_console_and_the_commands_take_grades(trained, commands):
    path = "/console/models/default/versions/%d/revise"
    flags = ("--grade", f"{ODD}=1", "--grade", "AAA=0.1", "--grade", "AA=20%")
    shown = commands.run("models", "revise", "default", "1", *flags, "--activate").stdout
    assert "p-value" in shown
    (commands.folder / "new.csv").write_text(as_csv(new_applications(20)))
    decided = rows_of(commands.run("predict", "new.csv").stdout)
    assert [row["risk_grade"] for row in decided] == list(map(grade_of, decided))

    form = filled_in(trained.client.get(path % 2))
    assert form["grades"] == f"AAA=10%\nAA=20%\n{ODD}=100%"
    refused = trained.client.post(path % 2, data=form | {"grades": "A=7.5\nB=100"})
    assert "“Risk grades”" in text(refused, 422)
    made = trained.client.post(path % 2, data=form | {"grades": "A=7.5%\r\nB=1"})
    trained.job_when({"job_id": made.url.path.split("/")[-1]}, lambda job: job["ended_at"])
    assert trained.get("/models/default/versions/3")["policy"]["grades"] == {"A": 0.075, "B": 1}


@pytest.fixture(scope="module")
def loans():
    return training_data_of(book())


def test_each_grade_gets_the_binomial_test_and_an_excess_of_defaults_a_warning(loans):
    risk = np.resize([0.01, 0.03, 0.5, 0.7], len(loans))
    safe, empty, risky = grade_figures({"A": 0.03, "B": 0.1, "C": 1}, risk, loans)
    for grade, members, predicted in ((safe, risk < 0.1, 0.02), (risky, risk > 0.1, 0.6)):
        bad = int((~loans.good[members]).sum())
        assert (grade["share"], grade["bad"], grade["bad_rate"]) == (0.5, bad, bad / 200)
        assert grade["mean_probability_bad"] == pytest.approx(predicted)
        judged = binomtest(bad, 200, predicted, alternative="greater")
        assert grade["p_value"] == pytest.approx(judged.pvalue, rel=1e-9, abs=0)
    assert (empty["share"], empty["bad_rate"], empty["p_value"]) == (0, None, None)
    warnings = grade_warnings({"grades": [safe, empty, risky]})
    assert (codes(warnings), warnings[0].subject) == (["grade_underestimated"], "A")


def test_sampling_weights_set_the_rates_but_add_no_evidence(loans):
    def whole_book(counts):
        return grade_figures({"A": 1}, np.full(len(loans), 0.15), replace(loans, counts=counts))[0]

    assert whole_book(np.full(len(loans), 50.0)) == pytest.approx(whole_book(np.ones(len(loans))))
    bad = (~loans.good).sum()
    weighted = whole_book(np.where(loans.good, 5.0, 1.0))
    assert weighted["bad_rate"] == pytest.approx(bad / (bad + 5 * loans.good.sum()))
    assert weighted["p_value"] > 0.5
