"""The manual's shell examples, run as they stand but for the port."""

import json
import math
import re
import shlex

import pytest

from tests.project import examples
from tests.service.support import expect

pytestmark = pytest.mark.slow


def run(example, commands, api):
    script = example.replace("curl -s", "curl -sS --fail-with-body")
    return commands.shell(script.replace("http://127.0.0.1:8000", str(api.client.base_url)))


@pytest.mark.ci
def test_the_demo_answers_the_readmes_request_and_the_curl_line_that_it_prints(commands):
    making, request = examples("README", "sh")
    assert making.startswith("make demo")
    api = commands.serve(command="demo")
    assert json.loads(run(request, commands, api))["decisions"][0]["decision"] == "approve"

    output = commands.log.read_text()
    assert "synthetic" in output
    assert re.search(r"[1-9][\d,]+ saved", output)
    curl = shlex.split(re.search(r"^curl .*", output, re.MULTILINE)[0])
    [decision] = expect(api.client.post(curl[2], json=json.loads(curl[-1])))["decisions"]
    assert f"A new applicant: {decision['decision']}" in output


@pytest.mark.postgres
@pytest.mark.ci
def test_the_tutorial_leads_from_open_loans_to_a_live_scorecard_and_a_new_policy(commands):
    api = commands.serve()
    outputs = (run(step, commands, api) for step in examples("tutorial", "sh"))
    assert re.search(r"[1-9][\d,]+ unknown", next(outputs))
    trained = next(outputs)
    assert "Bad means a default within" in trained
    assert re.search(r"No bureau record \(-9\) +-\d", trained)
    assert re.search(r"poor +-.*\n weak .*\n fair .*\n good .*\n excellent +\d", trained)
    assert re.search(r" 0\.(4[89]|5[01])\d +0\.0[56]\d ", next(outputs))

    next(outputs)
    assert api.get("/models/default")["active_version"] == 2
    assert "<h3>By owns_home</h3>" in (commands.folder / "report.html").read_text("utf-8")
    next(outputs)
    assert len(rows_of(commands.folder / "decisions.csv")) == 20
    [decision] = json.loads(next(outputs))["decisions"]
    check_decline_and_letter(decision, next(outputs))

    assert re.search(r"debt_ratio: new knots(?s:.*)\n  0.45 ", next(outputs))
    swaps = re.findall(r"(?:approve|refer|decline) to \w+ +([\d,]+)", next(outputs))
    swapped = sum(int(figure.replace(",", "")) for figure in swaps)
    assert len(rows_of(commands.folder / "swaps.csv")) == swapped > 50
    assert "which this revision left out" not in str(api.get("/models/default/versions/4"))
    champion, challenger = re.search(r"applications +(\d+) +(\d+)", next(outputs)).groups()
    assert int(champion) + int(challenger) == 1000
    assert 70 < int(challenger) < 130

    assert len(list(outputs)) == 1
    activations = api.everything("/models/default/activations")
    assert [activation["version"] for activation in activations] == [1, 2, 4, 2]
    assert "challenger" not in api.get("/models/default")


def rows_of(file):
    return file.read_text("utf-8").splitlines()[1:]


def check_decline_and_letter(decision, letter):
    assert decision["decision"] == "decline"
    assert decision["risk_grade"] == "C"
    [bureau] = [reason for reason in decision["reasons"] if reason["code"] == "R02"]
    assert "No bureau record" in bureau["text"]
    assert all(reason["text"] in letter for reason in decision["reasons"])
    offered = [value for offer in decision["offers"] for value in offer["changes"].values()]
    assert offered
    assert all(f": {value}" in letter for value in offered)


@pytest.mark.ci
def test_a_book_with_open_loans_leads_to_a_model_an_alert_and_a_recalibration(commands):
    api = commands.serve()
    steps = [run(step, commands, api) for step in examples("how-to/watch-a-book", "sh")]
    trained, _, alerted, _, afterwards = steps
    assert re.search(r"Bad means a default within 3\d months", trained)
    assert "bad_rate" in alerted
    assert "bad_rate" not in afterwards
    assert api.get("/models/default")["active_version"] == 2
    recalibration = api.get("/models/default/versions/2")["recalibration"]
    assert math.exp(recalibration["shift"]) == pytest.approx(2.5, rel=0.3)
