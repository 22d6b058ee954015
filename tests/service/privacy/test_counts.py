"""A data set's counts after erasures, and what keeps its rows from going too easily."""

import os
import pty
import subprocess
from datetime import timedelta

import numpy as np
import pytest

from service.data.reading.frames import counts_of
from service.data.snapshots import as_frames, get_snapshot, read_rows
from service.platform.db import tables
from service.privacy.erasure import erase
from service.privacy.schemas import ErasureRequest
from tests.service.console.support import send, text
from tests.service.processes import CSSVM
from tests.service.support import (
    approvable,
    bearer,
    book,
    change,
    context_of,
    count,
    places,
    refusal,
)

pytestmark = pytest.mark.postgres


def erase_here(database, *ids):
    return erase(context_of(database), ErasureRequest(application_ids=ids, reason="x"))


def withdraw(api, **options):
    last = api.get("/datasets/loans")["last_import"]["id"]
    return api.client.delete(f"/datasets/loans/imports/{last}", params=options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_every_snapshot_counts_what_its_rows_hold(idle_api, database, seed):
    random = np.random.default_rng(seed)

    def some_loans():
        return [
            {
                "application_id": f"id-{number}",
                "features": {
                    "a": 1,
                    "b": random.choice([None, 2]),
                    "c": random.choice([None, "x"]),
                },
                "outcome": random.choice(["good", "bad", None]),
            }
            for number in random.choice(12, 4, replace=False)
        ]

    idle_api.store(some_loans())
    for step in random.choice(["import", "erase", "withdraw"], 25, p=[0.45, 0.35, 0.2]):
        if step == "import":
            idle_api.store(some_loans())
        elif step == "erase":
            erase_here(database, *(f"id-{number}" for number in random.choice(12, 2)))
        with database.read() as connection:
            head = get_snapshot(connection, "loans").sequence
            for sequence in range(1, head + 1):
                snapshot = get_snapshot(connection, "loans", sequence)
                rows = [row for _, row in read_rows(connection, snapshot)]
                counted = counts_of(as_frames(rows, snapshot.summary.types))
                summary = snapshot.summary
                assert (summary.outcomes, summary.present) == (counted.outcomes, counted.present)
                every_row = read_rows(connection, snapshot, with_erased=True)
                assert summary.erased == len(list(every_row)) - len(rows)
        if step == "withdraw" and head > 1:
            assert withdraw(idle_api).is_success
    assert idle_api.problems() == []


def test_an_erasure_rewrites_no_summary_and_its_counts_are_audited(idle_api, database):
    for loan in book(5):
        idle_api.store([loan])
    erase_here(database, book(5)[0]["application_id"])
    [event] = idle_api.everything("/audit", action="records.erased")
    assert [cover["view"] for cover in event["details"]["covers"]] == [
        *("applications", "erased_counts")
    ]
    change(database, "UPDATE erased_counts SET good = 0, bad = 0")
    assert idle_api.problems() == ["The row of erased_counts with id 1 was edited."]


def test_a_date_in_the_future_is_refused(live, commands):
    soon = tables.now() + timedelta(minutes=5)
    assert places(live.post_erase(before=soon.isoformat())) == [(None, "before")]
    assert "future" in commands.run("erase", "--before", "2204-11-01", succeeds=False).stderr
    assert live.get("/datasets/loans")["rows"] == 400


@pytest.mark.slow
def test_on_a_terminal_the_command_shows_the_counts_and_asks(live, commands):
    live.decide(approvable("a"), approvable("b"))

    def on_a_terminal(typed, *arguments):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        command = [*CSSVM, "erase", *arguments]
        ended = subprocess.run(
            command, stdin=terminal, env=commands.environment, capture_output=True, text=True
        )
        os.close(keyboard)
        os.close(terminal)
        return ended, [decision["erased"] for decision in live.everything("/decisions")]

    refused, erased = on_a_terminal(b"\n", "--before", tables.now().isoformat())
    assert "400 stored applications and 2 decisions" in refused.stdout
    assert (refused.returncode, erased) == (1, [False, False])
    assert on_a_terminal(b"y\n", "a")[1] == [True, False]
    assert on_a_terminal(b"", "b", "--yes")[1] == [True, True]


def test_the_retention_period_holds_for_a_data_set_at_every_door(
    idle_api, database, commands, shared_app, monkeypatch
):
    monkeypatch.setattr(shared_app[1], "retain_months", 25)
    commands.environment["CSSVM_RETAIN_MONTHS"] = "25"
    client = idle_api.client
    old = book(1)[0] | {"applied_at": "2015-01-01"}
    idle_api.store([old], "old")
    assert client.delete("/datasets/old").is_success
    for young in (None, f"{tables.now():%Y-%m-%d}", None):
        idle_api.store([old, old | {"application_id": "young", "applied_at": young}])
        assert refusal(withdraw(idle_api), 409)["code"] == "still_retained"
    refusal(client.delete("/datasets/loans"), 409)
    assert "25 months" in text(send(client, "/console/datasets/loans", confirm="loans"), 409)
    for action in ("delete", "withdraw"):
        said = commands.run("datasets", action, "loans", succeeds=False).stderr
        assert "--override-retention" in said
    assert count(database, tables.applications) == 6

    commands.run("datasets", "withdraw", "loans", "--override-retention")
    assert withdraw(idle_api, override_retention=True).is_success
    path = "/datasets/loans?override_retention=true"
    refusal(client.delete(path, headers=bearer(database, "modeller", "train")), 403)
    client.headers.update(bearer(database, "officer", "train", "erase", "audit"))
    assert client.delete(path).is_success
    events = idle_api.everything("/audit", action="dataset.deleted")
    assert [event["details"].get("override_retention") for event in events] == [None, True]
