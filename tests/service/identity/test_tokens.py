"""Access tokens from an identity provider, as bearers in the API."""

import base64
import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from joserfc.jwk import OKPKey, RSAKey
from pydantic import ValidationError

from service.identity import provider
from service.settings import Settings
from tests.service.identity.providers import AUDIENCE, KeyPublisher, as_bearer, new_key
from tests.service.support import Api, applicant, bearer, eventually, expect, refusal


@pytest.fixture
def publisher():
    with KeyPublisher() as publisher:
        yield publisher


@pytest.fixture
def start(shared_app, migrated_url, publisher, monkeypatch):
    """Starts the service with the publisher as its issuer."""
    app, settings = shared_app
    settings.database_url = migrated_url

    @contextmanager
    def started(**changes):
        chosen = {"oidc_issuer": publisher.issuer, "oidc_audience": AUDIENCE, **changes}
        for name, value in chosen.items():
            monkeypatch.setattr(settings, name, value)
        with TestClient(app) as client:
            yield client
            publisher.released.set()

    return started


@pytest.fixture
def client(start):
    with start() as client:
        eventually(lambda: client.app.state.provider.is_up)
        yield client


def ask(client, token):
    return client.get("/models", headers=as_bearer(token))


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def unsigned(header, token):
    return f"{encoded(json.dumps(header).encode())}.{token.split('.')[1]}."


def test_a_token_needs_only_four_claims_and_its_roles_give_its_scopes(client, publisher):
    expect(ask(client, publisher.token()))
    expect(ask(client, publisher.token(aud=["another-api", AUDIENCE])))
    expect(ask(client, publisher.token(header={"alg": "ES256"})))
    expect(ask(client, publisher.token(header={"alg": "ES256", "own": "x" * 2000})))
    expect(ask(client, publisher.token(roles="canteen cssvm:train")))
    expect(ask(client, publisher.token(iat=int(time.time()) + 20)))
    for roles in (None, ["audit"], ["cssvm:predict"], {"cssvm:audit": False}, "cssvm:auditor"):
        problem = refusal(ask(client, publisher.token(roles=roles)), 403)
        assert "the role cssvm:train or" in problem["detail"]


def test_a_forged_expired_or_misaddressed_token_is_refused(client, publisher, capfd):
    genuine = publisher.token()
    header, _, signature = genuine.split(".")
    raised = publisher.token(roles=["cssvm:train", "cssvm:erase"]).split(".")[1]
    with_hmac = unsigned({"alg": "HS256", "kid": "first"}, genuine)
    mac = hmac.digest(publisher.keys[0].as_pem(private=False), with_hmac[:-1].encode(), "sha256")
    refused = {
        publisher.token(new_key("first")): "not signed by",
        publisher.token(new_key("other")): "not signed by",
        publisher.token(new_key(None), {"alg": "ES256"}): "not signed by",
        f"{header}.{raised}.{signature}": "not signed by",
        with_hmac + encoded(mac): "algorithm",
        unsigned({"alg": "none", "kid": "first"}, genuine): "algorithm",
        unsigned({"alg": ["ES256"], "kid": {}}, genuine): "algorithm",
        unsigned({"alg": "RS256", "kid": "first"}, genuine): "not signed by",
        unsigned(["alg"], genuine): "no known key",
        publisher.token(exp=int(time.time()) - 1): "expired",
        publisher.token(exp=None): "'exp'",
        publisher.token(exp="never"): "'exp'",
        publisher.token(nbf=int(time.time()) + 300): "'nbf'",
        publisher.token(aud="another-api"): "CSSVM_OIDC_AUDIENCE",
        publisher.token(aud=f"not-{AUDIENCE}"): "CSSVM_OIDC_AUDIENCE",
        publisher.token(aud=None): "CSSVM_OIDC_AUDIENCE",
        publisher.token(iss=f"{publisher.issuer}/other"): "CSSVM_OIDC_ISSUER",
        publisher.token(sub=None): "'sub'",
        publisher.token(nonce="of-a-sign-in"): "ID token",
        "opaque": "no known key",
        "a.b.c": "no known key",
    }
    for token, cause in refused.items():
        assert cause in refusal(ask(client, token), 401)["detail"]
    logged = capfd.readouterr().err
    assert '"status": 401' in logged
    assert raised not in logged
    assert signature not in logged


