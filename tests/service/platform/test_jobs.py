import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from service.cli.worker import background_worker
from service.models.versions import NewVersion
from service.platform.db import tables
from service.platform.jobs import queue
from service.training.job import store_version
from tests.service.support import ENDLESS, applicant, book, count, eventually, expect, refusal

pytestmark = pytest.mark.postgres

RECORD = {
    "blockers": [],
    "warnings": [],
    "parameters": {"chosen": {"kernel": "rbf"}},
    "calibration": {},
    "convergence": {"converged": True},
    "options": {"policy": {}, "exclude": []},
    "features": [],
    "policy": {},
    "cost_formula": None,
}
NEW = NewVersion(1, b"artefact", {}, RECORD)


def submit(api, **body):
    return expect(api.post_train(**body), 202)


def start_endless(api, **body):
    api.store(book(3000, seed=2), "big")
    job = submit(api, dataset="big", svm=ENDLESS, **body)
    return api.job_when(job, lambda job: job["progress"] > 0)


def claim(database, job):
    with database.write() as connection:
        return queue.claim_job(connection, job["job_id"])


def succeed(database, held):
    with database.write() as connection:
        queue.succeed(connection, held, store_version, NEW)


def expire_leases(database):
    with database.write() as connection:
        connection.execute(update(tables.jobs).values(lease_ends_at=tables.now()))


@pytest.mark.slow
def test_a_job_trains_on_the_data_as_it_was_when_queued(idle_api, database):
    idle_api.store(book())
    response = idle_api.post_train(wait=0.2)
    job = expect(response, 202)
    assert idle_api.get(response.headers["Location"]) == job
    assert (job["status"], job["progress"], job["version"]) == ("queued", 0, None)
    idle_api.store([loan | {"outcome": None} for loan in book(500)])
    with background_worker(database):
        job = idle_api.job_when(job, lambda job: job["ended_at"])
    assert (job["status"], job["progress"], job["version"]) == ("succeeded", 1, 1)
    data = idle_api.get("/models/default/versions/1")["data"]
    assert (data["rows"], data["without_outcome"]) == (400, 0)
    assert (
        "already succeeded"
        in refusal(idle_api.client.post(f"/jobs/{job['job_id']}/cancel"), 409)["detail"]
    )


@pytest.mark.slow
def test_decisions_go_on_during_a_fit_and_cancelling_stops_it(trained):
    running = start_endless(trained)
    waiting = submit(trained)
    assert trained.decide(applicant())
    for job in (waiting, running, running):
        assert expect(trained.client.post(f"/jobs/{job['job_id']}/cancel"))["status"] == "cancelled"
    assert trained.train()["version"] == 2


@pytest.mark.slow
def test_a_killed_fit_fails_its_job_and_leaves_the_active_version_serving(trained):
    job = start_endless(trained, activate=True)
    [fit] = multiprocessing.active_children()
    fit.kill()
    job = trained.job_when(job, lambda job: job["status"] == "failed")
    assert "memory" in job["error"]
    assert expect(trained.post_predict(applicant()))["version"] == 1


@pytest.mark.slow
def test_a_terminated_worker_hands_its_job_back(idle_api, commands):
    worker = commands.start("worker")
    job = start_endless(idle_api)
    worker.terminate()
    eventually(lambda: worker.poll() is not None)
    assert idle_api.get(f"/jobs/{job['job_id']}")["status"] == "queued"


def test_only_the_holder_of_the_lease_stores_a_version(idle_api, database):
    idle_api.store(book(100))
    job = submit(idle_api)
    first = claim(database, job)
    assert claim(database, job) is None
    expire_leases(database)
    second = claim(database, job)
    succeed(database, first)
    assert count(database, tables.versions) == 0
    succeed(database, second)
    succeed(database, second)
    assert count(database, tables.versions) == 1


def test_a_job_that_keeps_losing_its_worker_fails(idle_api, database):
    idle_api.store(book(100))
    job = submit(idle_api)
    for _ in range(1 + queue.MAX_TAKEOVERS):
        assert claim(database, job)
        expire_leases(database)
    assert claim(database, job) is None
    assert idle_api.get(f"/jobs/{job['job_id']}")["status"] == "failed"


@pytest.mark.slow
def test_eight_trainings_that_end_together_get_versions_one_to_eight(idle_api, database):
    idle_api.store(book(100))
    claims = [claim(database, submit(idle_api)) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda held: succeed(database, held), claims))
    assert sorted(job["version"] for job in idle_api.everything("/jobs", limit=3)) == list(
        range(1, 9)
    )
    assert [
        activation["version"] for activation in idle_api.everything("/models/default/activations")
    ] == [1]


def test_handing_a_job_back_does_not_count_against_it(idle_api, database):
    idle_api.store(book(100))
    job = submit(idle_api)
    for _ in range(2 + queue.MAX_TAKEOVERS):
        held = claim(database, job)
        with database.write() as connection:
            queue.release(connection, held)
    assert claim(database, job)


def test_a_job_from_a_newer_release_fails_without_blocking_the_queue(idle_api, database):
    idle_api.store(book(100))
    job = submit(idle_api)
    with database.write() as connection:
        connection.execute(update(tables.jobs).values(request={"future": True}))
    with background_worker(database):
        assert idle_api.train()["version"] == 1
    assert "upgrade" in idle_api.get(f"/jobs/{job['job_id']}")["error"]
