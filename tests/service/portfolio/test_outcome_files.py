"""Reporting outcomes from a servicing system's file."""

import io

import polars as pl
import pytest
from sqlalchemy import select

from service.core.errors import InvalidInput
from service.platform.db import tables
from service.portfolio import outcome_checks
from service.portfolio.outcome_files import report_file
from service.portfolio.schemas import OutcomeFileOptions
from tests.service.console.support import MARKUP, send, text
from tests.service.support import (
    approvable,
    bearer,
    codes,
    count,
    declinable,
    expect,
    places,
    refusal,
    stored_bytes,
)

BOOK = """Loan book;;;;;;
Loan no;Borrower;Status;Closed;Net result;Note;Note
007;Planted name;Paid off;28.02.2025;1.250,50;;
008;B;Charged off;03.04.2025;-4.000,00;;
009;C;Current;;310,00;;
010;D;;;;;
011;E;Cancelled;;0,00;;
"""
NAMES = {
    "id_column": "Loan no",
    "outcome_column": "Status",
    "outcome_date_column": "Closed",
    "profit_column": "Net result",
    "good": ["Paid off"],
    "bad": ["Charged off"],
    "not_taken_up": ["Cancelled"],
}
STORED = [
    ("007", "good", "2025-02-28", 1250.5),
    ("008", "bad", "2025-04-03", -4000),
    ("011", "not_taken_up", None, None),
]


@pytest.fixture
def lender(live):
    ids = ["007", "008", "009", "010", "011"]
    live.decide(*(approvable(key) | {"applied_at": "2024-06-01"} for key in ids), declinable("012"))
    return live


@pytest.fixture
def report(lender, context):
    def call(file, **options):
        data = file.encode() if isinstance(file, str) else file
        return report_file(context, OutcomeFileOptions(**options), data)

    return call


def stored(database):
    columns = tables.outcomes.c["application_id", "outcome", "outcome_at", "realised_profit"]
    with database.read() as connection:
        return connection.execute(select(*columns).order_by(tables.outcomes.c.id)).all()


@pytest.mark.postgres
def test_a_whole_book_stores_only_its_endings_and_only_once(lender, report, database, url):
    first = report(BOOK, **NAMES)
    assert (first.stored, first.open, first.skipped) == (3, 2, 0)
    again = report(BOOK, **NAMES)
    assert (again.stored, again.unchanged) == (0, 3)
    assert stored(database) == STORED
    assert b"Planted name" not in stored_bytes(url)


def test_a_dry_run_stores_nothing_and_suggests_the_column_of_dates(report, database):
    preview = report(BOOK, **NAMES | {"outcome_date_column": None}, dry_run=True)
    assert (preview.stored, preview.would_store) == (0, 3)
    assert preview.outcomes == {"bad": 1, "good": 1, "not_taken_up": 1}
    assert "looks_like_end_date" in codes(preview.notices)
    assert {column.name: column.role for column in preview.columns}["Borrower"] == "ignored"
    assert stored(database) == []


def test_other_loans_stop_the_file_unless_they_are_skipped(report, database):
    file = "application_id,outcome\n007,good\n8,bad\n012,bad\nstranger,open\n"
    with pytest.raises(InvalidInput) as refused:
        report(file)
    assert [fault.row for fault in refused.value.faults] == [3, 4]
    assert "unmatched_loans" in codes(refused.value.notices)
    assert stored(database) == []

    reported = report(file, skip_unmatched=True)
    assert (reported.stored, reported.skipped) == (1, 2)
    rows = {notice.key: notice.parameters["rows"] for notice in reported.notices}
    assert rows == {"loans_skipped": "3", "loans_skipped.not_approved": "4"}


def test_a_key_that_reads_no_decisions_learns_no_verdict_and_no_start(lender, database):
    lender.decide(approvable("013"))
    lender.client.headers.update(bearer(database, "modeller", "train"))
    file = b"application_id,outcome\n8,bad\n012,bad\n"
    for query in ("skip_unmatched=true", "skip_unmatched=true&dry_run=true"):
        [warning] = expect(lender.client.post(f"/outcomes?{query}", content=file))["notices"]
        assert warning["parameters"]["rows"] == "2, 3"

    response = lender.post_outcomes(*((key, "bad", None, "2020-02-02") for key in ("007", "013")))
    with_applied_at, without = refusal(response)["errors"]
    assert with_applied_at["message"] == without["message"]
    assert "2024-06-01" not in response.text


