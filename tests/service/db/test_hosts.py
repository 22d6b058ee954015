"""Databases as hosts set them up, which is not always as we would."""

import socket
import sqlite3
import time
import uuid
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine, exc, make_url, text

from service.db import engine
from service.db.engine import Database
from service.db.migrate import open_database
from service.domain.errors import Unavailable

pytestmark = pytest.mark.postgres


@pytest.fixture
def postgres_url(url):
    if url.startswith("sqlite"):
        pytest.skip("it is about PostgreSQL")
    return make_url(url)


@pytest.fixture(params=["SQL_ASCII", "LATIN1"])
def wrongly_encoded(request, postgres_url):
    name, encoding = f"cssvm_test_{uuid.uuid4().hex}", request.param
    server = create_engine(postgres_url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with server.connect() as connection:
        connection.exec_driver_sql(
            f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        )
        yield postgres_url.set(database=name).render_as_string(hide_password=False), encoding
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_database_that_is_not_in_utf8_is_refused_at_start(wrongly_encoded):
    url, encoding = wrongly_encoded
    with pytest.raises(Unavailable, match=f"{encoding}.*UTF8"):
        open_database(url)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_the_clients_default_encoding_is_ignored(postgres_url, monkeypatch, encoding):
    monkeypatch.setenv("PGCLIENTENCODING", encoding)
    with closing(Database(postgres_url)) as database, database.read() as connection:
        assert connection.scalar(text("SELECT :city"), {"city": "Łódź"}) == "Łódź"


def test_an_old_sqlite_is_refused_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "OLDEST_SQLITE", (3, 999))
    with pytest.raises(Unavailable, match=f"{sqlite3.sqlite_version}.*3.999"):
        open_database(f"sqlite:///{tmp_path}/cssvm.db")
    assert list(tmp_path.iterdir()) == []


def test_a_url_may_begin_with_postgres(postgres_url):
    url = postgres_url.set(drivername="postgres").render_as_string(hide_password=False)
    open_database(url).close()


def test_a_urls_connect_timeout_is_honoured():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port, start = silent.getsockname()[1], time.monotonic()
        with pytest.raises(exc.OperationalError, match="timeout"):
            open_database(f"postgresql://127.0.0.1:{port}/cssvm?connect_timeout=2")
    assert time.monotonic() - start < engine.WAIT_SECONDS


def test_sqlite_is_told_to_flush_the_drives_cache(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/cssvm.db")) as database, database.read() as reader:
        assert reader.scalar(text("PRAGMA fullfsync")) == 1
