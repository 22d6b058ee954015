"""The committed project, installed as a user would and run from an empty folder."""

import csv
import io
import os
import re
import subprocess
import sys
import tomllib

import pytest

from tests.project import ROOT
from tests.service.processes import Commands
from tests.service.support import as_csv, book, declinable

ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("CSSVM_", "PYTHONPATH"))}
GIT_URL = f"git+{ROOT.as_uri()}"


def run(*command, cwd, **variables):
    arguments = list(map(str, command))
    return subprocess.check_output(arguments, cwd=cwd, env=ENVIRONMENT | variables, text=True)


@pytest.mark.install
@pytest.mark.ci
def test_an_install_from_a_wheel_or_from_git_imports_trains_and_predicts(tmp_path):
    programs = tmp_path / "venv" / "bin"
    loans = tmp_path / "loans.csv"
    loans.write_text(as_csv(book(300)))
    run(sys.executable, "-m", "venv", programs.parent, cwd=tmp_path)
    run("git", "clone", "--quiet", ROOT, "source", cwd=tmp_path)
    run(sys.executable, "-m", "build", "--outdir", "dist", "source", cwd=tmp_path)
    sources = {"wheel": next(tmp_path.glob("dist/*.whl")), "git": GIT_URL}
    # The second install finds the dependencies already there.
    for name, source in sources.items():
        empty = tmp_path / name
        empty.mkdir()
        pins = ["--constraint", ROOT / "requirements.lock"]
        run(programs / "pip", "install", "--quiet", "--no-compile", *pins, source, cwd=empty)
        check_install(programs, loans, empty)
        run(programs / "pip", "uninstall", "--quiet", "--yes", "cssvm", cwd=empty)
        assert not (programs / "cssvm").exists()


def check_install(programs, loans, empty):
    location = run(programs / "python", "-c", "import cssvm; print(cssvm.__file__)", cwd=empty)
    assert location.startswith(str(programs.parent))
    run(programs / "cssvm", "import", loans, "--dataset", "loans", cwd=empty)
    assert "is live" in run(programs / "cssvm", "train", "--dataset", "loans", cwd=empty)
    decisions = list(
        csv.DictReader(io.StringIO(run(programs / "cssvm", "predict", loans, cwd=empty)))
    )
    assert len(decisions) == 300
    assert {decision["decision"] for decision in decisions} == {"approve", "decline"}


@pytest.mark.install
def test_the_lowest_declared_versions_train_and_serve(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["dask"]
    assert [requirement for requirement in declared if ">=" not in requirement] == []
    lowest = [requirement.replace(">=", "==") for requirement in declared]
    python = project["requires-python"].removeprefix(">=")
    check_service(install_with_uv(python, lowest, tmp_path), tmp_path)


@pytest.mark.install
def test_the_images_python_and_versions_train_and_serve_with_nothing_deprecated(tmp_path):
    image = (ROOT / "Dockerfile").read_text()
    [python] = re.findall(r"BASE=python:([\d.]+)", image)
    [lock] = re.findall(r"COPY (\S+\.lock)", image)
    programs = install_with_uv(python, ["--requirements", ROOT / lock], tmp_path)
    check_service(programs, tmp_path, PYTHONWARNINGS="error::FutureWarning")


def install_with_uv(python, requirements, folder):
    """uv takes seconds where pip takes a minute, and finds or fetches the Python."""
    run(sys.executable, "-m", "pip", "install", "--quiet", "--target", "tools", "uv", cwd=folder)
    uv = [folder / "tools" / "bin" / "uv", "--quiet"]
    # pyenv hides every Python but the chosen one.
    run(*uv, "venv", "--python", python, "venv", cwd=folder, PYENV_VERSION=python)
    run(*uv, "pip", "install", "--python", "venv", *requirements, GIT_URL, cwd=folder)
    return folder / "venv" / "bin"


def check_service(programs, folder, **variables):
    assert "train" in run(programs / "cssvm", "--help", cwd=folder, **variables)
    with Commands(f"sqlite:///{folder}/cssvm.db", folder) as commands:
        commands.environment = ENVIRONMENT | variables
        api = commands.serve(program=[programs / "cssvm"])
        api.store(as_csv(book(300)))
        api.train()
        [decision] = api.decide(declinable("new"))
        assert decision["reasons"]
        assert api.get("/audit/verify")["valid"]
        for page in ("/", "/openapi.json", "/metrics", "/models/default/versions/1/report"):
            assert api.client.get(page, follow_redirects=True).is_success
