"""However a table is saved, it gives the same rows and the same decisions."""

import pytest

from service.core.iteration import no_progress
from service.data.reading.options import UploadOptions
from service.decisions.files import FileDecider
from tests.service.data.reading.saved_files import WAYS, json_lines, parquet, sheet, text
from tests.service.support import batch_of, book, context_of, expect, flat, records_of

CITIES = ("São Paulo", "Zürich", None, "Köln; Süd", 'L\u2019Aquila, "centro"')


def loans():
    """As they should be stored."""
    made = book(60)
    for number, loan in enumerate(made):
        loan |= {"application_id": f"{number:03}", "realised_profit": None}
        loan["features"]["city"] = CITIES[number % len(CITIES)]
    return made


def table(made):
    return [{k: v for k, v in row.items() if k != "realised_profit"} for row in flat(made)]


def as_stored(made):
    for loan in made:
        loan["features"]["owns_home"] = str(loan["features"]["owns_home"]).lower()
    return made


def as_bytes(file):
    return file.encode() if isinstance(file, str) else file


@pytest.mark.parametrize("way", WAYS)
def test_a_saved_table_gives_the_rows_that_it_was_made_from(way):
    assert records_of(batch_of(WAYS[way](table(loans())))) == as_stored(loans())


@pytest.mark.slow
def test_a_saved_table_gets_the_decisions_of_its_json(live, database):
    expected = [(d["application_id"], d["decision"], d["score"]) for d in live.decide(*_plain())]
    task = FileDecider(context_of(database), "default", None)
    for way, save in list(WAYS.items())[::3]:  # the test above reads them all
        batch = task.read(
            as_bytes(save(table(loans()))), UploadOptions(ignore=["city"]), no_progress
        )
        [prediction] = task.decide(batch, no_progress)
        found = [
            (d.application_id, d.decision, pytest.approx(d.score)) for d in prediction.decisions
        ]
        assert found == expected, way


def _plain():
    made = loans()
    for loan in made:
        del loan["features"]["city"]
    return made


@pytest.mark.slow
def test_every_format_is_taken_as_a_body_and_as_a_form(idle_api):
    rows = table(loans())
    files = {
        "text/tab-separated-values": text(rows, delimiter="\t"),
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": sheet(rows),
        "application/vnd.apache.parquet": parquet(rows),
        "application/x-ndjson": json_lines(rows),
    }
    post = idle_api.client.post
    for number, (kind, file) in enumerate(files.items()):
        path = f"/datasets/body-{number}/applications"
        expect(post(path, content=file, headers={"Content-Type": kind}), 201)
        expect(post(f"/datasets/form-{number}/applications", files={"file": ("a.txt", file)}), 201)
        assert idle_api.stored(f"body-{number}") == as_stored(loans())
        assert idle_api.stored(f"form-{number}") == as_stored(loans())


def test_json_lines_of_applications_are_read_as_json_is(idle_api):
    idle_api.store(json_lines(loans()))
    assert idle_api.stored() == loans()
