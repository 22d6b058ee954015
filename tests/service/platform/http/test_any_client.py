"""Idle connections and floods of uploads, against a real server."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from service.platform.http import offload
from tests.service.processes import free_port
from tests.service.support import applicant, as_csv, book, expect, refusal

HEADERS = (
    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: 1000\r\n\r\n{"
)
WHOLE = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
HALF_SENT = [b"", HEADERS[:30], HEADERS, WHOLE + HEADERS]
SERVER = """
import resource
from service.__main__ import main
resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))
main()
"""


def serve(commands, seconds):
    commands.environment["CSSVM_READ_SECONDS"] = str(seconds)
    program = [sys.executable, "-c", SERVER]
    port = free_port()
    return commands.serve("--no-trainer", port=port, program=program), port


def half_sent(stack, port, count):
    for place in range(count):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
        client.sendall(HALF_SENT[place % len(HALF_SENT)])
        yield client


@pytest.mark.slow
def test_half_sent_requests_cannot_take_every_file_descriptor(live, commands):
    api, port = serve(commands, seconds=600)
    with ExitStack() as stack:
        assert len(list(half_sent(stack, port, 600))) == 600
        assert api.get("/ready") == {"status": "ready"}
        assert api.decide(applicant())


@pytest.mark.slow
def test_a_half_sent_request_is_dropped_but_a_slow_answer_is_not(live, commands):
    api, port = serve(commands, seconds=1)
    with ExitStack() as stack:
        clients = list(half_sent(stack, port, 4))
        expect(api.post_train(wait=3), 202)
        received = [b"".join(iter(partial(client.recv, 1000), b"")) for client in clients]
        assert [response[:12] for response in received] == [b"", b"", b"", b"HTTP/1.1 200"]


@pytest.mark.slow
def test_uploads_past_the_bound_get_a_503_and_the_others_are_stored(idle_api, monkeypatch):
    monkeypatch.setattr(offload, "MAX_QUEUED", 3)
    file = as_csv(book(2000))
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda n: idle_api.post_data(file, f"set-{n}"), range(12)))
    refused = [reply for reply in replies if reply.status_code != 201]
    assert refused
    assert all(refusal(reply, 503) and reply.headers["retry-after"] for reply in refused)
    assert len(idle_api.get("/datasets")["items"]) == len(replies) - len(refused) >= 3


def test_head_is_answered_and_allow_names_every_method(idle_api):
    assert [idle_api.client.head(path).status_code for path in ("/health", "/ready")] == [200, 200]
    assert idle_api.client.put("/datasets/loans").headers["allow"] == "DELETE, GET"
