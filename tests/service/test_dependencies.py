"""What the service's processes load, and what the service needs to know of the library."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.service.support import applicant, as_csv, book, eventually

NEW_KERNEL = """
from cssvm.scoring.expansions import Polynomial
from cssvm.scoring.kernels import KERNELS, KernelSpec

KERNELS["poly+additive"] = KernelSpec(Polynomial, additive_weight=0.5)

from service.models.artefacts import Artefact
from service.models.manifest import pack, unpack
from service.training.fitting import estimator, fit
from service.training.schemas import TrainingOptions
from tests.service.support import book, training_data_of

data = training_data_of(book(200))
options = TrainingOptions(svm={"kernel": "poly+additive", "norm": 2, "C": 0.1, "degree": 2})
model = fit(estimator(options, data), data, lambda share: None)
stored = unpack(pack(Artefact(model.scorer_, model.decision_rule_, None, {}, [], {})))
X = model.encoder_.encode(data.columns)
scores = stored.scorer.svm.score(X)
print(abs(scores - model.svm_.decision_function(X * model.scales_)).max())
print(len(stored.scorer.svm.lines), len(stored.scorer.svm.vectors))
"""
LOADED_BY_COMMAND = """
import atexit, sys
from service.__main__ import main

atexit.register(lambda: print(*sys.modules))
main()
"""


def compiled_packages(process):
    """Each of these loads compiled code from its own folder as soon as it is imported."""
    paths = [mapping.path for mapping in psutil.Process(process.pid).memory_maps()]
    names = ("numpy", "numba", "sklearn", "matplotlib", "cryptography")
    return {name for name in names if any(f"/{name}/" in path for path in paths)}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the process's memory map")
@pytest.mark.ci
def test_a_server_that_has_trained_and_decided_loads_no_solver_or_plotting(commands):
    commands.new_interpreters = True
    api = commands.serve()
    api.store(book())
    api.train(policy={"limits": {"bad_approved": 0.3}})
    [decision] = api.decide(applicant({"gain": 0, "loss": 900}))
    assert decision["reasons"]
    assert compiled_packages(api.process) == {"numpy"}
    assert api.client.get("/models/default/versions/1/report").is_success
    assert compiled_packages(api.process) == {"numpy", "matplotlib"}


@pytest.mark.slow
def test_a_line_in_the_table_of_kernels_is_all_that_the_service_needs():
    output = subprocess.check_output([sys.executable, "-c", NEW_KERNEL], text=True)
    difference, lines, vectors = map(float, output.split())
    assert difference < 1e-9
    assert min(lines, vectors) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("--help", {"sqlalchemy", "pydantic", "numpy"}),
        ("models --help", {"sqlalchemy", "numpy"}),
        ("models list", {"alembic", "authlib", "polars", "fastapi", "httpx2", "jinja2", "sklearn"}),
        ("predict one.csv", {"alembic", "chardet", "clevercsv", "fastapi", "jinja2", "sklearn"}),
    ],
)
def test_a_small_command_loads_only_what_it_needs(api, url, tmp_path, command, unneeded):
    api.store(book())
    api.train()
    (tmp_path / "one.csv").write_text(as_csv(book(1)))
    output = subprocess.check_output(
        [sys.executable, "-c", LOADED_BY_COMMAND, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"CSSVM_DATABASE_URL": url},
        text=True,
    )
    loaded = set(output.splitlines()[-1].split())
    assert "typer" in loaded
    assert not unneeded & loaded


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only there do children have a fork server")
def test_a_worker_loads_the_solver_before_its_first_job_and_ctrl_c_meanwhile_is_quiet(commands):
    worker = commands.start("worker")

    def is_loaded_by_a_child(package):
        children = psutil.Process(worker.pid).children()
        return any(package in compiled_packages(child) for child in children)

    eventually(lambda: is_loaded_by_a_child("sklearn"), 120)
    children = psutil.Process(worker.pid).children()
    os.killpg(worker.pid, signal.SIGINT)
    assert worker.wait(60) == 128 + signal.SIGINT
    eventually(lambda: all(map(has_ended, children)), 60)
    assert "Traceback" not in commands.log.read_text()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
