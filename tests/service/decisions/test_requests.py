"""The quick reader of requests, judged by the full one."""

import json
import random

from service.core.errors import InvalidInput
from service.decisions import requests
from service.platform.db.idempotency import IdempotencyHeader
from tests.service.support import context_of

CONTEXT = context_of(None)
ODD = [
    *(None, True, 0, -1, 1, 36.0, 0.5, 2**31, 2**53 + 1, 1e19, 1e101, float("nan"), [], {}),
    *("", "7", "a", "a b", "a\n", "é", "a\0", "\ud800", "x" * 201, "x" * 32_768),
]


def read(body, idempotency):
    try:
        found = requests.parse_request(CONTEXT, idempotency, json.dumps(body).encode())
    except InvalidInput as error:
        return error.detail
    return found._replace(idempotency_key=None)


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
        # With an Idempotency-Key, the full reader is used.
        quick = read(body, None)
        assert quick == read(body, IdempotencyHeader("a", "b", "c")), body
        accepted += not isinstance(quick, str)
    assert accepted > 500
