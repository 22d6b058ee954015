"""A value means the same in a file, in JSON and in the console's form."""

import csv
import io
import random
import re
from dataclasses import replace

import pytest

from service.core.errors import InvalidInput
from service.core.iteration import no_progress
from service.core.number_formats import ONE_GROUP
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.decisions import predict, replies
from service.decisions.files import FileDecider
from service.models import registry
from service.models.manifest import unpack
from tests.service.console.support import send
from tests.service.data.reading.saved_files import text
from tests.service.data.reading.test_spellings import column, values
from tests.service.support import (
    applicant,
    batch_of,
    batch_of_loans,
    book,
    context_of,
    expect,
    flat,
    records_of,
)

BLANKS = ["", " ", "NA", "n/a", "null", "?", "-7", "-7.0", "code x"]
WORDS = ["own car", "own\u00a0car", " Rent ", "RENT", "3+", "007", "2.0", "é", "e\u0301", '="01"']


def grouped(number, group, mark):
    return f"{number:,}".translate({44: group, 46: mark})


SPELLINGS = {
    "plain": lambda number: f"{number}",
    "grouped": lambda number: grouped(number, ",", "."),
    "european": lambda number: grouped(number, ".", ","),
    "spaced": lambda number: grouped(number, "\u00a0", ",") + " €",
    "accounting": lambda number: f"(${-number:,})" if number < 0 else f"${number:,}",
    "percent": lambda number: f"{number}%",
    "unit": lambda number: f" {round(number)} months",
    "exponent": lambda number: f"{number:E}",
}


def random_cells(kind, rng, count):
    if kind in SPELLINGS:
        numbers = (round(rng.choice([-1, 1, 1]) * 10 ** rng.uniform(0, 7), 2) for _ in range(count))
        cells = [SPELLINGS[kind](rng.choice([n, round(n)])) for n in numbers]
    else:
        choices = {"words": WORDS, "flags": ["TRUE", "false"], "answers": ["Yes", "No"]}[kind]
        cells = rng.choices(choices, k=count)
    # Text such as 1.000 is the one exception, and has a test of its own.
    return [cell for cell in cells if not ONE_GROUP.fullmatch(cell)] + BLANKS


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [*SPELLINGS, "words", "flags", "answers"])
@pytest.mark.slow
def test_a_rule_reads_one_value_as_its_column_was_read(kind, seed):
    rng = random.Random(seed)
    first, later = (random_cells(kind, rng, 60) for _ in range(2))
    later += ["1", "0", "yes", "NO", "True", "1.0"] * (kind not in SPELLINGS)
    batch = batch_of(column(first), missing=["-7", "x:code x"])
    known = Summary.from_stored(batch.summary.to_stored())
    rule = known.rules["x"]
    assert rule.type == ("number" if kind in SPELLINGS else "category")

    def one_by_one(cells):
        return [rule.read(cell)[0] for cell in cells]

    assert one_by_one(first) == [record["features"]["x"] for record in records_of(batch)]
    assert one_by_one(later) == values(column(later), known)
    as_json = batch_of_loans([{"features": {"x": cell}} for cell in later], known)
    assert one_by_one(later) == [record["features"]["x"] for record in records_of(as_json)]


def test_what_a_rule_refuses_its_column_refuses_too():
    known = batch_of(column(["36 months", "60 months"])).summary
    for cell in ("soon", "3 years", "1e999", "inf"):
        with pytest.raises(ValueError, match=r"not a number|is in year|finite"):
            known.rules["x"].read(cell)
        with pytest.raises(InvalidInput, match=r"not a number|is in year|finite"):
            batch_of(column([cell]), known)


def test_a_plain_number_in_json_keeps_its_meaning_with_a_warning():
    rule = batch_of(column(["1.234,5", "2.000"])).summary.rules["x"]
    assert rule.read("1.234,5") == (1234.5, None)
    number, warning = rule.read("2.000")
    assert (number, warning.about("x").text) == (
        2,
        "'x' '2.000' is read as 2, but as 2000 in a file.",
    )


def spelled_rows():
    """As a lender's system writes them. Whoever has the code -7 never paid late."""
    rows = flat(book())
    for place, row in enumerate(rows):
        row |= {
            "term_months": f"{row['term_months']} months",
            "interest_rate": f"{100 * row['interest_rate']:.2f}%",
            "amount": f"${row['amount']:,.2f}",
            "late_payments": row["late_payments"] or -7,
            "owns_home": "yes" if row["owns_home"] else "no",
            "purpose": "na" if place % 9 == 0 else f"{row['purpose']}  ",
            "branch": f"00{place % 3}",
        }
    return rows