def test_a_token_that_was_accepted_still_expires(client, publisher):
    expires_at = time.time() + 1.5
    token = publisher.token(exp=int(expires_at))
    expect(ask(client, token))
    time.sleep(max(0, expires_at - time.time()))
    refusal(ask(client, token), 401)


def test_a_name_that_could_mislead_in_a_record_is_refused(client, publisher):
    names = [
        "(command line)",
        " (service)",
        "\uff08no key)",
        "a\nb",
        "a\x00",
        "a\u202eb",
        "x" * 256,
    ]
    for name in names:
        assert "'sub' must" in refusal(ask(client, publisher.token(sub=name)), 401)["detail"]
    expect(ask(client, publisher.token(sub="Zoë (Risk)|42")))


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["cssvm:audit"]}}),
        ("https://bank.example/roles", {"https://bank.example/roles": ["cssvm:audit"]}),
        ("access.credit.api.roles", {"access": {"credit.api": {"roles": "cssvm:audit"}}}),
    ],
)
def test_the_roles_claim_may_be_nested_or_have_dots(start, publisher, name, claims):
    with start(oidc_roles_claim=name) as client:
        expect(ask(client, publisher.token(roles=None, **claims)))
        refusal(ask(client, publisher.token()), 403)


def test_decisions_name_the_person_and_a_key_of_that_name_shares_no_retry(
    live, database, start, publisher
):
    key = bearer(database, "lender", "predict", "audit")
    with start(oidc_person_claim="email") as client:
        assert "'email'" in refusal(ask(client, publisher.token()), 401)["detail"]
        token = as_bearer(publisher.token(email="lender", roles=["cssvm:predict"]))
        body = {"applications": [applicant()]}
        once = {"Idempotency-Key": "once"}
        replies = [
            expect(client.post("/predict", json=body, headers=sender | once))
            for sender in (token, token, key)
        ]
        assert replies[0] == replies[1] != replies[2]
        expect(client.get("/v2/models/default", headers=token))
        client.headers.update(key)
        stored = Api(client).get("/decisions")["items"]
        authors = [(decision["created_by"], decision.get("key_name")) for decision in stored]
        assert authors == [("lender", "(token)"), ("lender", None)]


def test_a_rotation_is_followed_at_once_even_while_the_old_key_keeps_coming(client, publisher):
    old = publisher.token()
    expect(ask(client, old))
    publisher.keys = [OKPKey.generate_key("Ed25519", {"kid": "second"})]
    expect(ask(client, publisher.token(header={"alg": "Ed25519", "kid": "second"})))
    for _ in range(5):
        refusal(ask(client, old), 401)
    publisher.keys = [new_key("third")]
    expect(ask(client, publisher.token()))


def test_a_rotation_is_followed_without_key_ids(client, publisher):
    publisher.keys = [new_key(None), RSAKey.generate_key(2048)]
    expect(ask(client, publisher.token(publisher.keys[1], {"alg": "PS256"})))


def test_a_withdrawn_key_stops_working_with_no_new_token(start, publisher):
    with start(oidc_refresh_seconds=0.05) as client:
        token = publisher.token()
        expect(ask(client, token))
        publisher.keys = []
        eventually(lambda: ask(client, token).status_code == 401)


def test_a_flood_of_unknown_keys_does_not_reach_the_provider(client, publisher):
    began = time.monotonic()
    for number in range(40):
        refusal(ask(client, publisher.token(new_key(f"made-up-{number}"))), 401)
    refilled = (time.monotonic() - began) / provider.SECONDS_PER_FETCH
    assert publisher.fetches <= 1 + provider.FETCH_BURST + refilled


