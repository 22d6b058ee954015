"""schemathesis against our own OpenAPI document, on a server that the test starts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.support import applicant, book

pytestmark = pytest.mark.faults

ALL_PHASES = "examples,coverage,fuzzing"
EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "20")
QUEUES_A_JOB = "/(train|revise|backtest)$"
# Mostly names that exist, or nearly every request would end at a 404.
CONFIG = """
[dictionaries.names]
values = ["demo", "default", "loans"]
[dictionaries.decisions]
values = {decisions}
[parameters]
"path.name" = {{ dictionary = "names", probability = 0.7 }}
"path.decision_id" = {{ dictionary = "decisions", probability = 0.7 }}
"""


@pytest.mark.parametrize(
    ("url", "phases", "examples"),
    [
        # PostgreSQL refuses more values than SQLite.
        pytest.param("postgresql", "examples,fuzzing", "3", marks=pytest.mark.ci, id="brief"),
        pytest.param("postgresql", ALL_PHASES, EXAMPLES, id="postgresql"),
        pytest.param("sqlite", ALL_PHASES, EXAMPLES, id="sqlite"),
    ],
    indirect=["url"],
)
def test_no_request_that_the_schema_suggests_gives_a_5xx(server, commands, phases, examples):
    server.store(book(), "demo")
    server.train(model="demo", dataset="demo")
    decisions = [decision["decision_id"] for decision in server.decide(applicant(), *book(5))]
    api = commands.serve("--no-trainer")
    server.process.terminate()  # or it would fit every job that the fuzzer queues
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{api.client.base_url}/openapi.json", "--checks", "not_a_server_error"),
        *("--seed", os.environ.get("FUZZ_SEED", "0"), "--phases", phases),
        *("--max-examples", examples, "--no-color"),
        *("--generation-with-security-parameters", "false"),  # an open service refuses any key
        *("--exclude-path-regex", QUEUES_A_JOB),
    ]
    # Those get a run of their own, in which nothing waits for a job.
    runs = [command, [*command[:-2], "--include-path-regex", QUEUES_A_JOB]]
    for own, extra in zip(runs, ("", '"query.wait" = 0\n'), strict=True):
        (commands.folder / "schemathesis.toml").write_text(
            CONFIG.format(decisions=decisions) + extra
        )
        run = subprocess.run(own, cwd=commands.folder, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        print(re.search(r"\d+ generated.*", run.stdout)[0])
    assert '"status": 5' not in commands.log.read_text()
    assert api.get("/audit/verify")["problems"] == []
