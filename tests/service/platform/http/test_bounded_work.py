"""Each costly request is refused within 2 s and 100 MB, by a server that may have 4 GB."""

import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil
import pytest

from service.core.costs import COST_NAMES
from service.data.api_examples import APPLICANT
from tests.service.support import as_csv, book

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it limits and reads a process's memory"),
]

CAPPED_SERVER = """
import resource
from service.__main__ import main
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
main()
"""
MEGABYTE = 2**20
WIDE = [f"extra_{number}" for number in range(100)]
LONG = [f"{number:03}".ljust(200, "é") for number in range(10)]
PREDICT = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
CHUNKED = PREDICT + b"Transfer-Encoding: chunked\r\n\r\n"


def inference(names, rows=10_000, value=b"\1", datatype="UINT8", model="default", headers=""):
    """Binary tensors that all repeat one value."""
    content = value * rows
    tensor = {"shape": [rows], "datatype": datatype}
    tensor["parameters"] = {"binary_data_size": len(content)}
    head = json.dumps({"inputs": [tensor | {"name": name} for name in names]}).encode()
    body = head + content * len(names)
    start = (
        f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        f"{headers}"
        f"Inference-Header-Content-Length: {len(head)}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return [start.encode() + body]


def prediction(application, model):
    body = json.dumps({"model": model, "applications": [application] * 10_000}).encode()
    return [PREDICT + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % len(body) + body]


def endless(start, filling):
    return [start, *[filling * (MEGABYTE // len(filling))] * 195, b"\r\n\r\n"]


def unknown(count):
    return [f"{number:03}".ljust(200, "😀") for number in range(count)]


USED_KEY = "Idempotency-Key: used\r\n"
INFINITY = b"\x00\x7c"
COSTLY = {
    "long unknown names": (inference(unknown(10)), 400, "is not a feature"),
    "more of them": (inference(unknown(26)), 400, "is not a feature"),
    "short unknown names": (inference("abcdefghijkl"), 400, "is not a feature"),
    "unknown names in a tiny body": (inference(unknown(1), 5000), 400, "is not a feature"),
    "unknown names in a large body": (inference(unknown(100)), 400, "is not a feature"),
    "unknown names and a used key": (
        inference(unknown(10), headers=USED_KEY),
        400,
        "is not a feature",
    ),
    "an unknown model": (inference(unknown(10), model="other"), 404, "no model named"),
    "one input of many": (inference(["amount"], model="wide"), 400, "is required"),
    "the same to /predict": (prediction({"features": {"amount": 1}}, "wide"), 422, "is required"),
    "long known names": (inference([*APPLICANT, *LONG], model="long"), 413, "fewer at once"),
    "booleans for 109 numbers": (
        inference([*APPLICANT, *WIDE], datatype="BOOL", model="wide"),
        400,
        "number",
    ),
    "booleans for numbers": (inference(APPLICANT, datatype="BOOL"), 400, "number"),
    "infinite numbers": (inference(APPLICANT, value=INFINITY, datatype="FP16"), 400, "amount"),
    "infinite costs": (
        inference([*APPLICANT, "gain", "loss", *COST_NAMES], value=INFINITY, datatype="FP16"),
        400,
        "finite",
    ),
    "two forms of costs": (inference([*APPLICANT, "gain", *COST_NAMES]), 400, "exactly one form"),
    "numbers for dates": (inference([*APPLICANT, "applied_at"]), 400, "applied_at"),
    "a long address": (endless(b"GET /health?", b"a"), 431, "at most 64 kB"),
    "a long header": (endless(b"GET /health HTTP/1.1\r\nA: ", b"a"), 431, "at most 64 kB"),
    "many headers": (endless(b"GET /health HTTP/1.1", b"\r\nA: " + b"a" * 100), 431, "64 kB"),
    "a long trailer": (endless(CHUNKED + b"2\r\n{}\r\n0\r\nA: ", b"a"), 431, "at most 64 kB"),
    "a long chunk extension": (endless(CHUNKED + b"2;", b"a"), 431, "at most 64 kB"),
    "100,000 requests that do not wait": (
        [b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100_000],
        200,
        "alive",
    ),
}


def megabytes_of(server):
    """With its children. Memory that they share counts once."""
    total = 0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / MEGABYTE


def peak_megabytes(server, done):
    peak = megabytes_of(server)
    while not done.wait(0.05):
        peak = max(peak, megabytes_of(server))
    return max(peak, megabytes_of(server))


def exchange(port, parts):
    """All that the server says until it closes. It is read only once all is sent."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        with suppress(ConnectionError):
            for part in parts:
                client.sendall(part)
        return b"".join(iter(partial(client.recv, MEGABYTE), b"")).decode()


def measured(api, parts):
    server = psutil.Process(api.process.pid)
    before = megabytes_of(server)
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(peak_megabytes, server, done)
        start = time.monotonic()
        try:
            reply = exchange(api.client.base_url.port, parts)
        finally:
            done.set()
        return reply, time.monotonic() - start, peak.result() - before


def train_with(api, model, names):
    loans = book(200)
    for place, loan in enumerate(loans):
        loan["features"] |= {name: (place * (n + 1)) % 211 for n, name in enumerate(names)}
    api.store(as_csv(loans), model)
    api.train(model=model, dataset=model)


@pytest.mark.ci
def test_each_costly_request_is_refused_within_2_seconds_and_100_megabytes(trained, commands):
    train_with(trained, "wide", WIDE)
    train_with(trained, "long", LONG)
    api = commands.serve("--no-trainer", program=[sys.executable, "-c", CAPPED_SERVER])
    port = api.client.base_url.port
    # It uses the key, and is large enough to start the fork server, which happens only once.
    assert "200 OK" in exchange(port, inference(APPLICANT, 3000, headers=USED_KEY))
    failures = []
    for name, (parts, status, cause) in COSTLY.items():
        reply, seconds, megabytes = measured(api, parts)
        size = sum(map(len, parts)) / 1000
        line = f"{name}, {size:,.0f} kB: {reply[9:12]} in {seconds:.2f} s and {megabytes:.0f} MB"
        print(line)
        if reply[9:12] != str(status) or cause not in reply or seconds > 2 or megabytes > 100:
            failures.append(line)
    assert failures == []
