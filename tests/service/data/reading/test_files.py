import pytest

from service.platform.db import tables
from tests.service.support import as_csv, book, count, expect, places, refusal


def test_a_file_stores_the_same_rows_as_json_by_body_or_by_form(idle_api):
    loans = book(50)
    idle_api.store(loans, "json")
    idle_api.store("\ufeff" + as_csv(loans), "body")
    form = {"file": ("loans.csv", as_csv(loans))}
    expect(idle_api.client.post("/datasets/form/applications", files=form), 201)
    expected = idle_api.stored("json")
    for loan in expected:
        loan["features"]["owns_home"] = str(loan["features"]["owns_home"]).lower()
    assert idle_api.stored("body") == idle_api.stored("form") == expected


def test_one_file_can_hold_all_three_cost_forms(idle_api):
    idle_api.store(
        "x,outcome,gain,loss,approve_good,approve_bad,decline_good,decline_bad,misclassification_cost\n"
        "1,good,1,2,,,,,\n2,bad,,,-1,2,0,0.5,\n3,bad,,,,,,,9\n4,,,,,,,,\n"
    )
    assert [loan["costs"] for loan in idle_api.stored()] == [
        {"gain": 1, "loss": 2},
        {"approve_good": -1, "approve_bad": 2, "decline_good": 0, "decline_bad": 0.5},
        {"misclassification": 9},
        None,
    ]


def test_options_map_a_files_own_columns_and_outcomes(idle_api):
    idle_api.store(
        "Ref,Status,Day,G,L,P,Note,Branch\n007,Paid,2024-03-01,1,2,3,a,010\n"
        "7,Charged Off,,1,2,-2,b,20\n8,Current,,1,2,,c,20\n",
        id_column="Ref",
        outcome_column="Status",
        date_column="Day",
        gain_column="G",
        loss_column="L",
        profit_column="P",
        ignore="Note",
        category="Branch",
        good="Paid",
        bad=["Charged Off", "Default"],
        unknown="Current",
    )
    first, second, third = idle_api.stored()
    assert first == {
        "application_id": "007",
        "features": {"Branch": "010"},
        "outcome": "good",
        "costs": {"gain": 1, "loss": 2},
        "applied_at": "2024-03-01",
        "realised_profit": 3,
    }
    assert (second["application_id"], second["outcome"], third["outcome"]) == ("7", "bad", None)


def test_our_own_columns_never_become_features(idle_api):
    idle_api.store("Application ID,Outcome,loss,x\na,BAD,5,1\n", misclassification_column="loss")
    [stored] = idle_api.stored()
    assert (stored["application_id"], stored["outcome"]) == ("a", "bad")
    assert (stored["features"], stored["costs"]) == ({"x": 1}, {"misclassification": 5})


def test_na_is_missing_among_numbers_and_a_country_among_countries(idle_api):
    idle_api.store("n,country\n1,DE\nNA,NA\n")
    assert idle_api.stored()[1]["features"] == {"n": None, "country": "NA"}


@pytest.mark.parametrize("levels", [3, 1000])
def test_one_word_among_a_thousand_numbers_is_an_error_naming_the_cell(idle_api, levels):
    cells = [str(i % levels) for i in range(1000)]
    cells[500] = "abc"
    assert places(idle_api.post_data("\n".join(["amount", *cells]))) == [(502, "amount")]


def test_a_recurring_word_among_a_few_numbers_is_a_category(idle_api):
    warnings = idle_api.store("children\n" + "0\n1\n2\n3+\n" * 10)["warnings"]
    assert "'3+' made it a category" in " ".join(warnings)
    assert idle_api.get("/datasets/loans")["features"][0]["type"] == "category"


@pytest.mark.parametrize(
    ("text", "options", "place"),
    [
        ("a,b\n1,2\n\n3,4,5\n", {}, (4, None)),
        ('a,b\n"two\nlines",2\n3\n', {}, (4, None)),
        ('a,b\n1,2\n"open,3\n4,5\n', {}, (3, None)),
        ("a,a\n1,2\n", {}, (1, "a")),
        ("a,b\n1,2\n", {"id_column": "ID"}, (1, "ID")),
        ("a,BAD\n1,0\n", {"outcome_column": "BAD"}, (2, "BAD")),
        ("a,G,loss\n1,1,1\n1,-5,1\n", {"gain_column": "G"}, (3, "G")),
        ("a,application_id\n1,x\n2,x\n", {}, (3, "application_id")),
        ("a\n1\n1e999\n", {}, (3, "a")),
        ("a,b\n1,x\x00\n" + "2,y\n" * 30, {}, (2, "b")),
    ],
)
@pytest.mark.slow
def test_a_faulty_file_is_refused_by_line_and_column(idle_api, text, options, place):
    assert places(idle_api.post_data(text, **options)) == [place]
    assert idle_api.everything("/datasets") == []


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), ("a,b\n", "no applications")])
def test_a_file_with_nothing_to_read_says_why(idle_api, text, cause):
    assert cause in refusal(idle_api.post_data(text))["detail"]


def test_signs_of_a_misread_file_draw_warnings(idle_api):
    warnings = " ".join(idle_api.store("name,Realized Profit\na,1\nb,2\nTotal,3\n")["warnings"])
    for expected in (
        "outcome_column",
        "Row 4 looks like a total",
        "'Realized Profit' looks like an",
    ):
        assert expected in warnings


def test_a_dry_run_shows_how_each_column_was_read_and_stores_nothing(idle_api, database):
    idle_api.store("application_id,rate\na,1%\n")
    file = "Loans\nApplication ID;Rate;note;outcome\na;2,5%;x;good\nb;n/a;y;bad\n"
    events = count(database, tables.audit_events)
    preview = expect(idle_api.post_data(file, ignore="note", dry_run=True))
    assert (preview["stored"], preview["rows"], preview["replaced"]) == (0, 2, 1)
    assert (preview["file"]["separator"], preview["file"]["header_row"]) == ("semicolon", 2)
    assert [column["role"] for column in preview["columns"]] == [
        *("application_id", "feature", "ignored", "outcome")
    ]
    assert preview["columns"][1] == {
        "name": "rate",
        "role": "feature",
        "type": "number",
        "notation": "decimal comma, percent, as a fraction",
        "missing": 1,
        "examples": [{"cell": "2,5%", "value": 0.025}, {"cell": "n/a", "value": None}],
    }
    assert expect(idle_api.post_data(book(3), "new", dry_run=True))["rows"] == 3
    assert (count(database, tables.applications), count(database, tables.audit_events)) == (
        1,
        events,
    )


def test_each_unmapped_outcome_is_named_once(idle_api):
    file = "x,outcome\n" + "1,paid\n" * 1200 + "2,late\n"
    assert places(idle_api.post_data(file)) == [(2, "outcome"), (1202, "outcome")]