def features_in(file):
    fields = ("application_id", "outcome", "gain", "loss", "applied_at")
    rows = csv.DictReader(io.StringIO(file))
    return [{name: cell for name, cell in row.items() if name not in fields} for row in rows]


@pytest.fixture
def spelled(api):
    api.store(text(spelled_rows()), missing="late_payments:-7", category="branch")
    api.train()
    return api


def test_a_row_gets_one_probability_from_a_file_from_json_and_from_the_form(spelled, database):
    file = text(spelled_rows()[:12])
    decider = FileDecider(context_of(database), "default", None)
    batch = decider.read(file.encode(), UploadOptions(), no_progress)
    [by_file] = decider.decide(batch, no_progress)
    expected = [pytest.approx(decision.probability_bad) for decision in by_file.decisions]
    assert len({decision.probability_bad for decision in by_file.decisions}) == 12

    def probabilities(rows):
        decisions = spelled.decide(*({"features": row} for row in rows))
        assert [decision["warnings"] for decision in decisions] == [[]] * 12
        return [decision["probability_bad"] for decision in decisions]

    stored = [loan["features"] for loan in spelled.stored()[:12]]
    assert probabilities(features_in(file)) == probabilities(stored) == expected
    coded = [{"late_payments": row["late_payments"] or -7} for row in stored]
    flags = [{"owns_home": row["owns_home"] == "yes"} for row in stored]
    assert (
        probabilities(a | b | c for a, b, c in zip(stored, coded, flags, strict=True)) == expected
    )

    keys = re.findall(r'for="(feature-\d+)">(\w+)', spelled.client.get("/console/try").text)
    for row in features_in(file):
        send(spelled.client, "/console/try", **{key: row[name] for key, name in keys})
    decisions = spelled.everything("/decisions")
    assert [decision["probability_bad"] for decision in decisions[-12:]] == expected
    assert all(spelled.replay(decision)["matches"] for decision in decisions[::6])


@pytest.mark.postgres
def test_an_earlier_decision_replays_by_its_own_reading(api, monkeypatch):
    # An artefact from before they held rules takes those of its training data.
    monkeypatch.setattr(registry, "unpack", lambda data: replace(unpack(data), input_rules={}))
    api.store(text(spelled_rows()), missing="-7", ignore="branch")
    api.train()
    coded = applicant(late_payments=-7, owns_home="yes")
    with monkeypatch.context() as earlier:
        earlier.setattr(predict, "READING", 1)
        earlier.setattr(replies, "READING", 1)
        [old] = api.decide(coded)
    new, blank = api.decide(coded, applicant(late_payments=None, owns_home="yes"))
    assert new["score"] == pytest.approx(blank["score"])
    assert old["score"] != pytest.approx(new["score"])
    assert [decision["reading"] for decision in api.everything("/decisions")] == [1, 3, 3]
    assert api.replay(old)["matches"]
    assert api.replay(new)["matches"]


def test_a_value_outside_training_or_costs_of_nothing_draw_a_warning(live):
    amounts = [loan["features"]["amount"] for loan in book()]
    low, high, nothing = live.decide(
        applicant(amount=-20_000),
        applicant(amount=max(amounts) + 1),
        applicant({"gain": 0, "loss": 0}),
    )
    for decision in (low, high):
        [warning] = decision["warnings"]
        assert f"training range, {min(amounts):.0f} to {max(amounts):.0f}." in warning
    assert "both 0" in nothing["warnings"][0]


def test_json_that_may_be_misread_draws_a_warning():
    percents = batch_of(column(["5%", "80%"])).summary
    assert batch_of_loans([{"features": {"x": 0.83}}], percents).warnings == []
    assert "another scale" in batch_of_loans([{"features": {"x": 83}}], percents).warnings[0].text
    assert "'(1)', read as -1" in batch_of_loans([{"features": {"x": "(1)"}}]).warnings[0].text


def test_loans_in_any_spelling_that_was_decided_can_be_trained_on(live):
    loans = [applicant(income=income) | {"application_id": income} for income in ("1,5", "1,234.5")]
    live.decide(*loans)
    expect(live.post_outcomes(("1,5", "good"), ("1,234.5", "good")))
    expect(live.client.post("/datasets/later/outcomes", json={}), 201)
    assert [loan["features"]["income"] for loan in live.stored("later")] == [1.5, 1234.5]


def test_a_feature_may_be_named_like_a_pattern(api):
    loans = book()
    odd = {"*": 1, "^a$": "x", "^.*$": 2}
    api.store([loan | {"features": loan["features"] | odd} for loan in loans], missing="-7")
    assert api.stored()[0]["features"] == loans[0]["features"] | odd
    api.train()
    assert api.decide(applicant(**odd))
    assert "^.*$" in api.client.get("/datasets/loans/applications.csv").text
