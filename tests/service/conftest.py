"""Each test gets its own real database: SQLite, or PostgreSQL if CSSVM_TEST_POSTGRES_URL is set."""

import os
import uuid

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import create_engine

from service.app import create_app
from service.cli.worker import background_worker
from service.db.migrate import open_database
from service.jobs import queue
from service.settings import Settings
from service.training.build import build_version
from service.training.job import store_version
from tests.service.processes import Commands
from tests.service.support import Api, book, expect


@pytest.fixture
def url(tmp_path):
    """An empty database."""
    server = os.environ.get("CSSVM_TEST_POSTGRES_URL")
    if not server:
        yield f"sqlite:///{tmp_path}/cssvm.db"
        return
    name = f"cssvm_test_{uuid.uuid4().hex}"
    engine = create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield engine.url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def database(url):
    database = open_database(url)
    yield database
    database.close()


@pytest.fixture
def idle_api(url):
    """The service with no worker, so that jobs stay queued."""
    with TestClient(create_app(Settings(database_url=url))) as client:
        yield Api(client)


@pytest.fixture
def api(idle_api, database):
    with background_worker(database):
        yield idle_api


@pytest.fixture(scope="session")
def first_versions():
    return []


@pytest.fixture
def live(idle_api, database, first_versions):
    """The service with a live version of the default model. All tests share its fit to `book()`."""
    idle_api.store(book())
    job = expect(idle_api.post_train(), 202)
    with database.write() as connection:
        held = queue.claim_job(connection, job["job_id"])
    if not first_versions:
        first_versions.append(build_version(database, held, lambda share: None, Settings()))
    with database.write() as connection:
        queue.succeed(connection, held, store_version, first_versions[0])
    return idle_api


@pytest.fixture
def trained(live, api):
    """The same with a worker."""
    return api


@pytest.fixture
def commands(url, tmp_path):
    with Commands(url, tmp_path) as commands:
        yield commands
