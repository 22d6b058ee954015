"""Short ways to call the service and to make applications."""

import csv
import io
import shutil
import subprocess
import time
from contextlib import nullcontext
from pathlib import Path

import msgspec
from sqlalchemy import func, make_url, select, text

from service.core.application import Application
from service.core.callers import ANONYMOUS, Scope
from service.data.api_examples import APPLICANT
from service.data.reading.batches import read_applications, read_file
from service.data.reading.frames import as_record, to_stored
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.synthetic import flattened, loan_book
from service.decisions.replies import decide_applications
from service.decisions.schemas import Decision
from service.identity.keys import create_key
from service.models.schemas import VersionSummary
from service.platform.context import Context
from service.settings import Settings
from service.training import pipeline
from service.training.book import Book
from service.training.data import read_training_data
from service.training.record import check_record
from service.training.schemas import TrainingOptions
from tests.service.quick_training import without_fitted_baselines

QUICK = {"kernel": "rbf", "norm": 2, "C": 1.0, "gamma": 0.03}
# Keeps the solver busy for minutes on a few thousand rows.
ENDLESS = {"kernel": "rbf", "norm": 2, "C": 1e9, "gamma": 0.003, "max_iter": 2_000_000_000}


def book(rows=400, seed=0):
    return loan_book(rows, seed)


def with_an_interaction(loans):
    """Half of the large loans to people deep in debt default, so that a pair term clearly pays."""

    def defaults(place, features):
        return place % 2 and features["amount"] > 12_000 and (features["debt_ratio"] or 0) > 0.35

    return [
        loan | {"outcome": "bad"} if defaults(place, loan["features"]) else loan
        for place, loan in enumerate(loans)
    ]


def batch_of_loans(loans, known=None):
    numbered = enumerate((Application(**loan) for loan in loans), 1)
    return read_applications(numbered, UploadOptions(), known or Summary())


def batch_of(file, known=None, **options):
    data = file.encode() if isinstance(file, str) else file
    return read_file(data, UploadOptions(**options), known or Summary())


def records_of(batch):
    return list(map(as_record, to_stored(batch.frame).iter_rows()))


def training_data_of(loans):
    batch = batch_of_loans(loans)
    return read_training_data(batch.frame, batch.summary.types, TrainingOptions())[0]


def run_pipeline(data, options, baselines=False):
    """The training alone, with no database or process."""
    with nullcontext() if baselines else without_fitted_baselines():
        return pipeline.train(Book(data), options, lambda share: None)


def trained_on(loans, baselines=False, **svm):
    return run_pipeline(training_data_of(loans), TrainingOptions(svm=svm, refit=False), baselines)


def applicant(costs=None, **changes):
    return {"features": APPLICANT | changes, "costs": costs}


def approvable(application_id):
    return applicant({"gain": 1000, "loss": 10}) | {"application_id": application_id}


def declinable(application_id):
    return applicant({"gain": 0, "loss": 1000}) | {"application_id": application_id}


def new_applications(rows, seed=1, prefix="new"):
    """As they would reach /predict, each with an id of its own."""
    return [
        {
            "application_id": f"{prefix}-{place}",
            "features": loan["features"],
            "costs": loan["costs"],
        }
        for place, loan in enumerate(book(rows, seed))
    ]


def decided_by(artefact, applications, explain=False):
    """With no service or database."""
    sent = [Application(**application).to_stored() for application in applications]
    decisions, faults = decide_applications(artefact, 1, sent, ["a"] * len(sent), explain)
    assert faults == []
    return [Decision(**msgspec.to_builtins(decision)) for decision in decisions]


def said(notices):
    return " ".join(notice.text for notice in notices)


def codes(notices):
    """Of a reply's notices, or of the service's own."""
    return [notice["code"] if isinstance(notice, dict) else notice.code for notice in notices]


def rule(name, when, then="decline", **more):
    return {"name": name, "when": when, "then": then, **more}


def flat(applications):
    return list(map(flattened, applications))


def as_csv(applications):
    rows = flat(applications)
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


