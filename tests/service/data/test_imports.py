"""Staging: an import is all or nothing, and holds no lock for long."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from sqlalchemy import event, exc, update

from service.core.callers import Caller
from service.core.errors import Conflict
from service.data import imports
from service.data.upload import import_batch
from service.platform.db import tables
from service.platform.db.engine import Database
from tests.service.support import (
    applicant,
    batch_of,
    batch_of_loans,
    book,
    context_of,
    count,
    eventually,
)

pytestmark = pytest.mark.postgres


@pytest.fixture(autouse=True)
def small_commits(monkeypatch):
    monkeypatch.setattr(imports, "ROWS_PER_COMMIT", 1000)


class Interrupted(Database):
    """The real database, with something happening before its nth write."""

    def __init__(self, url, nth, event):
        super().__init__(url)
        self.writes = 0
        self.nth = nth
        self.event = event

    @contextmanager
    def write(self):
        self.writes += 1
        if self.writes == self.nth:
            self.event()
        with super().write() as connection:
            yield connection


def import_with(url, nth, event, applications):
    database = Interrupted(url, nth, event)
    try:
        import_batch(context_of(database), "new", partial(batch_of_loans, applications))
    finally:
        database.close()
    assert database.writes >= nth


def test_decisions_are_stored_in_the_middle_of_an_import_that_nobody_can_see_yet(
    trained, url, database
):
    def midway():
        assert count(database, tables.applications) == 400 + 1000
        assert trained.client.get("/datasets/new").status_code == 404
        [staging] = trained.everything("/imports")
        assert (staging["written"], staging["rows"]) == (1000, 2500)
        trained.decide(applicant())

    import_with(url, 3, midway, book(2500))
    assert trained.get("/datasets/new")["rows"] == 2500
    assert trained.everything("/imports") == []
    assert count(database, tables.decisions) == 1


def test_an_import_that_fails_midway_leaves_nothing(idle_api, url, database):
    def fail():
        raise MemoryError

    with pytest.raises(MemoryError):
        import_with(url, 3, fail, book(2500))
    assert idle_api.everything("/datasets") == []
    imports.delete_discarded_imports(database)
    assert count(database, tables.applications) == count(database, tables.imports) == 0


def test_an_abandoned_import_is_swept_and_cannot_publish_later(idle_api, url, database):
    idle_api.store(book(10))

    def stall():
        imports.delete_discarded_imports(database)
        assert count(database, tables.applications) == 1010
        with database.write() as connection:
            long_ago = tables.now() - 2 * imports.ABANDONED_AFTER
            connection.execute(update(tables.imports).values(touched_at=long_ago))
        imports.delete_discarded_imports(database)

    with pytest.raises(Conflict, match="stalled"):
        import_with(url, 3, stall, book(2500))
    assert count(database, tables.applications) == 10


@pytest.mark.parametrize("exists", [False, True])
def test_an_import_that_loses_the_race_to_publish_still_counts_rightly(idle_api, url, exists):
    loans = book(30)
    if exists:
        idle_api.store(loans[:5], "new")
    rival = [loan | {"outcome": None} for loan in loans[3:20]]
    import_with(url, 3, lambda: idle_api.store(rival, "new"), loans[:10])
    summary = idle_api.get("/datasets/new")
    assert (summary["rows"], summary["outcomes"]["unknown"]) == (20, 10)
    assert sum(loan["outcome"] is None for loan in idle_api.stored("new")) == 10


def test_two_first_imports_cannot_give_a_feature_two_types(idle_api, url):
    with pytest.raises(Conflict, match="'x' a category"):
        import_with(
            url,
            3,
            lambda: idle_api.store([{"features": {"x": "a"}}], "new"),
            [{"features": {"x": 1}}],
        )


def test_two_first_imports_cannot_give_a_feature_two_units(idle_api, database):
    batch = batch_of("term\n3 years\n")
    idle_api.store("term\n36 months\n", "new")
    with pytest.raises(Conflict, match="another unit"):
        import_batch(context_of(database), "new", lambda _: batch)


def test_imports_at_the_same_time_all_arrive(idle_api):
    loans = book(90)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: idle_api.store(loans[10 * i : 10 * i + 20]), range(8)))
    assert idle_api.get("/datasets/loans")["rows"] == len(idle_api.stored()) == 90


def test_an_import_that_could_not_be_marked_as_failed_is_not_listed(idle_api, database):
    def fill_the_disk(stage, *_):
        assert len(idle_api.everything("/imports")) == 1
        event.listen(database.engine, "begin", refuse)

    def refuse(_):
        raise exc.OperationalError(None, None, OSError("The disk is full"))

    with pytest.raises(exc.OperationalError):
        imports.store_batch(
            database, "loans", batch_of_loans(book(10)), Caller("me"), print, fill_the_disk
        )
    event.remove(database.engine, "begin", refuse)
    assert count(database, tables.imports) == 1
    eventually(lambda: idle_api.everything("/imports") == [], seconds=5)
