"""Idle connections and floods of uploads, against a real server."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from service.http import bodies
from tests.service.processes import free_port
from tests.service.support import applicant, as_csv, book, expect, refusal

HALF_SENT = [b"", b"POST /predict HTTP/1.1\r\nHost: local", None]
HEADERS = (
    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: 1000\r\n\r\n{"
)
SERVER = """
import resource
from service.http import connections
from service.__main__ import main
resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))
connections.READ_SECONDS = {seconds}
main()
"""


def serve(commands, monkeypatch, seconds):
    program, start = [sys.executable, "-c", SERVER.format(seconds=seconds)], commands.start
    monkeypatch.setattr(commands, "start", lambda *arguments: start(*arguments, program=program))
    return commands.serve("--no-trainer", port=(port := free_port())), port


def half_sent(stack, port, count):
    for place in range(count):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
        client.sendall(HEADERS if (start := HALF_SENT[place % 3]) is None else start)
        yield client


@pytest.mark.slow
def test_half_sent_requests_cannot_take_every_file_descriptor(live, commands, monkeypatch):
    api, port = serve(commands, monkeypatch, seconds=600)
    with ExitStack() as stack:
        assert len(list(half_sent(stack, port, 600))) == 600
        assert api.get("/ready") == {"status": "ready"}
        assert api.decide(applicant())


@pytest.mark.slow
def test_a_half_sent_request_is_dropped_but_a_slow_answer_is_not(live, commands, monkeypatch):
    api, port = serve(commands, monkeypatch, seconds=1)
    with ExitStack() as stack:
        clients = list(half_sent(stack, port, 3))
        expect(api.post_train(wait=3), 202)
        assert [client.recv(1) for client in clients] == [b""] * 3


@pytest.mark.slow
def test_uploads_past_the_bound_get_a_503_and_the_others_are_stored(idle_api, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_QUEUED", 3)
    file = as_csv(book(2000))
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda n: idle_api.post_data(file, f"set-{n}"), range(12)))
    refused = [each for each in replies if each.status_code != 201]
    assert refused
    assert all(refusal(each, 503) and each.headers["retry-after"] for each in refused)
    assert len(idle_api.get("/datasets")["items"]) == len(replies) - len(refused) >= 3


def test_head_is_answered_and_allow_names_every_method(idle_api):
    assert [idle_api.client.head(path).status_code for path in ("/health", "/ready")] == [200, 200]
    assert idle_api.client.put("/datasets/loans").headers["allow"] == "DELETE, GET"
