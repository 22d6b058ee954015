"""Each test gets a real, empty database: SQLite, or PostgreSQL with CSSVM_TEST_POSTGRES_URL."""

import os
import shutil
import uuid

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import NullPool, create_engine

from service.app import create_app
from service.core.callers import ANONYMOUS
from service.data import routes as dataset_routes
from service.data.upload import import_batch
from service.platform.jobs import queue, worker
from service.platform.migrate import open_database
from service.platform.processes.background import in_background
from service.portfolio.backtests.job import BACKTEST
from service.settings import Settings
from service.training.build import build_version
from service.training.job import REVISION, TRAINING
from service.training.schemas import TrainingOptions
from tests.service.processes import Commands
from tests.service.quick_training import QUICK_TRAINING
from tests.service.support import Api, batch_of_loans, book, context_of
from tests.service.warm_start import start_fork_server


@pytest.fixture(scope="session", autouse=True)
def fork_server():
    start_fork_server()


@pytest.fixture(scope="session")
def postgres():
    """A database for this test process. Emptying it is much quicker than making another."""
    server = create_engine(os.environ["CSSVM_TEST_POSTGRES_URL"], isolation_level="AUTOCOMMIT")
    name = f"cssvm_test_{uuid.uuid4().hex}"
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield create_engine(server.url.set(database=name), poolclass=NullPool)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture
def url(request, tmp_path):
    """An empty database."""
    if not os.environ.get("CSSVM_TEST_POSTGRES_URL"):
        return f"sqlite:///{tmp_path}/cssvm.db"
    engine = request.getfixturevalue("postgres")
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = current_user"
            " AND datname = current_database() AND pid <> pg_backend_pid()"
        )
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return engine.url.render_as_string(hide_password=False)


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "cssvm.db"
    open_database(f"sqlite:///{path}").close()
    return path


@pytest.fixture
def migrated_url(url, migrated_file):
    """The same, but a new SQLite file starts as a copy. That is quicker than migrating it."""
    path = url.removeprefix("sqlite:///")
    if path != url and not os.path.exists(path):
        shutil.copy(migrated_file, path)
    return url


@pytest.fixture
def database(migrated_url):
    database = open_database(migrated_url)
    yield database
    database.close()


@pytest.fixture
def context(database):
    return context_of(database)


@pytest.fixture(scope="session")
def shared_app():
    """Building the routes is slow, so tests share them. Each start renews the app's state."""
    settings = Settings()
    return create_app(settings), settings


@pytest.fixture
def idle_api(shared_app, migrated_url, monkeypatch):
    """The service with no worker, so that jobs stay queued."""
    # A test's few hundred loans need no child process. Files and larger bodies still get one.
    monkeypatch.setattr(dataset_routes, "SMALL_JSON_BYTES", 400_000)
    app, settings = shared_app
    settings.database_url = migrated_url
    with TestClient(app) as client:
        yield Api(client)


@pytest.fixture
def api(idle_api, database, request, monkeypatch):
    """The service with a worker."""
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.02)
    kind = TRAINING if request.node.get_closest_marker("baselines") else QUICK_TRAINING
    with in_background("worker", worker.Worker(database, [kind, REVISION, BACKTEST]).work):
        yield idle_api


@pytest.fixture(scope="session")
def first_batch():
    return batch_of_loans(book())


@pytest.fixture(scope="session")
def first_versions():
    return []


@pytest.fixture
def store_first_version(context, database, first_batch, first_versions):
    """Gives the default model a live version. All tests share one default fit, to `book()`."""

    def store(api):
        import_batch(context, "loans", lambda _: first_batch)
        options = TrainingOptions().model_dump(exclude_none=True)
        subject = queue.JobSubject(model="default", dataset="loans", snapshot=1)
        # In one transaction, so that no worker takes the job.
        with database.write() as connection:
            job = queue.enqueue(connection, TRAINING.name, options, ANONYMOUS, subject)
            claim = queue.claim_job(connection, job.job_id)
        if not first_versions:
            first_versions.append(build_version(database, claim, lambda share: None, Settings()))
        with database.write() as connection:
            queue.succeed(connection, claim, TRAINING.store, first_versions[0])
        assert api.job_when(dict(job), lambda job: job["ended_at"])["version"] == 1

    return store


@pytest.fixture
def live(idle_api, store_first_version):
    """The service with a live version, and no worker."""
    store_first_version(idle_api)
    return idle_api


@pytest.fixture
def trained(live, api):
    """The same with a worker."""
    return api


@pytest.fixture
def governed(shared_app, monkeypatch):
    monkeypatch.setattr(shared_app[1], "governed", True)


@pytest.fixture
def commands(url, tmp_path):
    with Commands(url, tmp_path) as commands:
        yield commands
