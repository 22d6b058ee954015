"""Servers and workers that are killed or told to stop."""

import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from service.platform.db import tables
from tests.service.faults.cluster import in_ci_on
from tests.service.faults.load import Load
from tests.service.processes import kill
from tests.service.support import applicant, bearer, book, change, count, eventually, expect

pytestmark = pytest.mark.faults


@in_ci_on("sqlite")  # where killing the server kills the database too
def test_twenty_kills_under_load_lose_no_answered_decision_and_duplicate_none(server, commands):
    pauses = random.Random(0)
    with Load(server) as load:
        for _ in range(20):
            load.await_answers()
            time.sleep(pauses.uniform(0, 0.3))
            kill(server.process)
            server = commands.serve("--no-trainer", port=server.client.base_url.port)
    assert load.failures["cut"] >= 20
    load.check(server)


@in_ci_on("postgresql")
def test_a_killed_workers_job_is_taken_over_within_a_minute_and_gives_one_version(
    idle_api, commands, database
):
    idle_api.store(book(1500))
    first = commands.start("worker")
    job = expect(idle_api.post_train(svm={"kernel": "rbf"}), 202)
    idle_api.job_when(job, lambda job: job["progress"] > 0)
    kill(first)
    for _ in range(2):
        commands.start("worker")
    eventually(lambda: commands.log.read_text().count("Waiting for jobs") == 3)
    # The lease is ended now instead of waited for. It has 30 seconds at most left.
    with database.read() as connection:
        lease_ends_at, attempts = connection.execute(
            select(*tables.jobs.c["lease_ends_at", "attempts"])
        ).one()
    assert (attempts, lease_ends_at < tables.now() + timedelta(seconds=30)) == (1, True)
    change(database, update(tables.jobs).values(lease_ends_at=tables.now()))
    eventually(lambda: commands.log.read_text().count(f"{job['job_id']} started") == 2, 30)
    assert idle_api.job_when(job, lambda job: job["ended_at"])["version"] == 1
    assert count(database, tables.versions) == 1
    assert commands.log.read_text().count(f"{job['job_id']} started") == 2


@in_ci_on("sqlite")
def test_sigterm_finishes_the_requests_under_way_and_seals_them(live, commands, database):
    server = commands.serve("--no-trainer")
    body = json.dumps({"applications": [applicant()]}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with (
        socket.create_connection(("127.0.0.1", server.client.base_url.port)) as slow,
        ThreadPoolExecutor() as pool,
    ):
        slow.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:10])
        waiting = pool.submit(server.post_train, wait=600)
        eventually(lambda: count(database, tables.jobs) == 2)
        server.process.terminate()
        assert expect(waiting.result(10), 202)["status"] == "queued"
        eventually(lambda: "Shutting down" in commands.log.read_text())
        slow.sendall(body[10:])
        assert slow.recv(1000).startswith(b"HTTP/1.1 200")
    server.process.wait(10)
    assert live.everything("/audit")[-1]["action"] == "decisions.sealed"


def test_servers_and_workers_share_one_database(server, commands, database):
    other = commands.serve("--workers", "2")
    commands.start("worker")
    with Load(server, other, pause=0.05) as load:
        jobs = [expect(api.post_train(activate=True), 202) for api in (server, other) * 2]
        ended = [other.job_when(job, lambda job: job["ended_at"]) for job in jobs]
    assert sorted(job["version"] for job in ended) == [2, 3, 4, 5]
    assert not load.failures
    load.check(server)

    def all_say(status):
        apis = (server, other) * 10
        return {api.post_predict(applicant()).status_code for api in apis} == {status}

    key = bearer(database, "desk", "predict")
    eventually(lambda: all_say(401), 5)
    for api in (server, other):
        api.client.headers.update(key)
    assert all_say(200)
    commands.run("keys", "revoke", "desk")
    eventually(lambda: all_say(401), 5)


@in_ci_on("postgresql")
def test_repeats_that_race_in_two_servers_all_get_the_first_reply(live, commands, database):
    servers = [commands.serve("--no-trainer") for _ in range(2)]

    def ask(number):
        body = {"applications": [applicant()]}
        key = {"Idempotency-Key": str(number // 2)}
        return expect(servers[number % 2].client.post("/predict", json=body, headers=key))

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(ask, range(1200)))
    assert replies[::2] == replies[1::2]
    assert count(database, tables.decisions) == 600