def expect(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def check_record_type(version):
    """The service checks only new records. Those that the API shows must have the same type."""
    columns = {*VersionSummary.model_fields, "model", "job_id", "artefact_sha256"}
    record = {key: value for key, value in version.items() if key not in columns}
    check_record(record, version["metrics"])
    return version


def refusal(response, status=422):
    assert response.headers["content-type"] == "application/problem+json", response.text
    return expect(response, status)


def places(response):
    return [(error["row"], error["field"]) for error in refusal(response)["errors"]]


def change(database, statement):
    """What someone with the database's password could do."""
    with database.write() as connection:
        connection.execute(text(statement) if isinstance(statement, str) else statement)


def bearer(database, name, *scopes, owner=None):
    with database.write() as connection:
        key = create_key(connection, name, list(map(Scope, scopes)), owner=owner)
    return {"Authorization": f"Bearer {key}"}


def stored_bytes(url):
    """All that a thief would get: SQLite's files, or a dump of PostgreSQL."""
    if url.startswith("postgres"):
        return subprocess.check_output([program("pg_dump"), url])
    file = Path(make_url(url).database)
    # In another process, since closing a file would drop this one's SQLite locks on it.
    return subprocess.check_output(["cat", *file.parent.glob(f"{file.name}*")])


def program(name):
    debians = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = debians[-1] if debians else shutil.which(name)
    assert found, f"These tests need PostgreSQL's {name} on the PATH."
    return str(found)


def count(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        if result := condition():
            return result
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


def context_of(database):
    """For calling an operation directly, with no key and the default settings."""
    return Context(database, ANONYMOUS, Settings())


class Api:
    """Methods named post_* return the response; the others expect success and return its body."""

    def __init__(self, client):
        self.client = client

    def get(self, path, **params):
        return expect(self.client.get(path, params=params))

    def everything(self, path, limit=1000, **params):
        page = self.get(path, limit=limit, **params)
        items = page["items"]
        while page["next"]:
            page = self.get(path, limit=limit, cursor=page["next"], **params)
            items += page["items"]
        return items

    def post_data(self, data, name="loans", **options):
        path = f"/datasets/{name}/applications"
        if isinstance(data, list):
            return self.client.post(path, json={"applications": data}, params=options)
        headers = {"Content-Type": "text/csv"}
        return self.client.post(path, content=data, params=options, headers=headers)

    def store(self, data, name="loans", **options):
        return expect(self.post_data(data, name, **options), 201)

    def stored(self, name="loans"):
        return self.everything(f"/datasets/{name}/applications")

    def post_train(self, wait=0, **body):
        source = {} if "applications" in body else {"dataset": "loans"}
        return self.client.post(
            "/train", params={"wait": wait}, json={"svm": QUICK} | source | body
        )

    def train(self, **body):
        return self._version_from(self.post_train(wait=120, **body))

    def post_revise(self, version=1, **body):
        return self.client.post(f"/models/default/versions/{version}/revise?wait=120", json=body)

    def revise(self, version=1, **body):
        return self._version_from(self.post_revise(version, **body))

    def post_backtest(self, *versions, **body):
        return self.client.post(
            "/models/default/backtest?wait=120", json={"versions": versions, **body}
        )

    def backtest(self, *versions, **body):
        job = expect(self.post_backtest(*versions, **body))
        assert job["status"] == "succeeded", job
        return job

    def post_activate(self, version, headers=None, **body):
        path = f"/models/default/versions/{version}/activate"
        return self.client.post(path, json=body, headers=headers)

    def put_challenger(self, version, share, headers=None, **body):
        body |= {"version": version, "share": share}
        return self.client.put("/models/default/challenger", json=body, headers=headers)

    def _version_from(self, response):
        job = expect(response)
        assert job["status"] == "succeeded", job
        return check_record_type(self.get(f"/models/{job['model']}/versions/{job['version']}"))

    def job_when(self, job, condition):
        def check():
            current = self.get(f"/jobs/{job['job_id']}")
            return condition(current) and current

        return eventually(check)

    def post_predict(self, *applications, **body):
        return self.client.post("/predict", json={"applications": applications, **body})

    def decide(self, *applications, **body):
        return expect(self.post_predict(*applications, **body))["decisions"]

    def post_review(self, decision, verdict, note=None, **more):
        path = f"/decisions/{decision['decision_id']}/review"
        return self.client.post(path, json={"decision": verdict, "note": note, **more})

    def post_outcomes(self, *endings, **body):
        fields = ("application_id", "outcome", "realised_profit", "outcome_at")
        outcomes = [dict(zip(fields, ending, strict=False)) for ending in endings]
        return self.client.post("/outcomes", json={"outcomes": outcomes, **body})

    def post_erase(self, *ids, **body):
        chosen = {"application_ids": ids} if ids else {}
        return self.client.post("/erasures", json={"reason": "On request"} | chosen | body)

    def erase(self, *ids, **body):
        return expect(self.post_erase(*ids, **body))

    def post_retire(self, version):
        return self.client.post(f"/models/default/versions/{version}/retire")

    def problems(self, **head):
        return [problem["message"] for problem in self.get("/audit/verify", **head)["problems"]]

    def replay(self, decision):
        return expect(self.client.post(f"/decisions/{decision['decision_id']}/replay"))
