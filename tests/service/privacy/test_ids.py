"""Ids with padding or in another case, and ids in free text."""

import pytest
from sqlalchemy import event, update

from service.core.fields import PADDING
from service.core.mentions import blanked
from service.data.application_ids import naming_nobody, with_padded
from service.platform.db import tables
from service.platform.db.engine import prefer_indexes
from tests.service.support import approvable, book, change, codes, expect, places, rule


def loan(key):
    return book(1)[0] | {"application_id": key}


def test_every_route_trims_an_id(live):
    [plain] = live.decide(approvable(" A-1\t"))
    keyed = {"applications": [approvable("A-1\u00a0")]}
    response = live.client.post("/predict", json=keyed, headers={"Idempotency-Key": "k"})
    assert plain["application_id"] == expect(response)["decisions"][0]["application_id"] == "A-1"
    live.store([loan("A-1 ")], "padded")
    assert live.stored("padded")[0]["application_id"] == "A-1"
    expect(live.post_outcomes(("A-1  ", "good")))
    assert len(live.everything("/decisions", application_id=" A-1")) == 2
    assert places(live.post_predict(approvable("  "))) == [(1, "application_id")]
    assert live.erase("A-1 ")["decisions"] == 2


@pytest.mark.parametrize("stored", ["PAD-41  ", f"{PADDING}PAD-41"], ids=["after", "before"])
@pytest.mark.postgres
def test_an_id_that_was_stored_with_padding_is_found_everywhere(live, database, stored):
    [decision] = live.decide(approvable("PAD-41"))
    live.store([loan("PAD-41")], "padded")
    for table in (tables.decisions, tables.applications):
        change(
            database, update(table).filter_by(application_id="PAD-41").values(application_id=stored)
        )

    assert len(live.everything("/decisions", application_id="PAD-41")) == 1
    assert live.replay(decision)["matches"]
    assert expect(live.post_outcomes((stored, "good")))["stored"] == 1
    assert expect(live.post_outcomes(("PAD-41", "good")))["unchanged"] == 1
    assert live.client.delete("/outcomes?application_id=PAD-41").status_code == 204
    assert live.store([loan(stored)], "padded")["replaced"] == 1
    held = live.get("/subject-access", application_id="PAD-41")
    assert [len(held[name]) for name in ("applications", "decisions", "outcomes")] == [2, 1, 2]
    expect(live.post_outcomes(("PAD-41", "good")))
    live.store([loan("PAD-41")], "plain")
    assert expect(live.client.post("/datasets/plain/outcomes", json={}), 201)["replaced"] == 1
    erased = live.erase("PAD-41")
    assert (erased["applications"], erased["decisions"], erased["unknown_ids"]) == (2, 1, [])


@pytest.mark.parametrize("table", [tables.applications, tables.decisions], ids=str)
@pytest.mark.postgres
def test_padded_ids_are_found_by_their_index(database, table):
    asked = []
    with database.read() as connection:
        prefer_indexes(connection)
        event.listen(connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        with_padded(connection, table, ["a", "b"])
        [(statement, parameters)] = asked
        explain = "EXPLAIN QUERY PLAN" if database.is_sqlite else "EXPLAIN"
        plan = connection.exec_driver_sql(f"{explain} {statement}", parameters).all()
    assert f"ix_{table.name}_padded_id" in str(plan)


@pytest.mark.parametrize(("held", "asked"), [("Ab-1", "aB-1"), ("MÜLLER-1", "müller-1")])
@pytest.mark.postgres
def test_an_unknown_id_is_named_with_one_in_another_case(live, commands, held, asked):
    live.decide(approvable(held), approvable("b"))
    erased = live.erase(asked, "b", "nobody")
    assert (erased["decisions"], erased["unknown_ids"]) == (1, [asked, "nobody"])
    assert codes(erased["notices"]) == ["nothing_held"] * 2
    assert erased["notices"][1]["parameters"]["held"] == held
    assert "nobody" not in str(live.everything("/audit"))
    assert held in commands.run("erase", asked, succeeds=False).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a-1's case, A-1/A-10, xA-1", "#'s case, #/A-10, xA-1"),
        ("Doe, Jane and (#7001)", "# and (#)"),
        ("In 2026 a loan of 12345, not 12345.50", "In 2026 a loan of #, not 12345.50"),
        ("a-1_scan.pdf, A-1-B and A-1-C", "#_scan.pdf, A-1-B and #-C"),
    ],
)
def test_only_whole_ids_are_blanked_and_no_ordinary_word(text, expected):
    ids = {"a-1", "doe, jane", "#7001", "2026", "a", "loan", "12345"}
    assert blanked(text, ids, "#", kept={"A-1-B"}) == expected


@pytest.mark.postgres
def test_other_peoples_reviews_lose_only_ids_that_are_really_erased(live):
    *_, other = live.decide(*map(approvable, ["A-1042", "A-1042-2", "25000", "B-1"]))
    note = "Like A-1042 and A-1042-2: fraud, and below 25000"
    expect(live.post_review(other, "approve", note))

    def stored_note():
        return live.get(f"/decisions/{other['decision_id']}")["reviews"][0]["note"]

    assert "reviews" not in live.erase("a-1042", "fraud", "25000")
    assert live.erase("A-1042", dry_run=True)["reviews"] == 1
    assert stored_note() == note
    assert live.erase("A-1042")["reviews"] == 1
    assert stored_note() == "Like (erased) and A-1042-2: fraud, and below 25000"
    assert live.problems() == []


@pytest.mark.postgres
def test_a_reason_keeps_its_words_amounts_and_dates(live, database):
    live.decide(*map(approvable, ["casino", "25000", "2026-03", "Zq-7731", "104882"]))
    with database.read() as connection:
        kept = naming_nobody(connection, "No casino, 25000 from 2026-03; see ZQ-7731 and 104882")
    assert kept == "No casino, 25000 from 2026-03; see (an application) and (an application)"


@pytest.mark.postgres
def test_a_versions_texts_may_name_no_applicant(live):
    live.decide(approvable("A-1042"), approvable("20000"), approvable("casino"))
    texts = {
        "labels": {"income": "Income of a-1042"},
        "reason_codes": {"income": {"code": "1", "text": "Like A-1042."}},
        "special_values": {"income": {"-1": "As A-1042"}},
        "policy": {"rules": [rule("r", "amount < 2000", reason="See A-1042")]},
    }
    for option, value in texts.items():
        [(_, field)] = places(live.post_train(**{option: value}))
        assert field.startswith(option)
    harmless = rule("r", "amount < 2000", reason="No casino, and no income below 20000")
    expect(live.post_train(policy={"rules": [harmless]}), 202)
