"""The shell examples of the README and the tutorial, run as they stand but for the port."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import examples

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


def test_the_readmes_request_is_answered_by_the_demo(commands):
    making, request = examples("README", "sh")
    assert making.startswith("make demo")
    reply = json.loads(run(request, commands, commands.serve(command="demo")))
    assert reply["decisions"][0]["decision"] == "approve"


def test_the_tutorial_leads_from_a_file_to_a_monitored_decision(commands):
    api = commands.serve()
    for example in examples("tutorial", "sh"):
        run(example, commands, api)
    assert api.get("/models/default")["active_version"] == 2
    assert "excluded from the model" in (commands.folder / "report.html").read_text("utf-8")
    [month] = api.get("/models/default/monitoring")["items"]
    assert (month["decisions"], month["resolved"]) == (21, 1)
