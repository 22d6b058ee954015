"""Exports are judged by running them."""

import csv
import io
import random

import numpy as np
import pytest
from pypmml import Model
from sqlalchemy import Boolean, Column, Double, Integer, MetaData, Table, Text

from service.data.synthetic import with_bureau_codes
from tests.service.support import book, with_an_interaction

QUOTED = 'it\'s "debt" %s :x'
LEVEL = '< 1 o\'clock & "so" on\\'
GRADES = {LEVEL: 1, "A": 0.05, "B": 0.2}
RENAMED = {"debt_ratio": QUOTED, "years_employed": "points"}
TYPES = {"purpose": Text, "owns_home": Boolean, "term_months": Integer}
ODD_VALUES = {
    "purpose": [None, "yacht", " car ", "N/A", ""],
    "owns_home": [None],
    "term_months": [None, 48],
    "months_since_arrears": [None, -7, -8, -9, -999, -1, 1000],
}


def features_of(loan):
    features = {RENAMED.get(name, name): value for name, value in loan["features"].items()}
    levels = {"small_business": LEVEL, "home_improvement": None}
    return features | {"purpose": levels.get(features["purpose"], features["purpose"])}


@pytest.fixture
def served(api):
    """Some applicants, their points and probabilities, their grades, and a way to get an export."""
    loans = with_bureau_codes(with_an_interaction(book(5000)))
    loans = [loan | {"features": features_of(loan)} for loan in loans]
    api.store(loans, category="term_months", missing="months_since_arrears:-999")
    codes = {"*": {"-7": "None", "-8": "Unseen", "-9": "No record"}}
    options = {"special_values": codes, "policy": {"grades": GRADES}, "refit": False}
    record = api.train(svm={"C": 0.1, "pairs": 4}, **options)
    assert len(record["evidence"]["scorecard"]["terms"][-1]["features"]) == 2
    rng = random.Random(0)
    rows = [loan["features"] for loan in loans[:300]]
    for row in rows:
        for name in rng.sample(sorted(row), 3):
            row[name] = rng.choice(ODD_VALUES.get(name, [None, -7, -1e9, 1e9]))
    decisions = api.decide(*({"features": row} for row in rows))

    def export(form):
        return api.client.get("/models/default/versions/1/scorecard", params={"format": form}).text

    return (
        rows,
        [[decision["points"], decision["probability_bad"]] for decision in decisions],
        [decision["risk_grade"] for decision in decisions],
        export,
    )


@pytest.mark.postgres
def test_sql_gives_what_predict_does_and_csv_has_every_cell(served, database, api):
    rows, expected, grades, export = served
    names = {name: f"c{place}" for place, name in enumerate(rows[0])}
    columns = (Column(key, TYPES.get(name, Double)) for name, key in names.items())
    table = Table("applicants", MetaData(), Column("application_id", Integer), *columns)
    aliases = ", ".join(f'''{key} AS "{name.replace('"', '""')}"''' for name, key in names.items())
    with database.write() as connection:
        table.create(connection)
        values = ({names[name]: value for name, value in row.items()} for row in rows)
        connection.execute(
            table.insert(), [row | {"application_id": i} for i, row in enumerate(values)]
        )
        cursor = connection.connection.cursor()
        cursor.execute(
            f"CREATE TEMP VIEW applications AS SELECT application_id, {aliases} FROM applicants"
        )
        found = sorted(cursor.execute(export("sql")).fetchall())
        cursor.execute("DROP VIEW applications")
    np.testing.assert_allclose([row[1:3] for row in found], expected, rtol=0, atol=1e-8)
    assert [row[3] for row in found] == grades
    assert set(grades) == set(GRADES)
    assert "neither costs nor rules" in export("sql")

    card = api.get("/models/default/versions/1/scorecard")
    lines = list(csv.DictReader(io.StringIO(export("csv"))))
    points = [
        card["base_points"],
        *np.concatenate([np.ravel(term["points"]) for term in card["terms"]]),
    ]
    assert [float(line["points"]) for line in lines] == points
    [debt] = [term for term in card["terms"] if term["features"] == [QUOTED]]
    assert sum(cell["rows"] for cell in debt["cells"][0]) == pytest.approx(4000, abs=15)
    [pair, *_] = [term for term in card["terms"] if term["features"][1:] == [QUOTED]]
    assert {cell["label"] for cell in pair["cells"][1][:2]} < {
        cell["label"] for cell in debt["cells"][0]
    }
    last = sum("knot" in cell for cell in debt["cells"][0]) - 1
    ends = (debt["cells"][0][place]["knot"] for place in (0, last))
    loans = api.get("/datasets/loans/applications", limit=500)["items"]
    low, high = (
        np.mean(
            [
                d["points"]
                for d in api.decide(
                    *({"features": loan["features"] | {QUOTED: knot}} for loan in loans)
                )
            ]
        )
        for knot in ends
    )
    assert debt["with_pairs"][last] - debt["with_pairs"][0] == pytest.approx(high - low, abs=2)
    assert QUOTED in {line["feature"] for line in lines}


@pytest.mark.slow
def test_pmml_gives_what_predict_does_on_an_independent_evaluator(served):
    rows, expected, grades, export = served
    model = Model.fromString(export("pmml"))
    renamed = (
        {"feature.points" if name == "points" else name: value for name, value in row.items()}
        for row in rows
    )
    decisions = list(map(model.predict, renamed))
    found = [[decision["points"], decision["probability_bad"]] for decision in decisions]
    assert [decision["risk_grade"] for decision in decisions] == grades
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
    assert "neither costs nor rules" in export("pmml")
