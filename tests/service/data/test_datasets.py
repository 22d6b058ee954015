import json

import pytest

from service.platform.db import tables
from tests.service.support import book, count, expect, places, refusal

FOUR = {"approve_good": -90, "approve_bad": 800, "decline_good": 5, "decline_bad": 5}


def row(key=None, **features):
    return {"application_id": key, "features": features or {"x": 1}}


@pytest.mark.postgres
def test_an_application_comes_back_as_it_was_stored(idle_api):
    sent = [
        {
            "application_id": "A-1",
            "features": {"amount": 5000, "purpose": "São Paulo", "income": None, "owner": True},
            "outcome": "good",
            "costs": costs,
            "applied_at": "2026-01-31",
            "realised_profit": 395.5,
        }
        | {"application_id": f"A-{number}"}
        for number, costs in enumerate(
            [{"gain": 420, "loss": 3750}, FOUR, {"misclassification": 7}]
        )
    ]
    assert idle_api.store(sent)["stored"] == 3
    assert idle_api.stored() == sent


@pytest.mark.postgres
def test_the_summary_counts_outcomes_and_missing_values(idle_api):
    idle_api.store(
        [
            {"features": {"n": 1, "c": "NA"}, "outcome": "good"},
            {"features": {"n": "NA", "c": "DE"}, "outcome": "bad"},
            {"features": {"n": "36", "c": None}},
        ]
    )
    summary = idle_api.get("/datasets/loans")
    assert (summary["rows"], summary["outcomes"]) == (3, {"good": 1, "bad": 1, "unknown": 1})
    assert summary["features"] == [
        {"name": "n", "type": "number", "missing": 1},
        {"name": "c", "type": "category", "missing": 1},
    ]
    assert idle_api.everything("/datasets") == [summary]
    assert len({loan["application_id"] for loan in idle_api.stored()}) == 3


@pytest.mark.postgres
def test_a_known_id_replaces_the_whole_application_and_keeps_its_place(idle_api):
    idle_api.store([row("007", x=1, old=1) | {"outcome": "bad"}, row("7", x=2)])
    idle_api.store([row("8", x=3), row("007", x=4)])
    stored = idle_api.everything("/datasets/loans/applications", limit=1)
    assert [(loan["application_id"], loan["features"]) for loan in stored] == [
        ("007", {"x": 4}),
        ("7", {"x": 2}),
        ("8", {"x": 3}),
    ]
    summary = idle_api.get("/datasets/loans")
    assert summary["outcomes"] == {"good": 0, "bad": 0, "unknown": 3}
    assert summary["features"] == [{"name": "x", "type": "number", "missing": 0}]


@pytest.mark.postgres
def test_the_same_id_in_two_data_sets_is_two_applications(idle_api):
    for name, x in (("a", 1), ("b", 2), ("a", 3), ("b", 4)):
        idle_api.store([row("1", x=x)], name)
    assert [idle_api.stored(name)[0]["features"]["x"] for name in "ab"] == [3, 4]


