"""Erasing in databases whose digests an earlier release wrote."""

import pytest
from fastapi.testclient import TestClient

from service.app import create_app
from service.platform.db.engine import Database
from service.platform.migrate import migrate
from service.settings import Settings
from tests.service.support import Api, bearer, change, expect, stored_bytes
from tests.service.test_stored_databases import KEY, SCHEMAS, restore

pytestmark = [pytest.mark.postgres, pytest.mark.slow]


@pytest.fixture
def released(schema, url, tmp_path):
    restore(schema, url, tmp_path)
    database = Database(url)
    migrate(database)
    headers = {"Authorization": f"Bearer {KEY}"}
    with TestClient(create_app(Settings(database_url=url)), headers=headers) as client:
        api = Api(client)
        api.database = database
        api.eraser = bearer(database, "eraser", "erase")
        yield api
    database.close()


def erase_two(api):
    ids = [api.stored()[3]["application_id"], api.get("/decisions")["items"][0]["application_id"]]
    body = {"application_ids": ids, "reason": "On request"}
    return ids, expect(api.client.post("/erasures", json=body, headers=api.eraser))


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.ci
def test_the_log_still_verifies_and_then_names_an_edited_row(released, url):
    head = released.get("/audit/verify")["head"]
    ids, erased = erase_two(released)
    assert erased["applications"] * erased["decisions"] > 0
    idle = 3 - released.get("/models/default")["active_version"]
    released.client.delete("/models/default/challenger")
    expect(released.client.post(f"/models/default/versions/{idle}/retire", headers=released.eraser))
    assert released.problems(head=head) == []
    assert not any(f'"{application_id}"'.encode() in stored_bytes(url) for application_id in ids)
    change(released.database, "UPDATE applications SET applied_at = 'x' WHERE position = 9")
    change(released.database, "UPDATE decisions SET score = 0 WHERE id = 2")
    found = " ".join(released.problems())
    assert "import_id 1 and position 9 was edited" in found
    assert "decisions with id 2 " in found


@pytest.mark.parametrize("schema", ["0003"])
def test_a_released_digest_is_checked_before_it_is_replaced(released):
    change(released.database, "UPDATE applications SET applied_at = NULL WHERE position = 9")
    erase_two(released)
    assert released.problems() == [
        "An erasure found this: The applications with import_id 1 are not as they were recorded."
    ]
