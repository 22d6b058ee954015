"""Each dialect's SQL is judged by running it, or by parsing it where its database cannot be had."""

import itertools
import math
import random
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
import sqlglot
from sqlglot import exp

from cssvm.scoring import Axis, Term
from service.core.derived import DerivedFeatures
from service.core.errors import Conflict
from service.core.spellings import Spellings
from service.core.values import NUMBER
from service.decisions.inputs import read_inputs
from service.models.artefacts import Artefact
from service.models.exports.export import DATABASES
from service.models.exports.sql import scorecard_sql
from service.models.registry import Registry
from tests.service.support import places

pytestmark = [pytest.mark.slow, pytest.mark.ci]

PATH = "/models/default/versions/1/scorecard"
ODD_NAME = 'it\'s "debt" `%s` :x ]\\ é'
ODD_LEVEL = '< 1 o\'clock & "so" 5% \U0001f3e0\\'
GRADES = {ODD_LEVEL: 1, "A": 0.05, "B": 0.2}
ORDER = ["low", "Mid", "HIGH"]
RISKS = {
    "bankrupt": {"f": -0.7, "t": 1.2},
    "city": {"York": -1, "Málaga": 1, "Malaga": -1, "Ulm": -1.5, "ULM": 1.5, ODD_LEVEL: 2, "": 1},
    "born_in": {"York": 0, "Ulm": 0, "Bonn": 0},
    "term": {"36": -0.8, "60": 0.8, "007": 1.6},
    "order": dict(zip(ORDER, (-1, 0, 1), strict=True)),
}
DERIVED = {
    "Points": "12 * payment / income",
    "strain": "log(income) + (0.3 if born_in != 'ulm' else min(Points, 0.7) / 9)",
}
TYPES = {
    "points": "INTEGER",
    "payment": "INTEGER",
    "income": "DECIMAL(12, 2)",
    ODD_NAME: "DOUBLE PRECISION",
    "bankrupt": "BOOLEAN",
    "city": "CHAR(40)",
    "term": "DECIMAL(5, 2)",
}
ODD_VALUES = {
    "points": [None, "", ".", "\\N", " NULL ", "\u2013", "No Hit", "-1.0", " +650\r", ".65E3", "0"],
    "payment": [None, "0", "-5", "1e100", "1e-300", "7"],
    "income": [None, "0", "-7", "-7.00", "1e-300", "1e100", "\u00a030000."],
    ODD_NAME: [None, "999.99", "9.9999e2", "-1e9", "0.1", "5e-324"],
    "bankrupt": ["T", " t\t", "Y", "n", "yes", "TRUE", "false", "1", "0.0", "maybe", None],
    "city": [
        *("york", " YORK\r", "\u00a0York", "York ", "MÁLAGA", "MALAGA", "Ma\u0301laga", "Màlaga"),
        *("Ulm", " ULM ", "ulm", "Y", "Bonn", "", " ", "n/a", None, ODD_LEVEL.upper()),
    ],
    "born_in": ["YORK", "ulm", "yes", "true", "t", "", None],
    "term": ["60.0", "60.00", "60.", "600", "60.5", '="007"', "7", None],
    "order": ["LOW", "mid", "High", "top", None],
}
NO_NUMBERS = ["abc", "7OO", "650-700", "1.2.3", "1e", "inf", "0x10", "1_000", "1e200", "1e999"]


def loan(rng):
    features = {name: rng.choice(list(risks)) for name, risks in RISKS.items()}
    risk = sum(RISKS[name][level] for name, level in features.items())
    score = rng.randint(500, 800)
    debt = rng.choice([round(rng.random(), 2)] * 5 + [999.99])
    payment = rng.randint(0, 900)
    income = rng.randint(9000, 60000)
    risk += (650 - score) / 60 * (4 if features["bankrupt"] == "t" else 0.3)
    risk += (-2 if debt > 1 else 2 * debt - 1) + 30 * payment / income + (30000 - income) / 15000
    features |= {
        "points": rng.choice([score] * 9 + [None]),
        ODD_NAME: debt,
        "payment": payment,
        "income": rng.choice([income] * 19 + [-7]),
    }
    is_bad = rng.random() < 1 / (1 + math.exp(2 - risk))
    costs = {"gain": 300, "loss": 1000}
    return {"features": features, "costs": costs, "outcome": "bad" if is_bad else "good"}


def usual_applicants(count):
    rng = random.Random(1)
    return [loan(rng)["features"] for _ in range(count)]


def as_texts(row):
    return {name: None if value is None else str(value) for name, value in row.items()}


