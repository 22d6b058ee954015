"""Databases that earlier releases wrote, with what those releases said about them.

The data are synthetic. Never rewrite these files; a new schema gets a pair of its own.
"""

import gzip
import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from fastapi.testclient import TestClient
from sqlalchemy import MetaData, create_engine, make_url

from service.app import create_app
from service.cli.worker import background_worker
from service.core.iteration import no_progress
from service.data.reading.options import UploadOptions
from service.decisions.files import FileDecider
from service.platform.db.engine import Database
from service.platform.migrate import migrate
from service.settings import Settings
from tests.service.console.support import sign_in, text
from tests.service.support import Api, as_csv, change, check_record_type, context_of, expect, rule

pytestmark = pytest.mark.postgres

STORED = Path(__file__).parent / "stored"
KEY = "synthetic-key-of-the-stored-databases"
SCHEMAS = sorted(path.name[7:11] for path in STORED.glob("schema-*.sqlite.gz"))


def restore(schema, url, folder, kind="schema"):
    is_sqlite = url.startswith("sqlite")
    file = Path(make_url(url).database) if is_sqlite else folder / "stored.db"
    file.write_bytes(gzip.decompress((STORED / f"{kind}-{schema}.sqlite.gz").read_bytes()))
    if not is_sqlite:
        copy_to_postgresql(schema, create_engine(f"sqlite:///{file}"), Database(url))


@contextmanager
def upgraded_service(schema, url, folder):
    """The API of a stored database after its migration, with a worker, and that database."""
    restore(schema, url, folder)
    database = Database(url)
    migrate(database)
    app = create_app(Settings(database_url=url))
    headers = {"Authorization": f"Bearer {KEY}"}
    with TestClient(app, headers=headers) as client, background_worker(database):
        yield Api(client), database
    database.close()


@contextmanager
def opened(kind, url, folder):
    """The API, with a worker, on one of the last release's databases that have no keys."""
    restore("0008", url, folder, kind)
    database = Database(url)
    migrate(database)
    with TestClient(create_app(Settings(database_url=url))) as client, background_worker(database):
        yield Api(client)
    database.close()


def copy_to_postgresql(schema, source, database):
    """Values go over as SQLite holds them, so JSON keeps its text."""
    tables = MetaData()
    with database.write() as target, source.connect() as rows:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", "cssvm_migrations:.")
        command.upgrade(config, schema)
        tables.reflect(target)
        for table in tables.sorted_tables:
            if table.name == "alembic_version":
                continue
            for row in rows.exec_driver_sql(f"SELECT * FROM {table.name}").mappings():
                marks = ", ".join(["%s"] * len(row))
                statement = f"INSERT INTO {table.name} ({', '.join(row)}) VALUES ({marks})"
                target.exec_driver_sql(statement, tuple(row.values()))
            if "id" in table.c:
                sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                target.exec_driver_sql(f"SELECT setval({sequence}, max(id)) FROM {table.name}")
    database.close()


def holds(now, then):
    """Replies may gain fields, and must keep all that they had."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.slow
@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.ci
@pytest.mark.ci_postgres
def test_a_released_database_opens_whole_replays_and_goes_on(schema, url, tmp_path):
    restore(schema, url, tmp_path)
    said = json.loads(gzip.decompress((STORED / f"schema-{schema}.replies.json.gz").read_bytes()))
    database = Database(url)
    migrate(database)
    headers = {"Authorization": f"Bearer {KEY}"}
    with TestClient(create_app(Settings(database_url=url)), headers=headers) as client:
        api = Api(client)
        for path, then in said.items():
            assert holds(expect(client.get(path)), then), path
        for version in api.get("/models/default")["versions"]:
            check_record_type(version)
        decisions = [
            decision for decision in said["/decisions"]["items"] if not decision.get("erased")
        ]
        assert {decision["version"] for decision in decisions} == {1, 2}
        for decision in decisions:
            assert api.replay(decision)["differences"] == []
            [again] = api.decide(decision["application"], version=decision["version"], dry_run=True)
            assert bool(again["reasons"]) == (decision["decision"] != "approve")
        assert api.get("/models/default/monitoring")["items"]
        assert "Limits of the evidence" in client.get("/models/default/versions/2/report").text
        rows = as_csv([decisions[0]["application"]])
        decider = FileDecider(context_of(database), "default", 1)
        [by_file] = decider.decide(
            decider.read(rows.encode(), UploadOptions(), no_progress), no_progress
        )
        [by_json] = api.decide(decisions[0]["application"], version=1)
        assert by_file.decisions[0].score == pytest.approx(by_json["score"])
        with background_worker(database):
            job = api.job_when(said["/jobs"]["items"][-1], lambda job: job["ended_at"])
        assert job["version"] == 3
        assert api.get("/audit/verify")["problems"] == []
        change(database, "UPDATE applications SET applied_at = NULL WHERE position = 0")
        assert not api.get("/audit/verify")["valid"]
    database.close()


@pytest.mark.slow
@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.ci
def test_a_released_data_set_takes_new_imports(schema, url, tmp_path):
    restore(schema, url, tmp_path)
    database = Database(url)
    migrate(database)
    database.close()
    headers = {"Authorization": f"Bearer {KEY}"}
    with TestClient(create_app(Settings(database_url=url)), headers=headers) as client:
        api = Api(client)
        head = api.get("/audit/verify")["head"]
        first, *others = api.stored()
        revised = first | {"features": dict(reversed(first["features"].items())) | {"amount": 1}}
        added = first | {"application_id": "added"}
        assert api.store([revised, added])["replaced"] == 1
        assert api.stored() == [revised, *others, added]
        assert api.problems(head=head) == []


@pytest.mark.slow
@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.ci
def test_every_released_version_can_be_revised_and_back_tested(schema, url, tmp_path):
    policy = {"rules": [rule("all", "probability_bad > 0.2")], "limits": {"bad_approved": 0.3}}
    with upgraded_service(schema, url, tmp_path) as (api, database):
        client = api.client
        sign_in(client, database, "validator", "audit")
        sent = [
            decision["application"]
            for decision in api.get("/decisions")["items"]
            if not decision["erased"]
        ]
        for old in api.get("/models/default")["versions"]:
            number = old["version"]
            labels = {old["features"][0]["name"]: "First"}
            reworded = api.revise(number, labels=labels)
            new = api.revise(number, policy=policy)
            assert reworded["metrics"] == old["metrics"]
            assert new["metrics"]["auc"] == pytest.approx(old["metrics"]["auc"], abs=0.01)
            then, now = (api.decide(*sent, version=e["version"], dry_run=True) for e in (old, new))
            assert [e["probability_bad"] for e in now] == [e["probability_bad"] for e in then]
            assert all(e["decision"] == "decline" for e in now if e["probability_bad"] > 0.2)
            assert api.backtest(number, new["version"])["result"]["skipped"] == 0
            for revision in (reworded, new):
                report = client.get(f"/models/default/versions/{revision['version']}/report")
                assert f"Revised from version {number}" in report.text
            assert 0 <= new["metrics"]["served"]["swapped"] < 1
            own_page = f"/console/models/default/versions/{number}?against={new['version']}"
            assert "recorded no table of cut-offs" in text(client.get(own_page))
        assert "Bad rate" in text(client.get("/console/models/default"))
        assert api.get("/audit/verify")["problems"] == []
