"""Clients that keep asking for decisions, and repeat each request until it is answered."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx2

from tests.service.support import book, eventually

LOANS = book(50, seed=1)
CLIENTS = 8


class Load:
    """Half of the clients send an Idempotency-Key. The others give a failed request up."""

    def __init__(self, *apis, pause=0):
        """A `pause` between a client's requests leaves the cores to a training."""
        self._pause = pause
        self.answered = {}
        self.given_up = set()
        self.failures = Counter()
        self._numbers = count()
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(CLIENTS)
        self._clients = [
            self._pool.submit(self._ask, apis[number // 2 % len(apis)].client.base_url, number % 2)
            for number in range(CLIENTS)
        ]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            if kind is None:
                self.await_answers()
        finally:
            self._stop.set()
            self._pool.shutdown()
        for client in self._clients:
            client.result()

    def await_answers(self, more=100):
        enough = len(self.answered) + more
        eventually(lambda: len(self.answered) >= enough)

    def check(self, api):
        """Every answer is stored as it was sent, and no application was decided twice."""
        stored = api.everything("/decisions")
        by_id = {logged["application_id"]: logged for logged in stored}
        assert len(by_id) == len(stored)
        for key, decision in self.answered.items():
            assert by_id[key].items() >= decision.items()
        assert by_id.keys() - self.answered.keys() <= self.given_up
        audit = api.get("/audit/verify")
        assert (audit["problems"], audit["sealed_decisions"]) == ([], len(stored))
        print(f"{len(self.answered):,} answered, {len(stored):,} stored, failures {self.failures}")

    def _ask(self, address, retries):
        with httpx2.Client(base_url=address, timeout=60) as client:
            while not self._stop.wait(self._pause):
                number = next(self._numbers)
                key = f"load-{number}"
                body = {"applications": [LOANS[number % len(LOANS)] | {"application_id": key}]}
                headers = {"Idempotency-Key": key} if retries else {}
                while not self._is_answered(client, key, body, headers):
                    time.sleep(0.05)
                    if not retries or self._stop.is_set():
                        self.given_up.add(key)
                        break

    def _is_answered(self, client, key, body, headers):
        try:
            response = client.post("/predict", json=body, headers=headers)
        except httpx2.TransportError as error:
            self.failures["refused" if isinstance(error, httpx2.ConnectError) else "cut"] += 1
            return False
        if response.status_code == 503 and response.headers["Retry-After"]:
            self.failures[503] += 1
            return False
        [self.answered[key]] = response.raise_for_status().json()["decisions"]
        return True