@pytest.mark.postgres
def test_paging_crosses_batches_and_imports_without_gaps(idle_api):
    loans = book(2300)
    idle_api.store(loans[:2100])
    idle_api.store(loans[1900:])
    assert idle_api.everything("/datasets/loans/applications", limit=700) == [
        loan | {"realised_profit": None} for loan in loans
    ]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"outcome": "repaid"}, "outcome"),
        ({"application_id": "first"}, "application_id"),
        ({"applied_at": "31/01/2026"}, "applied_at"),
        ({"features": {"x": [1]}}, "x"),
        ({"features": {}}, "features"),
        ({"cost": 3}, "cost"),
        ({"costs": {"gain": -1, "loss": 1}}, "gain"),
        ({"costs": {"gain": True, "loss": 1}}, "gain"),
        ({"costs": {"gain": 1, "loss": 1e300}}, "loss"),
        ({"costs": {"gain": 1}}, "costs"),
        ({"costs": {"gain": 1, "loss": 1, "misclassification": 1}}, "costs"),
        ({"costs": FOUR | {"approve_bad": 4}}, "costs"),
        ({"costs": FOUR | {"decline_good": -91}}, "costs"),
        ({"costs": {"misclassification": 1}}, "outcome"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(idle_api, database, change, field):
    assert places(idle_api.post_data([row("first"), row() | change])) == [(2, field)]
    assert count(database, tables.applications) == count(database, tables.datasets) == 0


def test_a_wrong_decision_may_cost_the_same_as_the_right_one(idle_api):
    assert idle_api.store([row() | {"costs": dict.fromkeys(FOUR, 5)}])["stored"] == 1


@pytest.mark.parametrize("path", ["/datasets/loans/applications", "/predict", "/train"])
def test_values_that_json_should_not_hold_are_refused_by_field(idle_api, path):
    def post(application):
        body = '{"applications": [%s]}' % application  # noqa: UP031
        return idle_api.client.post(
            path, content=body, headers={"Content-Type": "application/json"}
        )

    for value in ("NaN", "-Infinity", "1e999", "9" * 400, r'"\ud800"', r'"a\u0000"'):
        assert places(post(f'{{"features": {{"x": {value}}}}}')) == [(1, "x")]
        assert places(post(f'{{"features": {{"x": 1}}, "realised_profit": {value}}}')) == [
            (1, "realised_profit")
        ]
    for text in (r'"\ud800"', r'"\u0000"'):
        assert places(post(f'{{"features": {{"x": 1}}, "application_id": {text}}}')) == [
            (1, "application_id")
        ]
        assert places(post(f'{{"features": {{{text}: 1}}}}'))[0][0] == 1
    assert "not valid JSON" in refusal(post("{"))["detail"]
    assert post("[" * 100_000).status_code in (400, 422)


def test_later_uploads_are_read_by_the_types_already_known(idle_api):
    idle_api.store([row(n=1.5, c="a")])
    idle_api.store([row(n="2", c=3.0)])
    assert idle_api.stored()[1]["features"] == {"n": 2, "c": "3"}
    assert places(idle_api.post_data([row(n="many", c="b")])) == [(1, "n")]


def test_a_feature_gets_its_type_from_its_first_value(idle_api):
    assert "'c' has no values." in idle_api.store([row(x=1, c=None)])["warnings"]
    idle_api.store([row(x=2, c="car")])
    assert idle_api.get("/datasets/loans")["features"][1] == {
        "name": "c",
        "type": "category",
        "missing": 1,
    }


def test_doubtful_features_and_duplicate_rows_draw_warnings(idle_api):
    rows = [
        row(ref=f"K{i}X", number=i, opened=f"2024-01-{i % 9 + 1:02}", used=f"{i % 7}.5k", x=i % 3)
        for i in range(30)
    ]
    warnings = " ".join(idle_api.store(rows)["warnings"])
    for expected in (
        "'ref' looks like an id",
        "'number' looks like an id",
        "'opened' looks like a date",
        "'used' was read as a category",
    ):
        assert expected in warnings
    assert "'x'" not in warnings
    [duplicates] = idle_api.store([row(x=-1), row(x=-2), row(x=-1)], "other")["warnings"]
    assert "row 3 repeats row 1" in duplicates
    assert idle_api.store(book(), "clean")["warnings"] == []


def test_a_misspelt_feature_in_a_later_upload_draws_warnings(idle_api):
    idle_api.store([row("a", income=1)])
    new, absent = idle_api.store([row("b", incme=2)])["warnings"]
    assert new.startswith("'incme' is new")
    assert absent.startswith("'income' is no feature of this upload")


@pytest.mark.postgres
def test_deleting_a_data_set_removes_its_rows(idle_api, database):
    idle_api.store(book(1200))
    assert idle_api.client.delete("/datasets/loans").status_code == 204
    refusal(idle_api.client.get("/datasets/loans"), 404)
    refusal(idle_api.client.delete("/datasets/loans"), 404)
    assert count(database, tables.applications) == count(database, tables.imports) == 0


@pytest.mark.postgres
def test_a_data_set_under_a_job_or_a_version_cannot_be_deleted(trained):
    assert "Version 1" in refusal(trained.client.delete("/datasets/loans"), 409)["detail"]
    trained.store(book(), "other")
    expect(trained.post_train(dataset="other"), 202)
    refusal(trained.client.delete("/datasets/other"), 409)


def test_requests_that_cannot_be_read_say_what_to_send(idle_api):
    client = idle_api.client
    path = "/datasets/loans/applications"
    assert "Content-Type" in refusal(client.post(path, data={"a": "b"}), 415)["detail"]
    assert "Content-Type" in refusal(client.post("/predict", content=json.dumps({})))["detail"]
    assert places(idle_api.post_data([row()], id_colum="x")) == [(None, "id_colum")]
    assert places(idle_api.post_data([row()], "a%00b")) == [(None, "name")]
    assert places(client.get("/datasets?cursor=x")) == [(None, "cursor")]
    assert places(client.get("/datasets?limit=1001")) == [(None, "limit")]
    refusal(client.get("/nowhere"), 404)


def test_ignoring_an_applications_only_feature_is_refused(idle_api):
    assert places(idle_api.post_data([row(x=1, y=2), row(y=2)], ignore="y")) == [(2, "features")]


def test_accents_typed_either_way_are_one_category(idle_api):
    idle_api.store([row(city="S\u00e3o"), row(city="Sa\u0303o")])
    assert len({loan["features"]["city"] for loan in idle_api.stored()}) == 1


@pytest.mark.postgres
def test_a_repeated_upload_says_what_it_doubled_or_erased(idle_api):
    idle_api.store([row("a") | {"outcome": "bad"}, row(x=2)])
    reply = idle_api.store([row("a"), row(x=2)])
    doubled, erased = reply["warnings"]
    assert (reply["stored"], reply["replaced"]) == (2, 1)
    assert "stored twice" in doubled
    assert "without an outcome" in erased
