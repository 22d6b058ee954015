"""Clients that offer HTTP/2, send long heads, do not wait or do not read, against a real server."""

import json
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

from service.platform.http.parsing import MAX_HEAD_BYTES, MAX_PIPELINED
from tests.service.support import applicant, book, eventually, new_applications

pytestmark = pytest.mark.slow

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
PREDICT = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
CLOSE = b"Connection: close\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
BODY = json.dumps({"applications": [applicant()]}).encode()
WITH_LENGTH = b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
IN_CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n" % (len(BODY), BODY)


def connected(api):
    return socket.create_connection(("127.0.0.1", api.client.base_url.port), timeout=30)


def rest_of(client):
    return b"".join(iter(partial(client.recv, 2**20), b""))


def replies_to(api, *parts):
    with connected(api) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for part in parts:
            client.sendall(part)
            time.sleep(0.001)
        return rest_of(client)


def statuses(replies):
    return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", replies)))


def decisions_in(line):
    reply = json.loads(line)
    assert "decisions" in reply, reply
    return len(reply["decisions"])


def test_javas_default_client_and_curl_get_decisions(live, commands, tmp_path):
    api = commands.serve("--no-trainer")
    address = f"{api.client.base_url}/predict"
    files = [tmp_path / "one.json", tmp_path / "many.json"]
    for file, rows in zip(files, (1, 1000), strict=True):
        file.write_text(json.dumps({"applications": new_applications(rows)}))

    java = ["java", Path(__file__).with_name("Caller.java"), address, *files]
    lines = subprocess.check_output(java, timeout=120).splitlines()
    assert list(map(decisions_in, lines)) == [1, 1, 1000, 1000]

    curl = ["curl", "-sS", "--http2", "-w", r"\n%{num_connects}\n"]
    curl += ["-H", "Content-Type: application/json", "--data-binary", f"@{files[1]}"]
    for header in ("Accept: */*", "Transfer-Encoding: chunked", "Expect: 100-continue"):
        lines = subprocess.check_output([*curl, "-H", header, address, address]).splitlines()
        assert list(map(decisions_in, lines[::2])) == [1000, 1000]
        assert lines[1::2] == [b"1", b"0"], "the second request reuses the connection"


def test_an_offer_to_upgrade_is_ignored_however_the_bytes_arrive(live, commands):
    api = commands.serve("--no-trainer")
    requests = (
        (PREDICT + UPGRADE + WITH_LENGTH)
        + (HEALTH + UPGRADE + b"\r\n")
        + (PREDICT + UPGRADE + IN_CHUNKS + b"\r\n")
        + (PREDICT + CLOSE + UPGRADE + WITH_LENGTH)
    )
    for size in (len(requests), 7):
        parts = [requests[start : start + size] for start in range(0, len(requests), size)]
        assert statuses(replies_to(api, *parts)) == [200] * 4
    # A body is never taken for the next request.
    inner = HEALTH + b"\r\n"
    outer = PREDICT + UPGRADE + b"Content-Length: %d\r\n\r\n" % len(inner)
    assert statuses(replies_to(api, outer, inner, HEALTH + CLOSE + b"\r\n")) == [422, 200]
    assert statuses(replies_to(api, b"nonsense\r\n\r\n")) == [400]
    assert '"level": "error"' not in commands.log.read_text()


def test_heads_trailers_and_waiting_requests_have_limits(live, commands):
    def head_of(size, start=HEALTH + CLOSE):
        return (start + b"A: ").ljust(size - 4, b"a") + b"\r\n\r\n"

    api = commands.serve("--no-trainer")
    assert statuses(replies_to(api, head_of(MAX_HEAD_BYTES))) == [200]
    refused = replies_to(api, head_of(MAX_HEAD_BYTES + 1))
    assert statuses(refused) == [431]
    assert b'"code": "too_large"' in refused
    inference = head_of(MAX_HEAD_BYTES + 1, b"GET /v2/health/live HTTP/1.1\r\n")
    assert b'{"error": ' in replies_to(api, inference)
    # The limit is for each request, and an earlier one keeps its reply.
    large = head_of(MAX_HEAD_BYTES // 2, HEALTH)
    assert statuses(replies_to(api, large * 5 + HEALTH + CLOSE + b"\r\n")) == [200] * 6
    too_large = head_of(3 * MAX_HEAD_BYTES)
    assert statuses(replies_to(api, PREDICT + WITH_LENGTH + too_large))[0] == 200

    assert statuses(replies_to(api, PREDICT + CLOSE + IN_CHUNKS + head_of(100, b""))) == [200]
    assert statuses(replies_to(api, PREDICT + IN_CHUNKS + head_of(3 * MAX_HEAD_BYTES, b""))) == [
        431
    ]
    assert len(api.everything("/decisions")) == 2

    assert statuses(replies_to(api, (HEALTH + b"\r\n") * 500)) == [200] * (MAX_PIPELINED + 1)
    assert '"level": "error"' not in commands.log.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="its sizes are those of Linux's buffers")
def test_a_client_that_stops_reading_is_dropped_but_a_slow_one_is_not(idle_api, commands):
    loans = book(600)
    for place, loan in enumerate(loans):
        loan["features"]["note"] = str(place).rjust(20_000, "x")
    idle_api.store(loans)
    commands.environment |= {"CSSVM_READ_SECONDS": "0.5", "CSSVM_WRITE_SECONDS": "2"}
    api = commands.serve("--no-trainer")
    stream = "/datasets/loans/applications.csv"
    page = "/datasets/loans/applications?limit=600"

    def asking(path):
        client = commands.enter_context(connected(api))
        client.sendall(b"GET %b HTTP/1.1\r\nHost: localhost\r\n%b\r\n" % (path.encode(), CLOSE))
        return client

    def read_slowly(client):
        """Too slowly for the server's own buffer to move within its limit."""
        start = b""
        while len(start) < 1_500_000:
            start += client.recv(25_000)
            time.sleep(0.1)
        return start + rest_of(client)

    def is_served(client):
        served = psutil.Process(api.process.pid).net_connections()
        return client.getsockname() in [connection.raddr for connection in served]

    stalled = [asking(stream), asking(page)]
    with ThreadPoolExecutor(2) as pool:
        whole_stream, whole_page = pool.map(read_slowly, [asking(stream), asking(page)])
    assert whole_stream.endswith(b"\r\n0\r\n\r\n")
    assert len(json.loads(whole_page.partition(b"\r\n\r\n")[2])["items"]) == 600
    eventually(lambda: not any(map(is_served, stalled)), 10)
    assert all(len(rest_of(client)) < len(whole_stream) / 2 for client in stalled)
    assert '"level": "error"' not in commands.log.read_text()
