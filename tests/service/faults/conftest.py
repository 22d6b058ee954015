"""These tests run on SQLite, or on a PostgreSQL cluster of their own, or on both."""

import uuid
from contextlib import closing

import pytest

from tests.service.faults.cluster import Cluster


@pytest.fixture(scope="session")
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/cssvm.db"
    cluster = request.getfixturevalue("cluster")
    name = f"test_{uuid.uuid4().hex}"
    cluster.sql(f"CREATE DATABASE {name}")
    return cluster.url(name)


@pytest.fixture
def server(commands, store_first_version):
    """A real server with a live version, which seals often enough to be caught doing so."""
    commands.environment["CSSVM_SEAL_SECONDS"] = "0.2"
    api = commands.serve()
    store_first_version(api)
    return api
