"""A PostgreSQL server that a test starts, and may therefore stop."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.service.processes import free_port
from tests.service.support import program

# The server refuses to run as root.
OWNER = "postgres" if os.geteuid() == 0 else None


class Cluster:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="cssvm-cluster-"))
        self.port = free_port()
        if OWNER:
            shutil.chown(self.folder, OWNER)
        self._run("initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "-E", "UTF8")
        self.start()

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def sql(self, statement):
        self._run("psql", self.url("postgres"), "--command", statement)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait", "-o", options)

    def stop(self, mode):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--pgdata=data", "--wait", "--mode", mode)

    @contextmanager
    def frozen(self):
        main = (self.folder / "data" / "postmaster.pid").read_text().split()[0]
        processes = [main, *subprocess.check_output(["pgrep", "-P", main], text=True).split()]
        subprocess.run(["kill", "-STOP", *processes])
        try:
            yield
        finally:
            subprocess.run(["kill", "-CONT", *processes])

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def _run(self, name, *arguments):
        command = [program(name), *arguments]
        subprocess.run(command, cwd=self.folder, user=OWNER, check=True, stdout=subprocess.DEVNULL)


def in_ci_on(database):
    """For a test on both databases, of which `.ci/run` keeps one."""
    [other] = {"sqlite", "postgresql"} - {database}
    kept = pytest.param(database, marks=pytest.mark.ci)
    return pytest.mark.parametrize("url", [kept, other], indirect=True)
