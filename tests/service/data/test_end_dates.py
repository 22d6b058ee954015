"""The day on which a loan ended, and applications that were not taken up."""

import io
from datetime import UTC, date, datetime

import polars as pl
import pytest

from service.core.application import Application
from service.core.errors import InvalidInput
from service.core.input_rules import InputRule
from service.data.reading.summary import Summary
from service.data.synthetic import as_known_on, with_end_dates
from service.privacy.subject_access import subject_access
from tests.service.support import (
    applicant,
    approvable,
    as_csv,
    batch_of,
    book,
    change,
    codes,
    expect,
    places,
    records_of,
)

SERVICING = """Ref,amount,Status,Opened,Closed
A,100,paid,15/01/2020,03/04/2022
B,200,lost,20/02/2020,05/06/2020
C,300,current,21/03/2021,31/12/9999
D,400,current,22/04/2021,still open
E,500,cancelled,23/05/2021,01/05/2021
F,600,paid,24/06/2021,
"""
OUTCOMES = {"good": ["paid"], "bad": ["lost"], "unknown": ["current"]}
MAPPING = OUTCOMES | {
    "id_column": "Ref",
    "outcome_column": "Status",
    "not_taken_up": ["cancelled"],
    "date_column": "Opened",
    "outcome_date_column": "Closed",
}
END_DATES = ["2022-04-03", "2020-06-05", None, None, None, None]


def open_book(rows=200):
    return as_known_on(with_end_dates(book(rows)), date(2022, 12, 31))


def loan(key="A", **fields):
    return {"application_id": key, "features": {"amount": 1}, "outcome": "bad"} | fields


def end_dates(loans):
    return [loan.get("outcome_at") for loan in loans]


def suggested(file, **options):
    warnings = batch_of(file, **options).warnings
    return {
        warning.code: warning.parameters["columns"]
        for warning in warnings
        if warning.code in ("looks_like_start_date", "looks_like_end_date")
    }


@pytest.mark.postgres
def test_a_servicing_file_is_stored_counted_and_exported(idle_api):
    reply = idle_api.store(SERVICING, **MAPPING)
    assert codes(reply["notices"]) == ["date_without_ending"]
    stored = idle_api.stored()
    assert end_dates(stored) == END_DATES
    summary = idle_api.get("/datasets/loans")
    assert summary["outcomes"] == {"good": 2, "bad": 1, "unknown": 2, "not_taken_up": 1}
    assert summary["with_outcome_at"] == 2
    assert "Not taken up" in idle_api.client.get("/console/datasets/loans").text

    idle_api.store(idle_api.client.get("/datasets/loans/applications.csv").text, "from-csv")
    idle_api.store(stored, "from-json")
    assert idle_api.stored("from-csv") == idle_api.stored("from-json") == stored


def test_the_next_file_needs_no_options_and_corrects_a_date(idle_api):
    idle_api.store(SERVICING, **MAPPING)
    idle_api.store(SERVICING.replace("05/06/2020", "25/06/2020"))
    assert end_dates(idle_api.stored())[:2] == ["2022-04-03", "2020-06-25"]
    assert idle_api.get("/datasets/loans")["with_outcome_at"] == 2


def test_typed_dates_in_parquet_are_read(idle_api):
    loans = open_book(30)
    file = io.BytesIO()
    pl.read_csv(as_csv(loans).encode(), try_parse_dates=True).write_parquet(file)
    idle_api.store(file.getvalue())
    assert end_dates(idle_api.stored()) == end_dates(loans)


def test_end_dates_are_ambiguous_unless_the_start_dates_show_the_order():
    assert end_dates(records_of(batch_of(SERVICING, **MAPPING))) == END_DATES
    with pytest.raises(InvalidInput, match="date_order"):
        batch_of(SERVICING, **MAPPING | {"date_column": None})


@pytest.mark.parametrize("send", [list, as_csv])
def test_an_impossible_end_date_is_refused(idle_api, send):
    loans = [
        loan("A", applied_at="2020-03-15T18:00:00", outcome_at="2020-03-15"),
        loan("B", applied_at="2020-03-15", outcome_at="2020-03-14"),
        loan("C", applied_at="2020-03-15", outcome_at="2999-01-02"),
    ]
    response = idle_api.post_data(send(loans))
    assert [field for _, field in places(response)] == ["outcome_at"] * 2
    assert "2020-03-14 is before the loan's start on 2020-03-15" in response.text
    assert "2999-01-02 is in the future" in response.text


