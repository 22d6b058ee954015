"""An import stores its features' names once, and every reader gets them back."""

import pytest
from sqlalchemy import select

from service.data import imports
from service.data.reading.frames import to_stored
from service.data.snapshots import get_snapshot, read_rows
from service.platform.db import tables
from tests.service.support import batch_of_loans

pytestmark = pytest.mark.postgres

AWKWARD = {"100%b": '", "x": [', "größe": -1.5e-07, "*": "ü\\\n€ 😀", '"a",': True, "none": None}


def test_a_row_holds_no_names_unless_it_leaves_a_feature_out(idle_api, database):
    sent = [{"a": 1, "b": "x"}, {"b": "y", "a": None}, {"b": "z"}]
    idle_api.store([{"features": features} for features in sent])
    with database.read() as connection:
        held = connection.scalars(select(tables.applications.c.features).order_by("position"))
        assert held.all() == [[1, "x"], [None, "y"], {"b": "z"}]
    assert [row["features"] for row in idle_api.stored()] == sent


def test_a_row_is_read_as_the_very_text_that_earlier_releases_stored(idle_api, database):
    loans = [{"application_id": "a", "features": AWKWARD}]
    idle_api.store(loans)
    with database.read() as connection:
        [(_, row)] = read_rows(connection, get_snapshot(connection, "loans"))
    assert row == to_stored(batch_of_loans(loans).frame).row(0)
    assert idle_api.stored()[0]["features"] == AWKWARD


def test_each_revision_has_the_names_of_its_own_import(idle_api):
    idle_api.store("application_id,a,b\nx,1,2\ny,3,4\n")
    idle_api.store("application_id,c,b,a\nx,5,6,7\n")
    revised = {"c": 5, "b": 6, "a": 7}
    assert [row["features"] for row in idle_api.stored()] == [revised, {"a": 3, "b": 4}]
    held = idle_api.get("/subject-access", application_id="x")["applications"]
    assert [row["features"] for row in held] == [{"a": 1, "b": 2}, revised]


def test_what_an_import_hashes_is_what_the_database_gives_back(idle_api):
    profits = [-0.0, 0.1 + 0.2, 5e-324, 1e11, -1 / 3, None]
    ids = ["007", "1e3", 'a,"b"\r\n\\.\nc', "\\N", "é😀", None]
    idle_api.store(
        [
            {"application_id": key, "features": AWKWARD, "outcome": "good", "realised_profit": gain}
            for key, gain in zip(ids, profits, strict=True)
        ]
    )
    idle_api.store(
        "application_id,x,outcome,applied_at,outcome_at\nz,1,bad,2020-01-02,2021-03-04\n"
    )
    assert idle_api.problems() == []


def test_transactions_of_any_size_fill_the_parts_of_the_digests(idle_api, monkeypatch):
    monkeypatch.setattr(imports, "ROWS_PER_COMMIT", 3000)
    idle_api.store("x\n" + "".join(f"{number}\n" for number in range(10_001)))
    [event] = idle_api.everything("/audit", action="dataset.imported")
    covers = [cover for cover in event["details"]["covers"] if cover["view"] == "applications"]
    assert [(cover["part"], cover["rows"]) for cover in covers] == [(0, 10_000), (1, 1)]
    assert idle_api.problems() == []
