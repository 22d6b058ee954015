"""The committed project, installed as a user would and run from an empty folder."""

import csv
import io
import os
import subprocess
import sys

import pytest

from tests.project import ROOT
from tests.service.support import as_csv, book

ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("CSSVM_", "PYTHONPATH"))}


def run(*command, cwd):
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=ENVIRONMENT, text=True)


def wheel(folder):
    run("git", "clone", "--quiet", ROOT, "source", cwd=folder)
    run(sys.executable, "-m", "build", "--outdir", "dist", "source", cwd=folder)
    return next(folder.glob("dist/*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.install
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_imports_trains_and_predicts(source, tmp_path):
    programs, empty, loans = tmp_path / "venv" / "bin", tmp_path / "empty", tmp_path / "loans.csv"
    empty.mkdir()
    loans.write_text(as_csv(book(300)))
    run(sys.executable, "-m", "venv", programs.parent, cwd=tmp_path)
    pins = ROOT / "requirements.lock"
    install = [programs / "pip", "install", "--quiet", "--no-compile", "--constraint", pins]
    run(*install, source(tmp_path), cwd=empty)

    location = run(programs / "python", "-c", "import cssvm; print(cssvm.__file__)", cwd=empty)
    assert location.startswith(str(programs.parent))
    run(programs / "cssvm", "import", loans, "--dataset", "loans", cwd=empty)
    assert "is live" in run(programs / "cssvm", "train", "--dataset", "loans", cwd=empty)
    decisions = list(
        csv.DictReader(io.StringIO(run(programs / "cssvm", "predict", loans, cwd=empty)))
    )
    assert len(decisions) == 300
    assert {each["decision"] for each in decisions} == {"approve", "decline"}
