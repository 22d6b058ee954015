"""The table of points names each feature as callers and applicants know it."""

import csv
import io

import pytest
from fastapi.testclient import TestClient

from service.app import create_app
from service.platform.db.engine import Database
from service.platform.migrate import migrate
from service.settings import Settings
from tests.service.console.support import MARKUP, text
from tests.service.support import applicant, book
from tests.service.test_stored_databases import KEY, restore

RELEASED_COLUMNS = "term,feature,knot,values,second_feature,second_knot,second_values,points"
SCORECARD = {"kernel": "scorecard", "C": 0.03, "pairs": 0}


def csv_rows(client, path):
    return list(csv.DictReader(io.StringIO(client.get(f"{path}?format=csv").text)))


@pytest.mark.slow
def test_the_table_has_the_labels_and_reason_codes_that_a_revision_gives_its_decisions(api):
    api.store(book(600))
    api.train(svm=SCORECARD, labels={"income": "Pay"}, reason_codes={"income": {"code": "R1"}})
    api.revise(labels={"debt_ratio": MARKUP}, reason_codes={"debt_ratio": {"code": "=R2"}})
    first = api.get("/models/default/versions/1/scorecard")["features"]
    assert (first["income"]["label"], first["income"]["reason_code"]) == ("Pay", "R1")

    path = "/models/default/versions/2/scorecard"
    features = api.get(path)["features"]
    risky = applicant({"gain": 1, "loss": 1000}, debt_ratio=0.9, income=9000)
    [decision] = api.decide(risky, version=2, dry_run=True)
    given = {reason["feature"]: reason["code"] for reason in decision["reasons"]}
    assert given["debt_ratio"] == features["debt_ratio"]["reason_code"] == "=R2"
    assert given["income"] == features["income"]["reason_code"] == "income"

    rows = csv_rows(api.client, path)
    assert ",".join(rows[0]).startswith(f"{RELEASED_COLUMNS},label,reason_code,")
    of_debt = {(row["label"], row["reason_code"]) for row in rows if row["feature"] == "debt_ratio"}
    assert of_debt == {(MARKUP, "'=R2")}
    for page in (f"/console{path}", "/models/default/versions/2/report"):
        assert f"{MARKUP} debt_ratio Reason code =R2" in text(api.client.get(page))


@pytest.mark.slow
def test_the_table_has_every_formula_that_is_needed_to_apply_it(api):
    api.store(book(600))
    derived = {"debt": "monthly * debt_ratio", "monthly": "income / 12", "unread": "amount + 1"}
    api.train(svm=SCORECARD, derived=derived, exclude=["debt_ratio", "monthly", "unread"])
    path = "/models/default/versions/1/scorecard"
    needed = [("monthly", "income / 12"), ("debt", "monthly * debt_ratio")]
    assert list(api.get(path)["derived"].items()) == needed
    rows = csv_rows(api.client, path)
    assert {(row["feature"], row["formula"]) for row in rows if row["formula"]} == set(needed)
    assert "monthly income / 12 debt monthly * debt_ratio" in text(
        api.client.get(f"/console{path}")
    )


@pytest.mark.parametrize("schema", ["0005", "0008"])
def test_an_earlier_releases_table_has_its_labels_and_reason_codes(schema, url, tmp_path):
    restore(schema, url, tmp_path)
    database = Database(url)
    migrate(database)
    database.close()
    app = create_app(Settings(database_url=url))
    with TestClient(app, headers={"Authorization": f"Bearer {KEY}"}) as client:
        versions = client.get("/models/default").json()["versions"]
        number = next(found["version"] for found in versions if "scorecard" in found["evidence"])
        _, artefact = app.state.registry.get("default", number)
        rows = csv_rows(client, f"/models/default/versions/{number}/scorecard")
    shown = {row["feature"]: (row["label"], row["reason_code"]) for row in rows[1:]}
    codes = {name: reason.code for name, reason in artefact.reason_codes.items()}
    assert shown == {
        name: (artefact.labels.get(name, name), codes.get(name, name)) for name in shown
    }
