"""The quick reader of requests, judged by the full one."""

import json
import random

from service.core.errors import InvalidInput
from service.core.json_parsing import parse_json
from service.decisions import requests
from service.decisions.schemas import PredictionRequest
from service.platform.db.idempotency import IdempotencyHeader
from tests.service.support import context_of

CONTEXT = context_of(None)
ODD = [
    *(None, True, 0, -1, 1, 36.0, -0.0, 0.5, 2**31, 2**53 + 1, 1e19, 1e101, float("nan"), [], {}),
    *("", "7", "a", "a b", "a\n", "é", "a\0", "\ud800", "x" * 201, "x" * 32_768),
]


HEADER = IdempotencyHeader("a", "b", "c")


def read(body):
    try:
        found = requests.parse_request(CONTEXT, HEADER, json.dumps(body).encode())
    except InvalidInput as error:
        return error.detail
    return found.applications, found.asked, found.explain, found.idempotency_key


def read_in_full(body):
    """Stored replies have the digest of the validated request."""
    try:
        full = parse_json(json.dumps(body).encode(), PredictionRequest)
    except InvalidInput as error:
        return error.detail
    applications = [application.to_stored() for application in full.applications]
    asked = (full.model, full.version, full.dry_run, False)
    return applications, asked, full.explain, None if full.dry_run else HEADER.key_for(full)


def test_both_readers_agree_on_any_value_in_any_place():
    rng = random.Random(0)
    accepted = 0
    for _ in range(3000):
        costs = {"gain": 1, "loss": 2.5}
        features = {"a": 1, "b": "x"}
        application = {"features": features, "costs": costs, "application_id": "a"}
        body = {"applications": [application], "model": "m", "version": 1, "explain": True}
        for _ in range(rng.randint(1, 2)):
            part = rng.choice([costs, features, application, body])
            key = rng.choice([*part, "dry_run"])
            part[key] = rng.choice(ODD)
            if rng.random() < 0.2:
                del part[key]
        quick = read(body)
        assert quick == read_in_full(body), body
        accepted += not isinstance(quick, str)
    assert accepted > 500


def test_the_digest_of_a_request_with_every_field_is_that_of_its_validated_form():
    application = {
        "application_id": 7,
        "features": {"a": 1.0, "é": None},
        "costs": {"approve_good": -1, "approve_bad": 2.5, "decline_good": 0, "decline_bad": 0},
        "outcome": "good",
        "applied_at": "2026-01-31",
        "outcome_at": "2026-03-31",
        "realised_profit": 3,
    }
    body = {"applications": [application, {"features": {"a": 2}}]}
    assert read(body)[-1] == read_in_full(body)[-1]
