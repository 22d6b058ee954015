"""An option that is added to a request's schema appears in the command line and the console."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from service.core.options import options_of
from service.core.policy import Adjust, Limits, PolicyRule, Referral
from service.data.reading.options import UploadOptions
from service.training.revisions.schemas import RevisionRequest
from service.training.schemas import CostFormulas, ReasonCode, TrainingOptions, TrainingRequest
from tests.project import ROOT

# By file and class: an option of every plain kind, and some in nested schemas.
TRIAL_OPTIONS = {
    ("training/schemas.py", "TrainingOptions"): [
        'patience: int = option(5, "Rounds without progress.", ge=1, le=100)',
        'floor: float | None = option(None, "The least weight.")',
        'polish: bool = option(True, "Polish the fit.")',
        'memo: Text | None = option(None, "A remark.")',
        'effort: Literal["low", "high"] = option("low", "How long to search.")',
        'region: Annotated[Text | None, Shown(features="all")] = option(None, "Where they live.")',
        'watch: list[Text] = option([], "Features to watch.")',
    ],
    ("training/schemas.py", "SvmOptions"): ['warm_up: int | None = option(None, "First steps.")'],
    ("core/policy.py", "Policy"): ['appeals: bool = option(False, "Hear appeals.")'],
    ("data/reading/options.py", "Columns"): [
        'footer: int = option(0, "Lines to skip at the end.")'
    ],
}
EXPECTED = {
    "patience": 7,
    "floor": 0.25,
    "polish": False,
    "memo": "hello",
    "effort": "high",
    "region": "purpose",
    "watch": ["income", "amount"],
}
# What is dumped of a request that gives no option. The hashes of stored retries cover these fields.
ALWAYS_DUMPED = {
    "TrainingRequest": "model exclude labels seed activate refit cost_formula svm policy dataset "
    "applications",
    "SvmOptions": "kernel norm C gamma scaling costs tilt degree max_iter solver landmarks",
    "RevisionRequest": "policy cost_formula labels reason_codes dataset activate",
    "Policy": "rule limits referral",
    "Limits": "bad_approved good_declined error_among_decided confidence",
    "Referral": "fee accuracy",
    "PolicyRule": "name when then reason",
    "Adjust": "gain loss",
    "CostFormulas": "gain loss",
    "ReasonCode": "code text",
    "UploadOptions": "id_column outcome_column date_column gain_column loss_column "
    "misclassification_column profit_column ignore category good bad unknown",
}
SMALLEST_REQUESTS = [
    TrainingRequest(dataset="loans"),
    TrainingOptions().svm,
    TrainingOptions().policy,
    RevisionRequest(),
    Limits(bad_approved=0.1),
    Referral(),
    PolicyRule(name="minor", when="age < 18", then="decline"),
    Adjust(),
    CostFormulas(gain="1", loss="1"),
    ReasonCode(code="R1"),
    UploadOptions(),
]


def copy_with_trial_options(folder):
    shutil.copytree(ROOT / "service", folder / "service")
    for (path, schema), fields in TRIAL_OPTIONS.items():
        file = folder / "service" / path
        heading = f"class {schema}(Strict):\n"
        declared = "".join(f"    {field}\n" for field in fields)
        file.write_text(file.read_text("utf-8").replace(heading, heading + declared), "utf-8")


@pytest.mark.slow
def test_an_option_needs_only_its_line_in_the_schema(tmp_path):
    copy_with_trial_options(tmp_path)
    script = subprocess.run(
        [sys.executable, "-m", "tests.service.use_trial_options"],
        cwd=tmp_path,  # which comes first on the path, so that the copy is imported
        env=os.environ | {"PYTHONPATH": str(ROOT), "CSSVM_DATABASE_URL": "sqlite:///trial.db"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert script.returncode == 0, script.stderr
    seen = json.loads(script.stdout)

    described = r"--patience .*Rounds without progress\. From 1 to 100\. +\[default: 5\]"
    assert re.search(described, seen["help"]["train"])
    assert re.search(r"--effort .*low\|high", seen["help"]["train"])
    assert re.search("--appeals .*Hear appeals", seen["help"]["models revise"])
    assert re.search("--footer .*Lines to skip", seen["help"]["import"])

    assert '<label for="patience">Patience</label>' in seen["form"]
    assert "Rounds without progress. From 1 to 100" in seen["form"]
    assert '<option value="purpose">purpose</option>' in seen["form"]
    assert '<label for="footer">Footer</label>' in seen["upload_form"]
    assert "“Patience”: " in seen["refused"]
    assert seen["not_refilled"] == []
    assert seen["names"] == ["--warm-up", "“Warm up”"]

    for request in (seen["command_request"], seen["form_request"]):
        assert {name: request[name] for name in EXPECTED} == EXPECTED
        assert request["svm"]["warm_up"] == 3
        assert request["policy"]["appeals"] is True


@pytest.mark.parametrize("smallest", SMALLEST_REQUESTS, ids=lambda request: type(request).__name__)
def test_a_new_field_leaves_the_hash_of_other_requests_as_it_was(smallest):
    released = ALWAYS_DUMPED[type(smallest).__name__].split()
    assert sorted(smallest.model_dump()) == sorted(released), (
        "This would change the idempotency hash of every such request, so that a retry across an "
        "upgrade is refused. Declare a new field with `option(default, description)` from "
        "service/core/options.py, and leave the others as they are. Do not edit ALWAYS_DUMPED."
    )


@pytest.mark.parametrize("schema", [TrainingOptions, RevisionRequest, UploadOptions])
def test_no_two_options_share_a_flag_or_an_input(schema):
    options = options_of(schema)
    advice = "Give the new one another with `Shown(flag=..., input_name=...)`."
    assert len({option.flag for option in options}) == len(options), advice
    assert len({option.input_name for option in options}) == len(options), advice


@pytest.mark.parametrize(
    ("schema", "path"),
    [
        (TrainingOptions, "/console/train?dataset=loans"),
        (RevisionRequest, "/console/models/default/versions/1/revise"),
        (UploadOptions, "/console/upload"),
    ],
)
def test_every_plain_option_has_its_field_in_the_form(live, schema, path):
    page = live.client.get(path)
    missing = [
        option.path
        for option in options_of(schema)
        if option.type and option.shown.in_form and f'name="{option.input_name}"' not in page.text
    ]
    assert missing == [], "The form has no such section. Leave `section` out, or use one of its."