def test_a_later_file_takes_back_nothing_that_it_does_not_state(report, database):
    report(BOOK, **NAMES)
    reported = report("application_id,outcome\n007,good\n008,Current\n")
    assert (reported.stored, reported.unchanged) == (0, 1)
    assert codes(reported.notices) == ["outcome_kept"]
    assert report("application_id,outcome\n007,bad\n").corrected == 1
    assert stored(database) == [*STORED, ("007", "bad", None, None)]


@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("009;C;Late;;;;", "Status"),
        (";C;Paid off;28.02.2025;1,00;;", "Loan no"),
        ("007;C;Paid off;28.02.2025;1,00;;", "Loan no"),
        ("009;C;Paid off;28.02.2024;1,00;;", "Closed"),
        ("009;C;Paid off;soon;1,00;;", "Closed"),
        ("009;C;Cancelled;;1,00;;", "Net result"),
    ],
)
def test_a_fault_names_its_line_and_column(report, database, line, column):
    with pytest.raises(InvalidInput) as refused:
        report(BOOK.replace("009;C;Current;;310,00;;", line), **NAMES)
    assert [(fault.row, fault.field) for fault in refused.value.faults] == [(5, column)]
    assert stored(database) == []


def test_only_new_outcomes_count_against_the_limit(report, monkeypatch):
    monkeypatch.setattr(outcome_checks, "MAX_NEW_OUTCOMES", 2)
    with pytest.raises(InvalidInput, match="3 new outcomes"):
        report(BOOK, **NAMES)
    assert report(BOOK.partition("009")[0], **NAMES).stored == 2
    assert report(BOOK, **NAMES).stored == 1


def test_a_file_without_our_columns_is_told_the_options(report):
    with pytest.raises(InvalidInput) as refused:
        report(BOOK)
    assert codes(refused.value.notices) == ["no_ids", "no_outcomes"]


def test_the_api_takes_a_file_and_answers_its_retry(lender, database):
    file = io.BytesIO()
    pl.DataFrame({"application_id": ["007", "008"], "outcome": [0, 1]}).write_parquet(file)
    request = {"content": file.getvalue(), "headers": {"Idempotency-Key": "march"}}
    first = expect(lender.client.post("/outcomes?good=0&bad=1", **request))
    assert first["stored"] == 2
    assert expect(lender.client.post("/outcomes?good=0&bad=1", **request)) == first
    refusal(lender.client.post("/outcomes?model=other", content=b"a"), 404)

    body = {"outcomes": [{"application_id": "009", "outcome": "good"}]}
    assert places(lender.client.post("/outcomes?dry_run=true", json=body)) == [(None, "dry_run")]
    assert count(database, tables.outcomes) == 2


def test_the_console_previews_a_file_and_stores_it(lender, database):
    def submit(**more):
        fields = NAMES | more
        file = {"file": ("book.csv", BOOK.replace("Borrower", MARKUP))}
        return send(lender.client, "/console/models/default/outcomes", file, **fields)

    preview = submit(dry_run="true")
    assert "Would store 3 outcomes" in text(preview)
    assert MARKUP in text(preview)
    assert "<img" not in preview.text
    assert "\u201cGood\u201d" in text(submit(good=""), 422)
    assert "Stored 3 outcomes" in text(submit())
    assert stored(database) == STORED


@pytest.mark.slow
@pytest.mark.postgres
def test_the_command_takes_more_rows_than_json_may_have(live, database, commands, tmp_path):
    ids = [f"loan-{number}" for number in range(10_050)]
    for part in (ids[:10_000], ids[10_000:]):
        live.decide(*map(approvable, part))
    file = tmp_path / "book.csv"
    pl.DataFrame({"application_id": [*ids, "other"], "outcome": "good"}).write_csv(file)
    command = "models", "report-outcomes", "default", str(file)
    assert "--skip-unmatched" in commands.run(*command, succeeds=False).stderr
    assert "Would store 10,050" in commands.run(*command, "--skip-unmatched", "--dry-run").stdout
    assert "Stored 10,050" in commands.run(*command, "--skip-unmatched").stdout
    live.erase(ids[-1])
    assert live.problems() == []
