"""A script for test_options.py. It runs on a copy of the service that has some more options.

It prints as JSON what the commands and the forms show, and the requests that they make.
"""

import json

from fastapi.testclient import TestClient
from typer.testing import CliRunner

from service import cli
from service.app import create_app
from service.cli import train
from service.cli.wording import WORDING
from service.console.wording import wording
from tests.service.console.support import filled_in
from tests.service.support import Api, book

FLAGS = (
    "--patience 7 --floor 0.25 --no-polish --memo hello --effort high --region purpose "
    "--watch income --watch amount --warm-up 3 --appeals"
)
TYPED = {
    "patience": "7",
    "floor": "0.25",
    "polish": "false",
    "memo": "hello",
    "effort": "high",
    "region": "purpose",
    "watch": "income\namount",
    "warm_up": "3",
    "appeals": "true",
}


def run(command):
    return CliRunner().invoke(cli.app, command, terminal_width=200, catch_exceptions=False)


def use_commands():
    requests = []
    train.train_and_wait = lambda database, request: requests.append(request.model_dump())
    train.show_version = lambda database, version: None
    run(f"train --dataset loans {FLAGS}")
    return {
        "help": {
            name: run(f"{name} --help").output for name in ("train", "models revise", "import")
        },
        "command_request": requests[0],
    }


def use_forms(api):
    api.store(book(100))
    path = "/console/train?dataset=loans"
    form = api.client.get(path)
    refused = api.client.post(path, data=filled_in(form) | {"patience": "101"})
    api.client.post(path, data=filled_in(form) | TYPED)
    [job] = api.everything("/jobs")
    again = filled_in(api.client.get(f"{path}&job={job['job_id']}"))
    return {
        "form": form.text,
        "upload_form": api.client.get("/console/upload").text,
        "refused": refused.text,
        "form_request": job["options"],
        "not_refilled": [name for name in TYPED if again[name] != TYPED[name]],
    }


if __name__ == "__main__":
    seen = use_commands()
    with TestClient(create_app()) as client:
        seen |= use_forms(Api(client))
    seen["names"] = [WORDING.option("svm.warm_up"), wording().option("svm.warm_up")]
    print(json.dumps(seen))
