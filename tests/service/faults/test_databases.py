"""Databases that stop, fill up, or are lost and restored."""

import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from sqlalchemy import exc, make_url

from service.platform.audit import chain as audit_chain
from tests.service.faults.cluster import OWNER, in_ci_on
from tests.service.faults.load import Load
from tests.service.processes import Commands, kill
from tests.service.support import applicant, book, eventually, expect, program, refusal

pytestmark = pytest.mark.faults
on_postgresql = pytest.mark.parametrize("url", ["postgresql"], indirect=True)


@pytest.fixture
def impatient(commands):
    """Name it before `server`. A lock is then waited for 2 seconds."""
    commands.environment["CSSVM_DATABASE_SECONDS"] = "3"


def is_unavailable(response):
    return refusal(response, 503) and int(response.headers["Retry-After"]) > 0


@on_postgresql
@pytest.mark.ci
def test_restarts_under_load_lose_and_duplicate_nothing(server, cluster):
    with Load(server) as load:
        job = expect(server.post_train(svm={}), 202)
        for mode in ("fast", "immediate") * 3:
            load.await_answers()
            cluster.stop(mode)
            try:
                assert is_unavailable(server.post_predict(applicant()))
                assert is_unavailable(server.client.get("/ready"))
                assert server.get("/health")
                assert "cssvm_database_up 0" in server.client.get("/metrics").text
            finally:
                cluster.start()
    assert load.failures.keys() == {503}
    load.check(server)
    assert server.job_when(job, lambda job: job["ended_at"])["version"] == 2


@on_postgresql
@pytest.mark.ci
def test_a_read_only_server_is_an_outage(server, cluster, url):
    name = make_url(url).database
    cluster.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    cluster.sql(
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    assert is_unavailable(server.post_predict(applicant()))
    assert server.get("/audit/verify")["valid"]
    cluster.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    eventually(lambda: server.post_predict(applicant()).is_success, 10)


@on_postgresql
@pytest.mark.ci
def test_a_frozen_server_gives_503_in_time(impatient, server, cluster):
    server.decide(applicant())
    with cluster.frozen():
        for _ in range(2):  # with the caller remembered, and then forgotten
            start = time.monotonic()
            assert is_unavailable(server.post_predict(applicant()))
            assert time.monotonic() - start < 12
    eventually(lambda: server.post_predict(applicant()).is_success)


@on_postgresql
def test_a_stalled_writer_of_the_audit_log_is_ended_and_stops_no_decision(
    impatient, server, database, monkeypatch
):
    monkeypatch.setattr(audit_chain, "MAX_PAUSE", "3s")
    [decision] = server.decide(applicant())
    with suppress(exc.DBAPIError), database.write() as stalled:
        audit_chain.lock_chain(stalled)
        assert server.decide(applicant())
        assert is_unavailable(server.post_review(decision, "approve"))
        expect(server.post_review(decision, "approve"))


@pytest.fixture
def small_disk():
    folder = Path(tempfile.mkdtemp(prefix="cssvm-disk-"))
    mount = ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        folder.rmdir()
        pytest.skip("Making a small disk takes the right to mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    folder.rmdir()


@pytest.mark.parametrize("kind", [pytest.param("sqlite", marks=pytest.mark.ci), "postgresql"])
def test_a_full_disk_gives_503_until_there_is_room(kind, small_disk, request, tmp_path):
    url = f"sqlite:///{small_disk}/cssvm.db"
    if kind == "postgresql":
        cluster = request.getfixturevalue("cluster")
        space = small_disk / "space"
        space.mkdir()
        if OWNER:
            shutil.chown(space, OWNER)
        cluster.sql(f"CREATE TABLESPACE small LOCATION '{space}'")
        cluster.sql("CREATE DATABASE small TABLESPACE small")
        request.addfinalizer(lambda: cluster.sql("DROP DATABASE small WITH (FORCE)"))
        url = cluster.url("small")
    with Commands(url, tmp_path) as commands:
        server = commands.serve()
        server.store(book())
        server.train()
        with Load(server) as load:
            load.await_answers()
            with suppress(OSError):
                (small_disk / "filler").write_bytes(bytes(41 * 2**20))
            eventually(lambda: load.failures[503] > 20)
            assert is_unavailable(server.post_data(book(5000, seed=3)))
            (small_disk / "filler").unlink()
        assert load.failures.keys() == {503}
        load.check(server)
        assert server.get("/datasets/loans")["rows"] == 400


@in_ci_on("sqlite")
def test_a_backup_taken_under_load_restores_verifies_and_replays(server, commands, url, request):
    """With the commands of docs/how-to/back-up-and-upgrade.md."""
    with Load(server) as load:
        load.await_answers()
        before = list(load.answered.values())
        head = server.get("/audit/verify")["head"]
        if url.startswith("sqlite"):
            commands.run("backup", "copy.db")
            assert "exists" in commands.run("backup", "copy.db", succeeds=False).stderr
            restored = "sqlite:///copy.db"
        else:
            assert "pg_dump" in commands.run("backup", "copy.db", succeeds=False).stderr
            cluster = request.getfixturevalue("cluster")
            name = f"copy_{uuid.uuid4().hex}"
            cluster.sql(f"CREATE DATABASE {name}")
            restored = cluster.url(name)
            file = commands.folder / "cssvm.dump"
            for tool, *arguments in (
                ["pg_dump", "--format=custom", f"--file={file}", url],
                ["pg_restore", "--no-owner", "--single-transaction", f"--dbname={restored}", file],
            ):
                subprocess.run([program(tool), *arguments], check=True)
    later_head = server.get("/audit/verify")["head"]
    kill(server.process)

    commands.environment["CSSVM_DATABASE_URL"] = restored
    commands.run("audit", "verify", "--head", head)
    commands.run("audit", "verify", "--head", later_head, succeeds=False)
    server = commands.serve()
    assert all(server.replay(decision)["matches"] for decision in before[-20:])
    assert server.decide(applicant())
    assert server.train()["version"] == 2
    assert server.get("/audit/verify", head=head)["valid"]