def odd_applicants():
    """Each odd value alone, and then several at once."""
    rng = random.Random(2)
    changes = [{name: value} for name, values in ODD_VALUES.items() for value in values]
    for _ in range(150):
        changes.append(
            {name: rng.choice(ODD_VALUES[name]) for name in rng.sample([*ODD_VALUES], 4)}
        )
    usual = map(as_texts, usual_applicants(len(changes)))
    return [row | change for row, change in zip(usual, changes, strict=True)]


def typed_applicants():
    rng = random.Random(3)
    return [
        row | {"bankrupt": rng.choice([True, False, None]), "term": rng.choice([36, 60])}
        for row in usual_applicants(200)
    ]


@dataclass
class Version:
    artefact: Artefact
    queries: dict
    # What /predict gave.
    odd: list
    typed: list


@pytest.fixture(scope="module")
def versions():
    return []


@pytest.fixture
def version(versions, request):
    """All tests share one training."""
    if not versions:
        versions.append(train(*map(request.getfixturevalue, ("api", "database"))))
    return versions[0]


def train(api, database):
    rng = random.Random(0)
    loans = [loan(rng) for _ in range(4000)]
    api.store(loans, category="term", missing=["points:-1", "points:no hit"])
    api.train(
        svm={"kernel": "scorecard", "C": 0.1, "pairs": 2},
        derived=DERIVED,
        exclude=["payment", "income", "born_in"],
        special_values={ODD_NAME: {"999.99": "No limit"}, "income": {"-7": "Not stated"}},
        policy={"grades": GRADES},
        refit=False,
    )
    _, artefact = Registry(database).get("default", 1)
    assert {*DERIVED, ODD_NAME, "city", "term", "order"} <= set(artefact.scorecard.features)
    assert len(artefact.scorecard.terms[-1].axes) == 2

    def exported(dialect):
        params = {"format": "sql", "dialect": dialect} if dialect else {"format": "sql"}
        return api.client.get(PATH, params=params).text

    def predicted(rows):
        decisions = api.decide(*({"features": row} for row in rows))
        return [(one["points"], one["probability_bad"], one["risk_grade"]) for one in decisions]

    queries = {dialect: exported(dialect) for dialect in (None, *DATABASES)}
    return Version(artefact, queries, predicted(odd_applicants()), predicted(typed_applicants()))


def check_outputs(version, warehouse, expected):
    dialects = [warehouse.dialect, *([None] if warehouse.dialect in ("sqlite", "postgres") else [])]
    for dialect in dialects:
        found = warehouse.run(version.queries[dialect])
        figures = [[row[:2] for row in rows] for rows in (found, expected)]
        np.testing.assert_allclose(*figures, rtol=0, atol=1e-8)
        assert [row[2] for row in found] == [row[2] for row in expected]
        assert {row[2] for row in found} == set(GRADES)


def test_columns_of_text_give_what_predict_does(version, warehouse):
    warehouse.load(odd_applicants())
    check_outputs(version, warehouse, version.odd)


def test_typed_columns_give_what_predict_does(version, warehouse):
    warehouse.load(typed_applicants(), TYPES)
    check_outputs(version, warehouse, version.typed)


def test_what_is_no_plain_number_gives_null_even_if_only_a_formula_reads_it(version, warehouse):
    shapes = (itertools.product("1.e+- ", repeat=length) for length in range(2, 5))
    texts = {"".join(marks).strip() for marks in itertools.chain(*shapes)} - {"", ".", "-", "--"}
    texts = [*sorted(texts), *NO_NUMBERS]
    [usual] = map(as_texts, usual_applicants(1))
    warehouse.load([usual | {"payment": text} for text in texts])
    found = warehouse.run(version.queries[warehouse.dialect])
    scored = [text for text, row in zip(texts, found, strict=True) if row != (None, None, None)]
    assert scored == [text for text in texts if NUMBER.fullmatch(text) and text not in NO_NUMBERS]