def test_a_column_of_months_may_end_a_loan_in_its_first_month():
    file = "amount,outcome,applied_at,outcome_at\n1,good,2020-03-15,Mar-2020\n"
    assert end_dates(records_of(batch_of(file))) == ["2020-03-01"]
    with pytest.raises(InvalidInput, match="before the loan's start"):
        batch_of(file.replace("Mar", "Feb"))


def test_the_usual_words_for_an_open_loan_need_no_option():
    file = "amount,outcome\n1,Current\n2,OPEN\n3,active\n4,bad\n"
    assert batch_of(file).frame["outcome"].to_list() == [None, None, None, "bad"]
    assert batch_of(file, good=["Current"]).frame["outcome"][0] == "good"


def test_such_a_word_never_silently_loses_the_meaning_that_a_data_set_gave_it():
    file = "amount,outcome\n1,Current\n2,Late\n"
    known = batch_of(file, good=["Current", "Late"]).summary
    assert batch_of(file, known).frame["outcome"][0] == "good"
    with pytest.raises(InvalidInput, match="'Current' is not a known outcome"):
        batch_of(file, known, bad=["Late"])


def test_in_json_too_only_an_ended_loan_keeps_its_date(idle_api):
    loans = [
        loan("A", outcome_at="2020-01-31"),
        loan("B", outcome=None, outcome_at="2999-01-31"),
        loan("C", outcome="not_taken_up", outcome_at="2020-01-31"),
    ]
    [warning] = idle_api.store(loans)["notices"]
    assert warning["parameters"]["count"] == 2
    assert end_dates(idle_api.stored()) == ["2020-01-31", None, None]


def test_an_unknown_outcome_names_the_option_for_loans_not_taken_up():
    with pytest.raises(InvalidInput, match=r"'cancelled' is not a known outcome.*not_taken_up"):
        batch_of(SERVICING, **MAPPING | {"not_taken_up": []})


def test_a_feature_named_outcome_at_stays_a_feature(idle_api):
    known = Summary(rules={"outcome_at": InputRule("category")})
    [record] = records_of(batch_of("outcome,outcome_at\ngood,branch\n", known))
    assert record["features"] == {"outcome_at": "branch"}

    idle_api.store([loan(features={"outcome_at": "branch"})])
    before = idle_api.stored()
    idle_api.store(idle_api.client.get("/datasets/loans/applications.csv").text)
    assert idle_api.stored() == before


def test_an_export_keeps_that_feature_apart_from_the_end_date(idle_api):
    idle_api.store([loan(features={"outcome_at": "branch"}, outcome_at="2020-01-31")])
    idle_api.store(idle_api.client.get("/datasets/loans/applications.csv").text)
    [stored] = idle_api.stored()
    assert stored["outcome_at"] == "2020-01-31"
    assert stored["features"] == {"feature.outcome_at": "branch"}


def test_the_options_are_suggested_for_columns_of_dates():
    unmapped = MAPPING | {"date_column": None, "outcome_date_column": None}
    both = {"looks_like_start_date": ["Opened"], "looks_like_end_date": ["Closed"]}
    assert suggested(SERVICING, **unmapped) == both
    assert suggested(SERVICING, **unmapped, ignore=["Opened", "Closed"]) == both
    assert suggested(SERVICING, **MAPPING) == {}


def test_a_column_without_a_telling_name_is_suggested_by_its_dates():
    loans = open_book()
    for row in loans:
        row["features"] |= {"customer_since": "2015-06-30", "planned": "2999-01-31"}
    file = as_csv(loans).replace("outcome_at", "d2")
    assert suggested(file) == {"looks_like_end_date": ["d2"]}
    assert suggested(as_csv(book(50))) == {}


def test_rows_that_differ_only_in_their_end_date_are_no_duplicates():
    loans = [loan("A", outcome_at="2020-01-31"), loan("B", outcome_at="2020-02-28")]
    assert batch_of(as_csv(loans)).warnings == []


@pytest.mark.postgres
@pytest.mark.parametrize(("key", "value"), [("A", "NULL"), ("F", "'2022-01-31'")])
def test_the_audit_log_shows_an_edited_end_date(idle_api, database, key, value):
    idle_api.store(SERVICING, **MAPPING)
    assert idle_api.problems() == []
    change(database, f"UPDATE applications SET outcome_at = {value} WHERE application_id = '{key}'")
    [problem] = idle_api.problems()
    assert "was edited" in problem


