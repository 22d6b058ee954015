"""docker-compose.yml, as Compose's own `config` resolves it."""

import os
from unittest.mock import patch

import pytest

from service.settings import Settings
from tests.service.image.containers import compose_services, variables_of

pytestmark = pytest.mark.image

CLUSTER = ("--profile", "cluster")


def test_dask_runs_only_with_the_cluster_profile():
    usual = set(compose_services())
    assert usual == {"db", "roles", "setup", "api", "worker"}
    assert set(compose_services(*CLUSTER)) - usual == {"scheduler", "searcher"}


def test_only_the_api_is_published_and_only_on_loopback():
    published = [
        (name, port["host_ip"], port["target"])
        for name, service in compose_services(*CLUSTER).items()
        for port in service.get("ports", [])
    ]
    assert published == [("api", "127.0.0.1", 8000)]


@pytest.mark.parametrize("name", ["scheduler", "searcher"])
def test_dask_gets_no_secret(name):
    service = compose_services(*CLUSTER)[name]
    assert "volumes" not in service
    assert set(service.get("environment", {})) <= {"DASK_SCHEDULER_ADDRESS"}


@pytest.mark.parametrize("name", ["setup", "api", "worker"])
def test_with_no_variables_a_service_has_the_default_settings(name):
    with patch.dict(os.environ, variables_of(compose_services()[name]), clear=True):
        settings = Settings()
    changed = settings.model_dump(exclude_defaults=True)
    assert [setting for setting, value in changed.items() if value] == ["database_url"]


def test_every_setting_can_be_given_as_a_variable():
    # The file sets the database. A key belongs to one command, not to a service.
    settings = set(Settings.model_fields) - {"database_url", "key"}
    given = {f"CSSVM_{setting.upper()}": f"a {setting}" for setting in settings}
    services = compose_services(**given)
    passed = {}
    for name in ("setup", "api", "worker"):
        passed |= variables_of(services[name])
    assert {name: passed.get(name) for name in given} == given
    assert "CSSVM_BOOTSTRAP_KEY" not in variables_of(services["api"])