NUMBERS = ["points", "payment", "income", f"feature({ODD_NAME!r})", "earlier"]
CONSTANTS = ["0", "1", "2", "3", "-1", "0.5", "0.1", "-2.5", "650", "1e-9", "1e90", "True"]
CONDITIONS = [
    *("bankrupt", "bankrupt == 'yes'", "bankrupt != True", "missing(points)", "missing(city)"),
    *("special(income, -7)", "special(points, -1)", "special(term, '60')", "missing(earlier)"),
    *("city == 'ULM'", "city != 'ulm'", "'málaga' == city", f"city in ['YORK', {ODD_LEVEL!r}]"),
    *("term == 60", "term not in (36, '007')", "payment in [0, '7']", "income != -7"),
    *("order < 'mid'", "'low' < order <= 'HIGH'", "city == born_in", "bankrupt != born_in"),
]
BY_HAND = [
    *CONDITIONS,
    *("payment / 7", "payment / 0", "payment / (1 - 1)", "payment * income * income * income"),
    *("1 / (1 + exp(payment))", "exp(-payment - 300)", "0.1 * exp(-payment)", "payment ** payment"),
    *("(-payment) ** 3", "(-payment) ** 0.5", "payment ** -1", "0 ** payment", "0.3 ** payment"),
    *(
        "payment ** 0",
        "log(payment, 10)",
        "log(income, payment)",
        "sqrt(payment - 7)",
        "100 * floor(-payment / 300) + floor(income)",
        "-(-points)",
    ),
    *("payment or 25", "0 and payment", "1 or payment", "max(points, payment, 700, earlier)"),
    *("payment * 0.1 * 3 == payment * 0.3", "payment * 0.1 * 3 <= payment * 0.3", "min(payment)"),
    *("payment * -0.1 * 3 < payment * -0.3", "7 in [payment, points + 1]", "city * 2", "city"),
    *("payment * payment * income", "payment * 1e-200 * 1e-200", "exp(payment) - exp(points)"),
    *("(payment > 7) / ((points > 650) + 2)", "1 / payment if payment else 2 / payment"),
]


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice(rng.choice([NUMBERS, NUMBERS, CONSTANTS, CONDITIONS]))
    forms = [
        *("{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} / {}", "{} ** {}", "-{}", "not {}"),
        *("min({}, {})", "max({}, {}, {})", "abs({})", "sqrt({})", "log({})", "exp({})"),
        *("+{} < {}", "+{} >= {}", "+{} == +{}", "+{} != +{}", "+{} <= +{} < +{}"),
        *("{} and {}", "{} or {} or {}", "{} if {} else {}", "{} if {} else {}"),
    ]
    parts = (f"({random_formula(rng, rng.randrange(depth))})" for _ in range(3))
    return rng.choice(forms).format(*parts)


def with_formula(artefact, formula):
    """A table whose points show the formula's value at any size, and its version."""
    texts = {"strain": formula, "earlier": "(points - 650) / 50"}
    constants = DerivedFeatures(texts).formulas["strain"].constants
    types = {name: rule.type for name, rule in artefact.rules.items() if name not in DERIVED}
    vocabulary = replace(
        artefact.derived.vocabulary,
        codes={"income": [-7.0], ODD_NAME: [999.99]},
        spellings={name: Spellings.of(levels, constants) for name, levels in RISKS.items()},
        orders={"order": ORDER},
    )
    texts["Points"] = " + ".join(f"missing(feature({name!r}))" for name in types)
    sizes = [10.0**power for power in (-30, -9, -3, 0, 1, 2, 3, 4, 6, 9, 30, 100)]
    knots = [*(-size for size in reversed(sizes)), 0.0, *sizes]
    term = Term([Axis("strain", "number", knots, [])], np.array([*range(len(knots)), -99.0]))
    derived = DerivedFeatures(texts, types, vocabulary)
    return replace(artefact.scorecard, terms=[term]), replace(artefact, derived=derived)


def check_formulas(formulas, rows, version, warehouse):
    for formula in formulas:
        card, artefact = with_formula(version.artefact, formula)
        read = read_inputs(artefact, [{"features": row} for row in rows])
        assert not read.faults
        found = warehouse.run(scorecard_sql(card, artefact, "A test", warehouse.dialect))
        expected = card.points(read.inputs.columns)
        points = [row[0] for row in found]
        np.testing.assert_allclose(points, expected, rtol=0, atol=1e-8, err_msg=formula)


def test_each_part_of_the_language_gives_what_the_service_does(version, warehouse):
    rows = odd_applicants()
    warehouse.load(rows)
    check_formulas(BY_HAND, rows, version, warehouse)


def test_random_formulas_give_what_the_service_does(version, warehouse):
    rng = random.Random(0)
    rows = odd_applicants()
    warehouse.load(rows)
    check_formulas([random_formula(rng, 4) for _ in range(60)], rows, version, warehouse)


def test_a_double_keeps_its_last_digit(version, warehouse):
    rows = [row | {ODD_NAME: 0.1 + 0.2} for row in typed_applicants()[:3]]
    warehouse.load(rows, TYPES)
    check_formulas([f"feature({ODD_NAME!r}) > 0.3"], rows, version, warehouse)


