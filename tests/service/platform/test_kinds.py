"""The queue and the worker run a kind of job that they have never heard of."""

import pytest

from service.core.callers import Caller
from service.platform.jobs import queue
from service.platform.jobs.queue import JobKind
from service.platform.jobs.worker import Worker
from service.platform.processes.background import in_background
from tests.service.support import book, expect

pytestmark = pytest.mark.postgres


def halve(database, claim, report, settings):
    return claim.request["number"] / 2


@pytest.fixture
def enqueue(database):
    def add(number):
        with database.write() as connection:
            subject = queue.JobSubject(model="none", dataset=None, snapshot=None)
            return dict(
                queue.enqueue(connection, "halving", {"number": number}, Caller("me"), subject)
            )

    return add


def test_a_worker_runs_its_own_kinds_and_leaves_the_others(idle_api, database, enqueue):
    idle_api.store(book(100))
    training = expect(idle_api.post_train(), 202)
    fine = enqueue(7)
    broken = enqueue("seven")
    stored = []

    def store(connection, claim, result):
        stored.append((claim.job_id, result))
        return {}

    worker = Worker(database, [JobKind("halving", f"{__name__}:halve", store)])
    with in_background("test", worker.work):
        error = idle_api.job_when(broken, lambda job: job["ended_at"])["error"]
    assert stored == [(fine["job_id"], 3.5)]
    assert error.startswith("Halving failed with TypeError")
    assert [(job["kind"], job["status"]) for job in idle_api.everything("/jobs")] == [
        (training["kind"], "queued"),
        ("halving", "succeeded"),
        ("halving", "failed"),
    ]
    assert idle_api.everything("/audit")[-1]["action"] == "halving.failed"
