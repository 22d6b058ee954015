"""The PMML computes derived features from what is sent, as /predict does."""

import random
from dataclasses import replace

import numpy as np
import pytest
from pypmml import Model

from cssvm.scoring import Axis, Term
from service.data.synthetic import with_bureau_codes
from service.models.registry import Registry
from tests.service.models.test_pmml_reasons import agreed_codes, codes_of, declining_everybody
from tests.service.support import book

pytestmark = pytest.mark.slow

DERIVED = {
    "points": "amount / term_months",
    "burden": "12 * points / income",
    "per_year": "late_payments / (years_employed * -1)",
    "recency": "log(months_since_arrears) + sqrt(debt_ratio) + floor(income / 20000) / 9",
    "growth": "(late_payments - 1) ** (years_employed / 2)",
    "steep": "exp(late_payments) - abs(min(debt_ratio, interest_rate, 0.2))",
    "no_record": "special(months_since_arrears, -9) or missing(income)",
    "business": "debt_ratio if purpose in ('small_business', 'A & ]]> b', 'a\\r\\nb') else 0",
    "renting": "not owns_home and 0.1 < debt_ratio <= 3 * interest_rate",
    "better_use": "purpose < 'education'",
    "step 1": "purpose == first_purpose",
}
PURPOSES = ["car", "home_improvement", "education", "debt_consolidation", "small_business"]
ODD_VALUES = {
    "purpose": [None, "", " Small_Business ", "a & ]]> B", "a\r\nb", "yacht", "N/A"],
    "first_purpose": [None, "CAR", "yacht"],
    "owns_home": [None, "Y", "no", "maybe"],
    "months_since_arrears": [None, 0, -1, -7, -9, -999],
}


def loans(count, seed=0):
    rng = random.Random(seed)
    return [
        loan | {"features": loan["features"] | {"first_purpose": rng.choice(PURPOSES)}}
        for loan in with_bureau_codes(book(count, seed))
    ]


def odd_applicants(count):
    rng = random.Random(0)
    rows = [loan["features"] for loan in loans(count, seed=1)]
    for row in rows:
        for name in rng.sample(sorted(row), 2):
            row[name] = rng.choice(ODD_VALUES.get(name, [None, 0, -0.0, -3, 1e-300, 1e12]))
    return rows


@pytest.fixture
def trained(api):
    api.store(loans(2000), missing="months_since_arrears:-999")
    api.train(
        svm={"C": 0.1, "pairs": 0},
        derived=DERIVED,
        order={"purpose": PURPOSES},
        exclude=["income", "amount"],
        special_values={"months_since_arrears": {"-7": "None", "-9": "No record"}},
        policy={"limits": {"bad_approved": 0.1}},
        refit=False,
    )
    return api


def test_it_takes_the_sent_features_and_gives_what_predict_does(trained):
    path = "/models/default/versions/1/scorecard?format=pmml"
    model = Model.fromString(trained.client.get(path).text)
    rows = odd_applicants(100)
    assert {"income", "amount"} <= set(model.inputNames) <= set(rows[0])

    seen = set()
    decisions = trained.decide(*({"features": row} for row in rows), version=1, dry_run=True)
    for row, decision in zip(rows, decisions, strict=True):
        result = model.predict(row)
        assert result["points"] == pytest.approx(decision["points"], abs=1e-8)
        assert result["probability_bad"] == pytest.approx(decision["probability_bad"], abs=1e-8)
        codes = [reason["code"] for reason in decision["reasons"]]
        if decision["decision"] == "decline" and "costs" not in codes:
            assert codes_of(result) == codes
            seen.update(codes)
    assert "burden" in seen


def test_every_kind_of_formula_moves_the_points_as_in_a_decision(trained, database):
    """A training drops most of them, so this table gives each a slope and points for missing."""
    _, artefact = Registry(database).get("default", 1)
    knots = [-1e6, -10.0, 0.0, 10.0, 1e6]
    rng = np.random.default_rng(0)
    terms = [Term([Axis(name, "number", knots, [])], rng.normal(0, 9, 6)) for name in DERIVED]
    card = replace(artefact.scorecard, terms=terms, reference=dict.fromkeys(DERIVED, 0.0))
    scorer = replace(artefact.scorer, svm=card)
    # This has a decision read the sources of the dropped ones.
    artefact = replace(artefact, scorer=scorer, formula_inputs=dict.fromkeys(DERIVED, "number"))
    agreed_codes(declining_everybody(artefact), odd_applicants(200))


def test_a_thousand_ordered_levels_and_a_hundred_groups_can_be_evaluated(api):
    zones = [f"z{number}" for number in range(1000)]
    rng = random.Random(0)
    rows = book(3000)
    for loan in rows:
        skew = 0.5 if loan["outcome"] == "bad" else 2
        for name in ("zone", "work_zone"):
            loan["features"][name] = zones[int(1000 * rng.random() ** skew)]
    api.store(rows)
    api.train(
        svm={"C": 0.1, "pairs": 0},
        derived={"is_inner": "work_zone < 'z300'"},
        exclude=["work_zone"],
        order={"zone": zones, "work_zone": zones},
        bins={"zone": [zones[low : low + 10] for low in range(0, 1000, 10)]},
        refit=False,
    )
    document = api.client.get("/models/default/versions/1/scorecard?format=pmml").text
    assert 'name="is_inner"' in document
    model = Model.fromString(document)
    tried = (*zones[::37], "z299", "z300", None)
    sent = [rows[0]["features"] | {"zone": zone, "work_zone": zone} for zone in tried]
    expected = [decision["points"] for decision in api.decide(*({"features": f} for f in sent))]
    assert [model.predict(features)["points"] for features in sent] == pytest.approx(expected)
