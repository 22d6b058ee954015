"""The manual's shell examples, run as they stand but for the port."""

import json
import math
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import examples
from tests.service.support import expect

pytestmark = pytest.mark.slow


def run(example, commands, api):
    path = f"{Path(sys.executable).parent}:{commands.environment['PATH']}"
    script = example.replace("curl -s", "curl -sS --fail-with-body")
    script = script.replace("http://127.0.0.1:8000", str(api.client.base_url))
    result = subprocess.run(
        ["bash", "-euc", script],
        cwd=commands.folder,
        env=commands.environment | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, (example, result.stdout, result.stderr)
    return result.stdout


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
def test_the_tutorial_leads_from_a_file_to_a_monitored_decision_and_a_new_policy(commands):
    api = commands.serve()
    *first_steps, revising, challenging, promoting = examples("tutorial", "sh")
    outputs = [run(step, commands, api) for step in first_steps]
    *_, table, edited, cutoffs, _, _, decided, letter, by_sql, _ = outputs
    assert re.search(r" 0\.(4[89]|5[01])\d +0\.0[45]\d ", cutoffs)
    assert re.search(r"No bureau record \(-9\) +-\d", table)
    assert re.search(r"poor +-.*\n weak .*\n fair .*\n good .*\n excellent +\d", table)
    assert re.search(r"debt_ratio: new knots(?s:.*)\n  0.45 ", edited)
    [decision] = json.loads(decided)["decisions"]
    assert decision["decision"] == "decline"
    assert {"payment_to_income", "R02"} <= {reason["code"] for reason in decision["reasons"]}
    assert all(offer["changes"]["amount"] < 12_000 for offer in decision["offers"])
    assert str(decision["offers"][0]["changes"]["amount"]) in letter.replace(",", "")
    assert "No bureau record" in str(decision["reasons"])
    assert decision["risk_grade"] == "C"
    assert all(reason["text"] in letter for reason in decision["reasons"])
    expected = pytest.approx([decision["points"], decision["probability_bad"]])
    _, points, probability, grade = by_sql.strip().split("|")
    assert [float(points), float(probability)] == expected
    assert grade == decision["risk_grade"]
    assert api.get("/models/default")["active_version"] == 3
    assert "<h3>By owns_home</h3>" in (commands.folder / "report.html").read_text("utf-8")
    [month] = api.get("/models/default/monitoring")["items"]
    assert (month["decisions"], month["resolved"]) == (21, 1)

    swap_set = run(revising, commands, api)
    swaps = re.findall(r"(?:approve|refer|decline) to \w+ +([\d,]+)", swap_set)
    assert "decline to approve" in swap_set
    swapped = (commands.folder / "swaps.csv").read_text("utf-8").splitlines()[1:]
    assert len(swapped) == sum(int(figure.replace(",", "")) for figure in swaps) > 50
    assert "which this revision left out" not in str(api.get("/models/default/versions/4"))
    compared = re.search(r"applications +(\d+) +(\d+)", run(challenging, commands, api))
    assert (int(compared[1]) + int(compared[2]), 70 < int(compared[2]) < 130) == (1000, True)
    run(promoting, commands, api)
    activations = api.everything("/models/default/activations")
    assert [activation["version"] for activation in activations] == [1, 3, 4, 3]
    assert "challenger" not in api.get("/models/default")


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
