"""An upload without ids is stored once, unless its sender confirms the repeat."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from service.core.errors import Conflict
from service.platform.db import tables
from tests.service.console.support import filled_in, send, text
from tests.service.data.test_imports import import_with
from tests.service.support import as_csv, book, codes, count, expect, refusal
from tests.service.test_stored_databases import upgraded_service


def without_ids(loans):
    return [loan | {"application_id": None} for loan in loans]


LOANS = without_ids(book(20))


def rows_in(api):
    return api.get("/datasets/loans")["rows"]


def check_refused(response):
    assert refusal(response, 409)["code"] == "repeated_upload"


@pytest.mark.postgres
def test_the_same_rows_are_refused_in_any_order_or_form_until_confirmed(idle_api, database):
    idle_api.store(LOANS)
    idle_api.store(without_ids(book(20, seed=1)))
    check_refused(idle_api.post_data(LOANS[::-1]))
    check_refused(idle_api.post_data(as_csv(LOANS)))
    check_refused(idle_api.post_data(LOANS, ignore="purpose"))
    assert count(database, tables.applications) == 40
    assert codes(idle_api.store(LOANS, allow_repeat=True)["notices"]) == ["rows_without_id"]
    assert rows_in(idle_api) == 60


def test_rows_that_differ_or_replace_others_are_no_repeat(idle_api):
    *others, last = LOANS
    idle_api.store(LOANS)
    idle_api.store(LOANS, "elsewhere")
    idle_api.store([*others, last | {"features": last["features"] | {"amount": 1}}])
    idle_api.store([*others, last | {"outcome": None}])
    idle_api.store([*others, others[0]])
    idle_api.store([*others, others[1]])
    idle_api.store(book(20))
    assert idle_api.store(book(20))["replaced"] == 20


def test_one_row_without_an_id_makes_a_repeat_count(idle_api):
    mixed = [*book(5), LOANS[-1]]
    idle_api.store(mixed)
    check_refused(idle_api.post_data(mixed))


def test_a_preview_says_that_the_repeat_would_be_refused(idle_api):
    idle_api.store(LOANS)
    preview = expect(idle_api.post_data(LOANS, dry_run=True))
    assert codes(preview["notices"]) == ["repeated_upload"]
    confirmed = expect(idle_api.post_data(LOANS, dry_run=True, allow_repeat=True))
    assert codes(confirmed["notices"]) == ["rows_without_id"]


@pytest.mark.postgres
def test_a_retry_gets_its_first_reply_even_while_the_first_is_under_way(idle_api):
    def post(key):
        body = {"applications": LOANS}
        headers = {"Idempotency-Key": key}
        return idle_api.client.post("/datasets/loans/applications", json=body, headers=headers)

    with ThreadPoolExecutor(4) as pool:
        replies = [expect(response, 201) for response in pool.map(post, ["first"] * 4)]
    assert replies == [expect(post("first"), 201)] * 4
    check_refused(post("second"))
    assert rows_in(idle_api) == 20


@pytest.mark.postgres
@pytest.mark.parametrize("earlier", [0, 5])
def test_the_loser_of_a_race_between_two_copies_is_refused(idle_api, url, earlier):
    if earlier:
        idle_api.store(book(earlier), "new")
    with pytest.raises(Conflict) as raised:
        import_with(url, 3, lambda: idle_api.store(LOANS, "new"), LOANS)
    assert raised.value.code == "repeated_upload"
    assert idle_api.get("/datasets/new")["rows"] == earlier + 20


@pytest.mark.postgres
def test_an_upload_counts_for_as_long_as_any_of_its_rows_is_held(idle_api):
    idle_api.store(book(3, seed=2))
    idle_api.store(LOANS)
    import_id = idle_api.get("/datasets/loans")["last_import"]["id"]
    assert idle_api.client.delete(f"/datasets/loans/imports/{import_id}").status_code == 204
    idle_api.store(LOANS)
    first, *others = (row["application_id"] for row in idle_api.stored()[3:])
    idle_api.erase(first)
    check_refused(idle_api.post_data(LOANS))
    idle_api.erase(*others)
    idle_api.store(LOANS)


def test_each_training_keeps_its_inline_applications_apart(idle_api):
    loans = without_ids(book(200))
    for _ in range(2):
        expect(idle_api.post_train(applications=loans), 202)
    assert [dataset["rows"] for dataset in idle_api.everything("/datasets")] == [200, 200]


def test_a_reopened_form_stores_the_file_again_only_with_the_tick(idle_api):
    def upload(**more):
        fields = filled_in(idle_api.client.get("/console/upload?dataset=loans"))
        del fields["file"]
        files = {"file": ("book.csv", as_csv(LOANS))}
        return send(idle_api.client, "/console/upload", files, **fields, **more)

    text(upload())
    assert "unless you set “Store the same rows again”" in text(upload(), 409)
    assert rows_in(idle_api) == 20
    text(upload(allow_repeat="yes"))
    assert rows_in(idle_api) == 40


@pytest.mark.slow
def test_the_command_names_its_flag(idle_api, commands):
    (commands.folder / "book.csv").write_text(as_csv(LOANS))
    arguments = ("import", "book.csv", "--dataset", "loans")
    commands.run(*arguments)
    assert "--allow-repeat" in commands.run(*arguments, "--dry-run").stderr
    assert "--allow-repeat" in commands.run(*arguments, succeeds=False).stderr
    commands.run(*arguments, "--allow-repeat")
    assert rows_in(idle_api) == 40


@pytest.mark.slow
@pytest.mark.parametrize("schema", ["0001", "0008"])
def test_an_import_of_an_earlier_release_is_recognised(schema, url, tmp_path):
    with upgraded_service(schema, url, tmp_path) as (api, database):
        with database.read() as connection:
            first_import = connection.execute(
                tables.imports.select().order_by(tables.imports.c.id)
            ).first()
            rows = connection.execute(
                tables.applications.select().filter_by(import_id=first_import.id)
            ).mappings()
            fields = ("features", "outcome", "costs", "applied_at", "realised_profit")
            loans = [{name: row[name] for name in fields} for row in rows]
        # The file had some other applicant where the database has an erased one.
        check_refused(api.post_data([loan if loan["features"] else loans[0] for loan in loans]))
