"""Searches on a real Dask scheduler and worker processes, started with Compose's commands."""

import json
import os
import pickle
import sys
import time
from functools import partial

import pytest
from distributed import Client

from cssvm import parallel
from service.core.errors import Unavailable
from service.training import cluster
from tests.project import COMPOSE_SERVICES
from tests.service.support import book, eventually, expect

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, commands):
        self.commands = commands
        contact = commands.folder / "scheduler.json"
        commands.environment |= {
            "DASK_TEMPORARY_DIRECTORY": str(commands.folder),
            "PYTHONPATH": os.getcwd(),
        }
        # A port chosen here could be taken by the time that the scheduler has started.
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(contact))
        eventually(lambda: contact.exists() and contact.read_text().strip().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]
        commands.environment["DASK_SCHEDULER_ADDRESS"] = self.address
        client = Client(self.address, timeout=60, set_as_default=False)
        self.client = commands.enter_context(client)

    def add_worker(self, name):
        """With no nanny, a worker that is killed stays dead."""
        return self._start("searcher", "--nworkers=1", "--nthreads=1", "--no-nanny", "--name", name)

    def ask(self, question):
        return self.client.run_on_scheduler(lambda dask_scheduler: question(dask_scheduler))

    def _start(self, service, *arguments):
        entrypoint, command = (COMPOSE_SERVICES[service][key] for key in ("entrypoint", "command"))
        program = [sys.executable, "-m", entrypoint[-1]]
        return self.commands.start(*command, *LOOPBACK, *arguments, program=program)


@pytest.fixture
def dask(commands):
    return Cluster(commands)


def under_way(scheduler):
    """A worker in the middle of a fit, and the size of every task sent; None before that."""
    for worker in scheduler.workers.values():
        if any(task.key.startswith("_run") for task in worker.processing):
            sizes = (len(pickle.dumps(task.run_spec)) for task in scheduler.tasks.values())
            return worker.name, sorted(sizes)
    return None


@pytest.mark.faults
def test_a_search_that_loses_a_worker_chooses_the_model_that_a_local_one_does(
    api, dask, monkeypatch
):
    workers = {name: dask.add_worker(name) for name in ("first", "second")}
    api.store(book(2600))
    local = api.train(svm={"gamma": 0.05, "kernel": "rbf+additive"})

    dask.client.wait_for_workers(2, timeout=60)
    monkeypatch.setenv("CSSVM_DASK_SCHEDULER", dask.address)
    assert dask.ask(under_way) is None  # the first question is slow: it imports this module
    job = expect(api.post_train(svm=local["options"]["svm"]), 202)
    victim, (*tasks, data) = eventually(lambda: dask.ask(under_way))
    workers[victim].kill()
    assert api.job_when(job, lambda now: now["ended_at"])["status"] == "succeeded"

    remote = api.get("/models/default/versions/2")
    assert remote["parameters"] == local["parameters"] | {"ran_on": "dask"}
    assert remote["artefact_sha256"] == local["artefact_sha256"]
    assert len(dask.client.nthreads()) == 1
    assert 0 < sum(tasks) < data  # the rows went once, not with each task


def sharing(data, address):
    return parallel.parallel_runner(data, partial(cluster.cluster_backend, address))


def where(data, seconds):
    time.sleep(seconds)
    return data, os.getpid()


@pytest.mark.slow
def test_the_data_outlives_every_worker_but_a_lost_scheduler_is_an_error(dask):
    first = dask.add_worker("first")
    dask.client.wait_for_workers(1, timeout=60)

    def search():
        with sharing("rows", dask.address) as run:
            assert list(run(where, [(0,)])) == [("rows", first.pid)]
            first.kill()
            second = dask.add_worker("second")
            assert list(run(where, [(0,)])) == [("rows", second.pid)]
            results = run(where, [(0,), (60,)])
            next(results)
            dask.scheduler.kill()
            next(results)

    with pytest.raises(Unavailable, match="lost during the search"):
        search()


@pytest.mark.slow
def test_a_missing_scheduler_or_one_without_workers_is_named(dask, monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT_SECONDS", 1)
    dask.client.close()
    with pytest.raises(Unavailable, match="has no workers"), sharing("rows", dask.address):
        pass
    dask.scheduler.kill()
    dask.scheduler.wait()
    with (
        pytest.raises(Unavailable, match=f"answers at {dask.address}"),
        sharing("rows", dask.address),
    ):
        pass


def test_a_worker_with_other_releases_refuses_the_task():
    with pytest.raises(Unavailable, match=r"the job needs cssvm 0\.0\.1"):
        cluster._run("cssvm 0.0.1", print)
