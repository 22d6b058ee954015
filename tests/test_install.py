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


@pytest.mark.install
def test_an_install_from_a_wheel_or_from_git_imports_trains_and_predicts(tmp_path):
    programs, loans = tmp_path / "venv" / "bin", tmp_path / "loans.csv"
    loans.write_text(as_csv(book(300)))
    run(sys.executable, "-m", "venv", programs.parent, cwd=tmp_path)
    run("git", "clone", "--quiet", ROOT, "source", cwd=tmp_path)
    run(sys.executable, "-m", "build", "--outdir", "dist", "source", cwd=tmp_path)
    sources = {"wheel": next(tmp_path.glob("dist/*.whl")), "git": f"git+{ROOT.as_uri()}"}
    # The second install finds the dependencies already there.
    for name, source in sources.items():
        (empty := tmp_path / name).mkdir()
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
    assert {each["decision"] for each in decisions} == {"approve", "decline"}
