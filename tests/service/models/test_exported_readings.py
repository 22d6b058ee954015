"""An export reads each value as /predict does, and gives no figure where that refuses."""

import itertools
import math
import random

import pytest
from pypmml import Model

from service.core.size_limits import MAX_VALUE_LENGTH
from service.core.values import NUMBER

USUAL = {"score": "700", "ratio": "0.3", "bankrupt": "f", "city": "York", "term": "36"}
RISKS = {
    "bankrupt": {"f": -0.7, "t": 1.2},
    "city": {"York": -1, "Málaga": 1, "New Town": 0.4, "Ulm": -1.5, "ULM": 1.5, "": 0.8},
    "term": {"36": -0.8, "60": 0.8, "007": 1.6, "(0, 12] m": -1.6},
}
NUMBERS = {
    "score": [
        *(None, "", ".", "\\N", "unknown", " NULL ", "\u2013", "no hit", "No Hit", "-1", "-1.0"),
        *("+650", " 650\r", "650.", ".65e3", "6.5E+002", "65000e-2", "0"),
    ],
    "ratio": ["999.99", "999.990", "9.9999e2"],
}
CATEGORIES = {
    "bankrupt": ["t", "T", " t\t", "Y", "n", "yes", "TRUE", "false", "1", "0.0", "maybe", None],
    "city": [
        *("york", " YORK\r", "\u00a0York", "MÁLAGA", "málaga", "Ma\u0301laga", "new\u00a0town"),
        *("Ulm", "ULM", " ULM ", "ulm", "Y", "Bonn", "", " ", "n/a", "NULL", None),
    ],
    "term": ["60", "60.0", "60.00", "60.", "600", "60.5", "007", '="007"', "7", "(0, 12] M"],
}
REFUSED = {
    "score": ["abc", "7OO", "650-700", "1.2.3", "--5", "1e", "e5", "inf", "true", "1e200", "1e999"],
    "city": ["x" * (MAX_VALUE_LENGTH + 1)],
}


def loan(rng):
    features = {name: rng.choice(list(risks)) for name, risks in RISKS.items()}
    risk = sum(RISKS[name][level] for name, level in features.items())
    score = rng.randint(500, 800)
    ratio = rng.choice([round(rng.random(), 2)] * 5 + [999.99])
    risk += (650 - score) / 60 + (-2 if ratio > 1 else 2 * ratio - 1)
    is_bad = rng.random() < 1 / (1 + math.exp(1 - risk))
    return {
        "features": features | {"score": rng.choice([score] * 9 + [None]), "ratio": ratio},
        "costs": {"gain": 300, "loss": 1000},
        "outcome": "bad" if is_bad else "good",
    }


@pytest.fixture
def card(api):
    rng = random.Random(0)
    loans = [loan(rng) for _ in range(2000)]
    api.store(loans, category="term", missing=["score:-1", "score:no hit"])
    special = {"ratio": {"999.99": "No limit on file"}}
    record = api.train(svm={"C": 0.1, "pairs": 0}, special_values=special, refit=False)
    assert len(record["evidence"]["scorecard"]["terms"]) == len(USUAL)
    return api


def exported(api, form):
    return api.client.get("/models/default/versions/1/scorecard", params={"format": form}).text


def applicants(odd_values):
    return [USUAL | {name: value} for name, values in odd_values.items() for value in values]


def predicted(api, rows):
    decisions = api.decide(*({"features": row} for row in rows))
    return [pytest.approx(decision["probability_bad"], abs=1e-9) for decision in decisions]


def by_sql(api, database, rows, **types):
    """Columns hold text, as after loading a CSV file, unless `types` says otherwise."""
    query = exported(api, "sql")
    columns = ", ".join(f"{name} {types.get(name, 'text')}" for name in USUAL)
    with database.write() as connection:
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        cursor = connection.connection.cursor()
        cursor.execute(f"CREATE TEMP TABLE applications (application_id integer, {columns})")
        cursor.executemany(
            f"INSERT INTO applications VALUES ({', '.join([mark] * (len(USUAL) + 1))})",
            [(place, *row.values()) for place, row in enumerate(rows)],
        )
        found = sorted(cursor.execute(query).fetchall())
        cursor.execute("DROP TABLE applications")
    return [probability for _, _, probability in found]


@pytest.mark.postgres
def test_sql_reads_values_as_predict_does(card, database):
    texts = applicants(NUMBERS | CATEGORIES)
    assert by_sql(card, database, texts) == predicted(card, texts)

    typed = [
        {"score": 700, "ratio": ratio, "bankrupt": bankrupt, "city": "York", "term": 60}
        for ratio in (0.3, 999.99)
        for bankrupt in (True, False)
    ]
    types = {"score": "integer", "ratio": "real", "bankrupt": "boolean", "city": "char(12)"}
    assert by_sql(card, database, typed, **types, term="numeric(5, 2)") == predicted(card, typed)


@pytest.mark.postgres
def test_sql_gives_null_for_what_is_no_plain_number(card, database):
    refused = applicants(REFUSED)
    assert {card.post_predict({"features": row}).status_code for row in refused} == {422}
    assert set(by_sql(card, database, refused)) == {None}

    shapes = (itertools.product("1.e+- ", repeat=length) for length in range(2, 6))
    texts = sorted({"".join(marks).strip() for marks in itertools.chain(*shapes)})
    texts = [text for text in texts if text not in ("", ".", "-", "--") and "e111" not in text]
    found = by_sql(card, database, applicants({"score": texts}))
    scored = [text for text, figure in zip(texts, found, strict=True) if figure is not None]
    assert scored == list(filter(NUMBER.fullmatch, texts))


@pytest.mark.slow
def test_pmml_reads_categories_as_predict_does(card):
    model = Model.fromString(exported(card, "pmml"))
    typed = {"bankrupt": [True, False], "term": [60, 60.0], "score": [-1], "ratio": [999.99]}
    rows = applicants(CATEGORIES) + applicants(typed)
    assert [model.predict(row)["probability_bad"] for row in rows] == predicted(card, rows)
    assert math.isnan(model.predict(USUAL | {"score": 1e200})["probability_bad"])
