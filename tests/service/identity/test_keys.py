import re
from pathlib import Path

import pytest
from sqlalchemy import select

from service.cli.common import address_of
from service.core.callers import Scope
from service.core.errors import Conflict
from service.identity.keys import revoke_key
from service.platform.db import tables
from service.platform.db.engine import Database
from tests.service.support import applicant, bearer, book, eventually, expect, refusal

READ_DATA = {"train", "audit"}
READ_MODELS = {"train", "approve", "audit"}
ALLOWED = {
    "POST /datasets/{name}/applications": {"train"},
    "GET /datasets/{name}/applications": READ_DATA,
    "GET /datasets/{name}/applications.csv": READ_DATA,
    "GET /imports": READ_DATA,
    "GET /datasets": READ_DATA,
    "GET /datasets/{name}": READ_DATA,
    "DELETE /datasets/{name}": {"train"},
    "DELETE /datasets/{name}/imports/{import_id}": {"train"},
    "POST /train": {"train"},
    "GET /jobs": READ_DATA,
    "GET /jobs/{job_id}": READ_DATA,
    "POST /jobs/{job_id}/cancel": {"train"},
    "GET /models": READ_MODELS,
    "GET /models/{name}": READ_MODELS,
    "GET /models/{name}/versions/{version}": READ_MODELS,
    "GET /models/{name}/versions/{version}/changes": READ_MODELS,
    "GET /models/{name}/versions/{version}/report": READ_MODELS,
    "GET /models/{name}/versions/{version}/scorecard": READ_MODELS,
    "GET /models/{name}/activations": READ_MODELS,
    "POST /models/{name}/versions/{version}/activate": {"approve"},
    "POST /models/{name}/versions/{version}/revise": {"train"},
    "POST /models/{name}/backtest": {"train"},
    "GET /jobs/{job_id}/swaps.csv": {"train", "review", "audit"},
    "GET /models/{name}/challenger": READ_MODELS,
    "GET /models/{name}/challenges": READ_MODELS,
    "GET /models/{name}/challenges/{number}": READ_MODELS,
    "PUT /models/{name}/challenger": {"approve"},
    "DELETE /models/{name}/challenger": {"approve"},
    "POST /predict": {"predict", "train", "review"},  # the last two only for a dry run
    "DELETE /outcomes": {"train"},
    "GET /decisions": {"review", "audit"},
    "GET /decisions.csv": {"review", "audit"},
    "GET /decisions/{decision_id}": {"review", "audit"},
    "GET /decisions/{decision_id}/letter": {"review", "audit"},
    "POST /decisions/{decision_id}/replay": {"review", "audit"},
    "POST /decisions/{decision_id}/review": {"review"},
    "GET /decisions.xlsx": {"review", "audit"},
    "POST /referrals/next": {"review"},
    "POST /decisions/{decision_id}/claim": {"review"},
    "POST /outcomes": {"train"},
    "POST /datasets/{name}/outcomes": {"train"},
    "GET /models/{name}/monitoring": READ_MODELS,
    **{
        f"{method} /v2/models/{{name}}{version}{end}": allowed
        for version in ("", "/versions/{version}")
        for method, end, allowed in (
            ("GET", "", set(Scope)),
            ("GET", "/ready", set(Scope)),
            ("POST", "/infer", {"predict", "train", "review"}),
        )
    },
    "POST /erasures": {"erase"},
    "POST /models/{name}/versions/{version}/retire": {"erase"},
    "GET /subject-access": {"erase", "audit"},
    "GET /audit": {"audit"},
    "GET /audit/verify": {"audit"},
}


