"""The service with a key and a live RBF version, on synthetic loans."""

import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
import numpy as np
from sqlalchemy import create_engine

from benchmarks.server import CSSVM, environment, post, serving, train
from benchmarks.serving.load import Request, Result, load
from service.data.synthetic import loan_book

FEATURES = 20
ROWS = 10_700
SVM = {"kernel": "rbf", "norm": 1, "C": 1.0, "gamma": 0.05}


def loans(rows: int, seed: int) -> list[dict[str, Any]]:
    """The demo's loan book, widened with columns of noise."""
    book = loan_book(rows, seed)
    rng = np.random.default_rng(seed)
    for loan in book:
        noise = rng.normal(size=FEATURES - len(loan["features"])).round(3).tolist()
        loan["features"] |= {f"bureau_{number}": value for number, value in enumerate(noise)}
    return book


def prediction(applications: list[dict[str, Any]], model: str = "loans") -> Request:
    asked = [
        {name: application[name] for name in ("features", "costs")} for application in applications
    ]
    return "POST", "/predict", {"model": model, "applications": asked}


@dataclass
class RunningService:
    client: httpx2.Client
    url: str
    key: str
    version: dict[str, Any]

    def load(self, requests: list[Request], seconds: int, **options: Any) -> Result:
        return load(str(self.client.base_url), requests, seconds, self.key, **options)


@contextmanager
def service(postgresql: str | None, program: Sequence[str] = CSSVM) -> Iterator[RunningService]:
    """On SQLite, or in a database of its own on that server."""
    with _database(postgresql) as url:
        bootstrap = [*program, "keys", "bootstrap"]
        key = subprocess.check_output(bootstrap, env=environment(url), text=True).strip()
        with serving(url, program=program) as client:
            client.headers["Authorization"] = f"Bearer {key}"
            post(client, "/datasets/loans/applications", json={"applications": loans(ROWS, 0)})
            yield RunningService(client, url, key, train(client, "loans", svm=SVM)[0])


@contextmanager
def _database(postgresql: str | None) -> Iterator[str]:
    if postgresql is None:
        # Not in the system's temporary folder, which may be memory and so commit for free.
        with tempfile.TemporaryDirectory(dir=".", prefix=".benchmark-") as folder:
            yield f"sqlite:///{folder}/cssvm.db"
        return
    engine = create_engine(postgresql, isolation_level="AUTOCOMMIT")
    name = f"cssvm_benchmark_{uuid.uuid4().hex}"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield engine.url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
