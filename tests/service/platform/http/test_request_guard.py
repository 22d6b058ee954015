import pytest

from tests.service.console.support import send, text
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


@pytest.mark.parametrize(
    ("headers", "status", "cause"),
    [
        ({"Forwarded": "for=192.0.2.1"}, 403, "through a proxy"),
        ({"X-Forwarded-For": "192.0.2.1"}, 403, "through a proxy"),
        ({"X-Forwarded-Proto": "https"}, 403, "through a proxy"),
        ({"X-Forwarded-Prefix": ""}, 403, "through a proxy"),
        ({"Authorization": "Bearer cssvm_of_another_database"}, 401, "has no keys"),
        ({"Authorization": "cssvm_without_a_scheme"}, 401, "has no keys"),
    ],
)
def test_an_open_service_refuses_a_proxy_and_a_key_everywhere(idle_api, headers, status, cause):
    client = idle_api.client
    for route in ("GET /models", "POST /predict", "GET /health", "GET /metrics", "GET /docs"):
        assert cause in refusal(client.request(*route.split(), headers=headers), status)["detail"]
    assert cause in expect(client.get("/v2/health/live", headers=headers), status)["error"]
    for page in ("/", "/console/sign-in"):
        assert cause in text(client.get(page, headers=headers), status)


def test_an_open_console_refuses_a_key_in_a_form(idle_api):
    assert "has no keys" in text(send(idle_api.client, "/console/sign-in", key="cssvm_a"), 401)


def test_an_empty_key_is_no_key(idle_api):
    expect(idle_api.client.get("/models", headers={"Authorization": "Bearer"}))


def test_a_first_key_works_at_once_and_lets_no_stranger_through_the_proxy(idle_api, database):
    def status(headers):
        return idle_api.client.post("/predict", json={}, headers=headers).status_code

    proxied = {"X-Forwarded-For": "192.0.2.1"}
    assert (status({}), status(proxied)) == (422, 403)
    key = bearer(database, "desk", "predict")
    assert (status(proxied), status(proxied | key)) == (401, 422)
