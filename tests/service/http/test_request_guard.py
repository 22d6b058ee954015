import pytest

from tests.service.support import bearer, expect, refusal

FOREIGN = [
    {"Host": "bank.example"},
    {"Host": "localhost.bank.example:8000"},
    {"Host": "127.0.0.1.bank.example"},
    {"Host": "192.0.2.1:8000"},
    {"Host": "bank.example", "Origin": "http://bank.example"},
    {"Host": "localhost:8000", "Origin": "https://bank.example"},
    {"Host": "localhost:8000", "Origin": "http://localhost:3000"},
    {"Host": "localhost:8000", "Origin": "null"},
]


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_an_open_service_answers_as_localhost_and_to_its_own_pages(idle_api, host):
    expect(idle_api.client.get("/models", headers={"Host": host}))
    expect(idle_api.client.get("/models", headers={"Host": host, "Origin": f"http://{host}"}))


def test_foreign_hosts_and_origins_are_refused_until_a_key_exists(idle_api, database):
    for headers in FOREIGN:
        for method, path in (("GET", "/models"), ("POST", "/predict")):
            response = idle_api.client.request(method, path, headers=headers)
            assert "keys create" in refusal(response, 403)["detail"]
    key = bearer(database, "auditor", "audit")
    for headers in FOREIGN:
        expect(idle_api.client.get("/models", headers=headers | key))
        refusal(idle_api.client.get("/models", headers=headers), 401)
