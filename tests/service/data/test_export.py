import csv
import io

import pytest

from tests.service.support import approvable, book, declinable, expect, refusal

HOSTILE = ["=1+1", "+49 30", "-x", "@SUM(A1)", "'=kept", 'a,"b"\nc', "007", "1E5", "São", "7"]


def rows_of(response):
    """Bare cells as numbers, and quoted ones as text."""
    assert response.headers["content-type"] == "text/csv; charset=utf-8", response.text
    return list(csv.DictReader(io.StringIO(response.text), quoting=csv.QUOTE_NONNUMERIC))


def hostile_loans():
    return [
        {"application_id": text, "features": {"=name": text, "n": -12.5}, "realised_profit": -12.5}
        for text in HOSTILE
    ]


def test_exported_text_stays_text_and_numbers_stay_numbers(idle_api):
    idle_api.store(hostile_loans())
    rows = rows_of(idle_api.client.get("/datasets/loans/applications.csv"))
    expected = [f"'{text}" for text in HOSTILE[:5]] + HOSTILE[5:]
    assert [row["application_id"] for row in rows] == [row["'=name"] for row in rows] == expected
    assert {row["n"] for row in rows} == {row["realised_profit"] for row in rows} == {-12.5}
    for_excel = idle_api.client.get("/datasets/loans/applications.csv?excel=true").text
    assert for_excel.startswith("\ufeff")
    assert ["'007" in for_excel, "'1E5" in for_excel, "'7" in for_excel] == [True, True, False]
    refusal(idle_api.client.get("/datasets/other/applications.csv"), 404)


@pytest.mark.parametrize("excel", [False, True])
@pytest.mark.slow
@pytest.mark.postgres
def test_an_export_can_be_imported_again(idle_api, excel):
    loans = book(1100)
    for loan, text in zip(loans, HOSTILE, strict=False):
        loan["application_id"] = loan["features"]["purpose"] = text
    loans[1]["costs"] = {"misclassification": 5}
    for loan in loans:
        del loan["features"]["owns_home"]
    idle_api.store(loans[:1050])
    idle_api.store(loans[950:])
    file = idle_api.client.get("/datasets/loans/applications.csv", params={"excel": excel}).content
    idle_api.store(file, "again")
    assert idle_api.stored("again") == idle_api.stored()


@pytest.mark.postgres
def test_decisions_are_exported_with_their_review_and_outcome(live):
    approved, declined = live.decide(approvable("=1+1"), declinable("b"))
    expect(live.post_review(declined, "approve", "@checked"))
    live.post_outcomes(("=1+1", "bad", -12.5)).raise_for_status()
    first, second = rows_of(live.client.get("/decisions.csv"))
    assert (first["application_id"], first["expected_cost"]) == ("'=1+1", approved["expected_cost"])
    assert (first["outcome"], first["realised_profit"]) == ("bad", -12.5)
    assert (second["final_decision"], second["review_note"]) == ("approve", "'@checked")
    assert rows_of(live.client.get("/decisions.csv?decision=decline")) == [second]