def test_any_character_in_a_level_stays_text(version, warehouse):
    marks = [*map(chr, range(1, 128)), "\\'", "\\%", "\\_", "*/", "--", ":text", "\r\n", "ß", "İ"]
    levels = [f"a{mark}b{place}" for place, mark in enumerate(marks)]
    [usual] = map(as_texts, usual_applicants(1))
    rows = [usual | {"born_in": level} for level in [*levels, "af12", "ab0", "aib135"]]
    warehouse.load(rows)
    check_formulas([f"born_in in {levels!r}"], rows, version, warehouse)


def nested(form, depth):
    formula = "payment"
    for _ in range(depth):
        formula = form.format(formula)
    return formula


def test_a_deep_formula_runs_and_grows_only_as_it_does(version, warehouse):
    form = "sqrt({}) / income"
    rows = odd_applicants()
    warehouse.load(rows)
    check_formulas([nested(form, 28)], rows, version, warehouse)
    shorter, longer = (
        len(scorecard_sql(*with_formula(version.artefact, nested(form, depth)), "A test"))
        for depth in (10, 20)
    )
    assert longer < 2 * shorter


@pytest.mark.parametrize(
    ("formula", "dialect", "cause"),
    [
        ("city < 'M'", None, "`city < 'M'` compares text"),
        ("(city if bankrupt else born_in) == 'York'", None, "'strain' cannot be exported"),
        (nested("{} / income", 65), "mysql", "mysql allows 60"),
    ],
    ids=["alphabet", "chosen text", "depth"],
)
def test_what_sql_would_get_wrong_is_refused(version, formula, dialect, cause):
    with pytest.raises(Conflict, match=cause):
        scorecard_sql(*with_formula(version.artefact, formula), "A test", dialect)


def test_two_features_may_not_be_one_column(version):
    card, artefact = with_formula(version.artefact, "income")
    derived = replace(
        artefact.derived,
        texts={"strain": "income / INCOME"},
        types={"income": "number", "INCOME": "number"},
    )
    rules = artefact.input_rules | {"INCOME": artefact.rules["income"]}
    artefact = replace(artefact, derived=derived, input_rules=rules)
    assert '"INCOME"' in scorecard_sql(card, artefact, "A test", "postgres")
    for dialect in ("sqlite", "oracle"):
        with pytest.raises(Conflict, match="'INCOME' and 'income' would be one column"):
            scorecard_sql(card, artefact, "A test", dialect)


def test_a_table_of_very_many_terms_runs(version, warehouse):
    card, artefact = with_formula(version.artefact, "payment")
    term = Term([Axis("strain", "number", [0.0, 900.0], [])], np.array([-0.1, 0.1, 0]))
    card = replace(card, terms=[term] * 1100)
    [row] = usual_applicants(1)
    warehouse.load([as_texts(row)])
    [(points, *_)] = warehouse.run(scorecard_sql(card, artefact, "A test", warehouse.dialect))
    assert points == pytest.approx(card.points({"strain": [row["payment"]]})[0], abs=1e-8)


def nested_cases(node):
    inner = max(map(nested_cases, node.iter_expressions()), default=0)
    return inner + isinstance(node, exp.Case)


@pytest.mark.parametrize("dialect", ["tsql", "oracle", "snowflake", "bigquery"])
def test_dialects_that_cannot_be_run_parse_and_keep_names_and_levels(version, dialect):
    tree = sqlglot.parse_one(version.queries[dialect], read=dialect)
    assert tree.named_selects == ["application_id", "points", "probability_bad", "risk_grade"]
    assert ODD_LEVEL in {literal.name for literal in tree.find_all(exp.Literal, exp.National)}
    columns = {column.name for column in tree.find_all(exp.Column) if column.table}
    assert {ODD_NAME, "INCOME" if dialect in ("oracle", "snowflake") else "income"} <= columns

    rng = random.Random(1)
    branches = nested("({} if bankrupt else 1)", 15)
    for formula in [branches, *(random_formula(rng, 4) for _ in range(15))]:
        query = scorecard_sql(*with_formula(version.artefact, formula), "A test", dialect)
        tree = sqlglot.parse_one(query, read=dialect)
        assert nested_cases(tree) <= 10
        assert not tree.find(exp.Boolean)
        assert " AS MATERIALIZED" not in query


def test_a_dialect_is_refused_unless_it_is_known_and_the_format_is_sql(idle_api):
    for params in ({"dialect": "mysql"}, {"format": "sql", "dialect": "access"}):
        [(_, field)] = places(idle_api.client.get(PATH, params=params))
        assert field.endswith("dialect")


def test_starting_loads_no_sqlglot():
    check = "import sys, service.app, service.cli.reports; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