@pytest.mark.slow
@pytest.mark.ci
def test_every_route_admits_exactly_its_scopes(idle_api, database):
    keys = {str(scope): bearer(database, scope, scope) for scope in Scope}
    paths = idle_api.get("/openapi.json")["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert routes - ALLOWED.keys() == {
        *("GET /health", "GET /ready", "GET /metrics"),
        *("GET /v2", "GET /v2/health/live", "GET /v2/health/ready"),
    }
    for route, allowed in ALLOWED.items():
        method, path = route.split()
        assert paths[path][method.lower()]["security"] == [{"HTTPBearer": []}], route
        request = re.sub(r"{\w+}", "1", route).split()
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert idle_api.client.request(*request, headers=headers).status_code == 401, route
        statuses = {
            scope: idle_api.client.request(*request, headers=keys[scope]).status_code
            for scope in keys
        }
        assert {scope for scope, status in statuses.items() if status != 403} == allowed, route
        assert 401 not in statuses.values()
    assert idle_api.get("/ready") == {"status": "ready"}


@pytest.mark.postgres
def test_revoking_the_last_key_never_reopens_the_service(idle_api, database):
    key = bearer(database, "only", "audit")
    expect(idle_api.client.get("/models", headers=key))
    with database.write() as connection:
        revoke_key(connection, "only")
    for headers in (key, {}):
        response = idle_api.client.get("/models", headers=headers)
        refusal(response, 401)
        assert response.headers["WWW-Authenticate"] == "Bearer"
    with pytest.raises(Conflict):
        bearer(database, "only", "audit")


@pytest.mark.postgres
def test_keys_are_stored_hashed(database):
    key = bearer(database, "a", "audit")["Authorization"].split()[1]
    with database.read() as connection:
        assert key[-20:] not in repr(connection.execute(select(tables.api_keys)).one()._asdict())


def test_a_modeller_cannot_put_a_version_live_by_any_route(api, database):
    api.store(book())
    api.client.headers.update(bearer(database, "modeller", "train"))
    refusal(api.post_train(activate=True), 403)
    assert api.train()["created_by"] == "modeller"
    assert api.get("/models/default")["active_version"] is None

    api.client.headers.update(bearer(database, "committee", "approve", "predict"))
    assert (
        expect(api.client.post("/models/default/versions/1/activate"))["activated_by"]
        == "committee"
    )
    assert api.decide(applicant())


@pytest.mark.postgres
def test_deciding_follows_a_new_or_revoked_key_within_seconds(idle_api, database):
    def status(headers=None):
        return idle_api.client.post("/predict", json={}, headers=headers).status_code

    assert status() == 422
    key = bearer(database, "desk", "predict")
    assert status(key) == 422
    eventually(lambda: status() == 401, 5)
    assert status(key) == 422
    with database.write() as connection:
        revoke_key(connection, "desk")
    eventually(lambda: status(key) == 401, 5)


@pytest.mark.slow
@pytest.mark.postgres
def test_the_commands_say_which_database_they_mean(commands, url):
    address = address_of(Database(url))
    for command in (("list",), ("revoke", "desk")):
        assert address in commands.run("keys", *command, succeeds=False).stderr
    assert not list(commands.folder.glob("cssvm.db*"))

    first = commands.run("keys", "create", "desk", "--scope", "predict")
    assert re.fullmatch(r"cssvm_\S+\n", first.stdout)
    assert address in first.stderr
    assert "is new" in first.stderr
    second = commands.run("keys", "create", "other", "--scope", "predict")
    assert second.stderr == f"Stored the key 'other' in the database at {address}.\n"


@pytest.mark.slow
def test_a_key_is_refused_by_a_database_without_keys(database, commands):
    commands.environment["CSSVM_KEY"] = "cssvm_of_another_database"
    refused = commands.run("referrals", "list", succeeds=False)
    assert f"{address_of(database)} has no keys" in refused.stderr


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://me:secret@db/loans", "postgresql://me:***@db/loans"),
        ("postgresql://me@/loans?host=db&password=secret", "postgresql://me@/loans?host=db"),
        ("sqlite:///cssvm.db", str(Path("cssvm.db").absolute())),
    ],
)
def test_a_databases_address_is_whole_but_for_its_password(given, shown):
    assert address_of(Database(given)) == shown
