"""Requests that are small on the wire and large to read. The benchmark has their times."""

import json
import socket
import threading
import time

import psutil
import pytest

from benchmarks import costly_requests as costly
from service.core.callers import ANONYMOUS
from service.core.errors import TooLarge
from service.platform.context import Context
from service.platform.db import tables
from service.platform.processes.limited import run_limited
from service.platform.processes.work import Work
from service.settings import Settings
from tests.service.support import (
    applicant,
    as_csv,
    book,
    change,
    count,
    eventually,
    refusal,
)

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: costly.constant_parquet(5_000_000, 41, 1), "200,000,000 cells"),
        (lambda: costly.constant_parquet(300, 1, "x" * 10**6), "longer than 32,767"),
        (lambda: costly.long_cell(32_768), "longer than 32,767"),
        (lambda: costly.long_cell(10**6), "longer than 32,767"),
        (lambda: [{"features": {"note": "x" * 32_768}}], "longer than 32,767"),
        (lambda: "a," * 20_000 + "\n" + "1," * 20_000, "16,384 columns"),
    ],
)
@pytest.mark.slow
def test_an_upload_past_a_limit_is_refused(idle_api, database, make, cause):
    assert cause in refusal(idle_api.post_data(make()))["detail"]
    assert count(database, tables.imports) == 0


@pytest.mark.slow
def test_empty_room_and_a_long_cell_are_read(idle_api):
    files = (
        costly.workbook_with_row(2 * 10**9),
        costly.workbook(2, 16_384),
        costly.long_cell(32_767),
    )
    for number, file in enumerate(files):
        assert idle_api.store(file, f"file-{number}")["stored"] == 2


def test_a_large_prediction_is_refused_by_its_cause(idle_api):
    bodies = {
        "at most 10,000": costly.applications({}, 300_000),
        "is not a field": costly.unknown_keys(50_000),
        "longer than 32,767": costly.applications(applicant(purpose="x" * 10**6), 1),
    }
    for cause, body in bodies.items():
        response = idle_api.client.post("/predict", content=body, headers=JSON)
        assert cause in refusal(response)["detail"]


def test_a_value_that_was_stored_before_the_limit_still_opens(trained, database):
    [decision] = trained.decide(applicant(purpose="yacht"))
    long = "y" * 40_000
    change(database, f"UPDATE decisions SET application = replace(application, 'yacht', '{long}')")
    change(database, f"UPDATE applications SET features = replace(features, 'car', '{long}')")
    assert trained.replay(decision)["replayed"]["score"] == pytest.approx(decision["score"])
    assert long in json.dumps(trained.stored())
    assert long in trained.client.get("/datasets/loans/applications.csv").text
    assert trained.train()["version"] == 2


def take_memory(context):
    return len(bytearray(2**31))


def take_time(context):
    time.sleep(60)


def test_a_child_is_stopped_at_its_limits(database, url):
    settings = Settings(database_url=url, request_megabytes=200, request_seconds=1)
    for work, setting in ((take_memory, "REQUEST_MEGABYTES"), (take_time, "REQUEST_SECONDS")):
        with pytest.raises(TooLarge, match=setting):
            run_limited(Work(work), Context(database, ANONYMOUS, settings), threading.Event())


@pytest.mark.faults
def test_an_upload_ends_when_its_client_leaves(commands, database):
    api = commands.serve("--no-trainer")
    header, *rows = as_csv([{"features": loan["features"]} for loan in book(1000)]).splitlines()
    api.store("\n".join([header, *rows]), "small")
    server = psutil.Process(api.process.pid)
    idle = len(server.children(recursive=True))
    body = "\n".join([header, *rows * 1000]).encode()
    start = "POST /datasets/loans/applications HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", api.client.base_url.port)) as client:
        client.sendall(f"{start}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        eventually(lambda: len(server.children(recursive=True)) > idle)
    eventually(lambda: len(server.children(recursive=True)) == idle)
    assert [dataset["name"] for dataset in api.everything("/datasets")] == ["small"]