@pytest.mark.postgres
def test_an_erasure_takes_the_end_date_and_the_counts(idle_api, database):
    idle_api.store(SERVICING, **MAPPING)
    with database.read() as connection:
        [held] = subject_access(connection, "A").applications
    assert held.outcome_at == "2022-04-03"
    idle_api.erase("A", "E")
    summary = idle_api.get("/datasets/loans")
    assert summary["outcomes"] == {"good": 1, "bad": 1, "unknown": 2}
    assert (summary["with_outcome_at"], summary["erased"]) == (1, 2)
    with database.read() as connection:
        left = connection.exec_driver_sql("SELECT outcome_at FROM applications").scalars()
        assert set(left) == {"2020-06-05", None}
    assert idle_api.problems() == []


def test_a_row_without_an_end_date_has_the_forms_that_were_hashed_before():
    fields = {"application_id", "features", "outcome", "costs", "applied_at", "realised_profit"}
    [record] = records_of(batch_of(as_csv([loan()])))
    assert record.keys() == Application(**loan()).model_dump().keys() == fields


def test_a_decision_keeps_an_end_date_and_does_not_use_it(live):
    ended = {"outcome": "bad", "outcome_at": "2020-01-31"}
    plain, with_ending = live.decide(applicant(), applicant() | ended)
    assert with_ending["score"] == plain["score"]
    stored = live.get(f"/decisions/{with_ending['decision_id']}")
    assert stored["application"].items() >= ended.items()
    assert live.replay(with_ending)["differences"] == []


@pytest.mark.slow
def test_applications_not_taken_up_count_in_no_training_or_back_test(api):
    api.store(book(), "without")
    lapsed = [row | {"outcome": "not_taken_up"} for row in book(100, seed=1)]
    api.store(book() + lapsed)
    without = api.train(dataset="without")
    version = api.train()
    assert version["metrics"]["auc"] == without["metrics"]["auc"]
    assert version["data"]["without_outcome"] == 0
    assert api.backtest(1, 2, dataset="loans")["result"]["rows"] == len(book())


def test_the_synthetic_book_hides_only_the_endings_that_are_still_to_come():
    truth = with_end_dates(book())
    for known, whole in zip(open_book(len(truth)), truth, strict=True):
        is_open = whole["outcome_at"] > "2022-12-31"
        assert known == (whole | {"outcome": None, "outcome_at": None} if is_open else whole)
    ages = (
        pl.DataFrame(truth)
        .group_by("outcome")
        .agg(days=(pl.col("outcome_at").str.to_date() - pl.col("applied_at").str.to_date()).mean())
    )
    mean_age = dict(ages.iter_rows())
    assert 1.5 * mean_age["bad"] < mean_age["good"]


@pytest.mark.postgres
def test_a_reported_end_date_is_covered_by_the_log_and_by_erasure(live, database):
    live.decide(approvable("A"), approvable("B"))
    today = datetime.now(UTC).date().isoformat()
    reports = [{"application_id": key, "outcome": "bad", "outcome_at": today} for key in "AB"]
    expect(live.client.post("/outcomes", json={"outcomes": reports}))
    live.erase("A")
    with database.read() as connection:
        [held] = subject_access(connection, "B").outcomes
        left = connection.exec_driver_sql("SELECT outcome_at FROM outcomes ORDER BY id")
        assert left.scalars().all() == [today[:7], today]
    assert held.outcome_at == today
    assert live.problems() == []
    change(database, "UPDATE outcomes SET outcome_at = '2020-01-31'")
    assert len(live.problems()) == 2


@pytest.mark.slow
def test_the_commands_write_a_book_and_suggest_their_own_flag(commands, tmp_path):
    written = commands.run("sample", "--rows", "200", "--as-of", "2022-12-31").stdout
    (tmp_path / "book.csv").write_text(written.replace("outcome_at", "ChgOffDate"))
    upload = ("import", "book.csv", "--dataset", "book")
    tried = commands.run(*upload, "--dry-run")
    assert "'ChgOffDate'. If so, name that column with the option --outcome-date" in tried.stderr
    commands.run(*upload, "--outcome-date-column", "ChgOffDate")
    ended = sum(map(bool, end_dates(open_book(200))))
    listed = commands.run("datasets", "list").stdout
    assert f"{200 - ended} unknown\t{ended} with an end date" in listed