@pytest.mark.postgres
@pytest.mark.parametrize("state", ["down", "hanging"])
def test_known_keys_outlast_the_provider_and_a_restart(
    start, publisher, database, state, monkeypatch
):
    key = bearer(database, "auditor", "audit")
    with start() as client:
        expect(ask(client, publisher.token()))
    publisher.released.clear()
    publisher.state = state
    monkeypatch.setattr(provider, "TIMEOUT_SECONDS", 1)
    with start() as client, ThreadPoolExecutor() as pool:
        unknown = pool.submit(ask, client, publisher.token(new_key("second")))
        expect(client.get("/ready"))
        expect(client.get("/models", headers=key))
        expect(ask(client, publisher.token(sub="another")))
        refusal(ask(client, publisher.token(new_key("first"))), 401)
        assert "cannot be reached" in refusal(unknown.result(), 503)["detail"]


def test_a_request_that_waits_for_the_provider_holds_up_no_other(client, publisher):
    publisher.state = "hanging"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, client, publisher.token(new_key("second")))
        eventually(lambda: publisher.fetches == 2)
        expect(ask(client, publisher.token()))
        assert not waiting.done()
        publisher.released.set()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"issuer": "http://127.0.0.1/other"}, "does not match"), ({"jwks_uri": "/keys"}, "HTTPS")],
)
def test_a_provider_that_is_set_up_wrongly_is_not_trusted(start, publisher, caplog, change, cause):
    publisher.metadata |= change
    with start() as client:
        refusal(ask(client, publisher.token()), 503)
    assert cause in caplog.text


def test_an_issuer_closes_the_keyless_mode_and_lets_a_proxy_in(client, publisher):
    refusal(client.get("/models"), 401)
    refusal(client.post("/predict", json={"applications": [applicant()]}), 401)
    assert client.get("/").url.path == "/console/sign-in"
    proxied = {"X-Forwarded-For": "127.0.0.2", "Host": "credit.example"}
    expect(client.get("/models", headers=as_bearer(publisher.token()) | proxied))


@pytest.mark.postgres
def test_a_process_that_lacks_the_issuer_does_not_reopen_the_service(start, publisher):
    with start() as client:
        expect(ask(client, publisher.token()))
    with start(oidc_issuer=None, oidc_audience=None) as client:
        refusal(client.get("/models"), 401)
        assert client.get("/").url.path == "/console/sign-in"


def test_an_endpoint_that_is_null_counts_as_left_out(start, publisher):
    publisher.metadata["userinfo_endpoint"] = None
    with start() as client:
        expect(ask(client, publisher.token()))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ISSUER": "https://id.example"}, "set CSSVM_OIDC_AUDIENCE"),
        ({"ISSUER": "", "AUDIENCE": "api"}, "set CSSVM_OIDC_ISSUER"),
        ({"CLIENT_ID": "console"}, "set CSSVM_OIDC_ISSUER"),
        ({"CLIENT_SECRET": "hush"}, "set CSSVM_OIDC_CLIENT_ID"),
        ({"ISSUER": "http://id.example", "AUDIENCE": "api"}, "https://"),
        ({"ISSUER": "http://localhost.example", "AUDIENCE": "api"}, "https://"),
        ({"ISSUER": "http://127.0.0.1@id.example", "AUDIENCE": "api"}, "https://"),
        ({"ISSUER": "id.example", "AUDIENCE": "api"}, "https://"),
    ],
)
def test_incomplete_or_unsafe_settings_are_refused(given, cause, monkeypatch):
    for name, value in given.items():
        monkeypatch.setenv(f"CSSVM_OIDC_{name}", value)
    with pytest.raises(ValidationError, match=cause) as raised:
        Settings()
    assert "hush" not in str(raised.value)


def test_an_empty_variable_is_not_set(monkeypatch):
    unset = Settings()
    for name in Settings.model_fields:
        if name.startswith("oidc_"):
            monkeypatch.setenv(f"CSSVM_{name.upper()}", "")
    assert Settings() == unset
