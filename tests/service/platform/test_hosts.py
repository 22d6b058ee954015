"""Databases as hosts set them up, which is not always as we would."""

import platform
import socket
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, exc, make_url, text

from service.core.errors import Unavailable
from service.platform.db import sqlite_files
from service.platform.db.engine import Database
from service.platform.db.vacuum import empty_log
from service.platform.migrate import open_database
from service.settings import DATABASE_SECONDS
from tests.service.support import change


@pytest.fixture
def postgres_url(url):
    if url.startswith("sqlite"):
        pytest.skip("it is about PostgreSQL")
    return make_url(url)


@pytest.fixture(params=["SQL_ASCII", "LATIN1"])
def wrongly_encoded(request, postgres_url):
    name = f"cssvm_test_{uuid.uuid4().hex}"
    encoding = request.param
    server = create_engine(postgres_url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with server.connect() as connection:
        connection.exec_driver_sql(
            f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
        yield postgres_url.set(database=name).render_as_string(hide_password=False), encoding
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.postgres
def test_a_database_that_is_not_in_utf8_is_refused_at_start(wrongly_encoded):
    url, encoding = wrongly_encoded
    with pytest.raises(Unavailable, match=f"{encoding}.*UTF8"):
        open_database(url)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
@pytest.mark.postgres
def test_the_clients_default_encoding_is_ignored(postgres_url, monkeypatch, encoding):
    monkeypatch.setenv("PGCLIENTENCODING", encoding)
    with closing(Database(postgres_url)) as database, database.read() as connection:
        assert connection.scalar(text("SELECT :city"), {"city": "Łódź"}) == "Łódź"


def test_an_old_sqlite_is_refused_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_files, "OLDEST_SQLITE", (3, 999))
    with pytest.raises(Unavailable, match=f"{sqlite_files.driver.sqlite_version}.*3.999"):
        open_database(f"sqlite:///{tmp_path}/cssvm.db")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("version", "has_bug"),
    [(version, True) for version in ("3.40.1", "3.44.5", "3.45.9", "3.50.6", "3.51.2")]
    + [(version, False) for version in ("3.44.6", "3.50.7", "3.51.3", "3.54.1")],
)
def test_the_releases_with_the_wal_reset_bug_are_known(version, has_bug):
    assert sqlite_files.has_wal_reset_bug(tuple(map(int, version.split(".")))) == has_bug


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no wheel")
def test_the_sqlite_in_use_has_the_fix(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/cssvm.db")) as database, database.read() as reader:
        version = reader.scalar(text("SELECT sqlite_version()"))
    assert tuple(map(int, version.split("."))) >= (3, 51, 3)


def test_without_the_fix_no_commit_or_checkpoint_overlaps_anothers(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_files, "WAL_RESET_FIXES", [(3, 999, 0)])
    ours, theirs = (
        open_database(f"sqlite:///{tmp_path}/cssvm.db", wait_seconds=0.1) for _ in range(2)
    )
    with closing(ours), closing(theirs):
        with theirs.sqlite_write_lock():
            with pytest.raises(exc.TimeoutError):
                change(ours, "DELETE FROM replies")
            with pytest.raises(exc.TimeoutError):
                empty_log(ours)
        change(ours, "DELETE FROM replies")
        empty_log(ours)


@pytest.mark.parametrize(
    ("before", "after"), [(None, 0o600), (0o644, 0o600), (0o664, 0o660), (0o640, 0o640)]
)
def test_other_users_cannot_read_the_files(tmp_path, before, after):
    file = tmp_path / "cssvm.db"
    if before:
        file.touch()
        file.chmod(before)
        Path(f"{file}.lock").touch(0o644)
    with closing(open_database(f"sqlite:///{file}")):
        modes = [
            Path(f"{file}{suffix}").stat().st_mode & 0o777
            for suffix in ("", "-wal", "-shm", ".lock")
        ]
    assert modes == [after] * 4


@pytest.mark.postgres
def test_a_url_may_begin_with_postgres(postgres_url):
    url = postgres_url.set(drivername="postgres").render_as_string(hide_password=False)
    open_database(url).close()


def test_a_urls_connect_timeout_is_honoured():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        start = time.monotonic()
        with pytest.raises(exc.OperationalError, match="timeout"):
            open_database(f"postgresql://127.0.0.1:{port}/cssvm?connect_timeout=2")
    assert time.monotonic() - start < DATABASE_SECONDS


def test_sqlite_is_told_to_flush_the_drives_cache(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/cssvm.db")) as database, database.read() as reader:
        assert reader.scalar(text("PRAGMA fullfsync")) == 1
