import pytest

from service.platform.db import tables
from tests.service.support import (
    applicant,
    approvable,
    book,
    change,
    count,
    declinable,
    expect,
    places,
    refusal,
)


def outcome_of(api, decision):
    stored = api.get(f"/decisions/{decision['decision_id']}")["outcome"]
    return stored and (stored["outcome"], stored["realised_profit"])


@pytest.mark.postgres
def test_an_outcome_attaches_to_the_latest_approval_a_reviewers_too(live):
    early, late, declined, overridden, withdrawn = live.decide(
        approvable("a"), approvable("a"), declinable("a"), declinable("b"), approvable("b")
    )
    expect(live.post_review(overridden, "approve"))
    expect(live.post_review(withdrawn, "decline", reasons=["Withdrawn"]))
    assert expect(live.post_outcomes(("a", "good", 12.5), ("b", "bad")))["stored"] == 2
    found = [
        outcome_of(live, decision) for decision in (early, late, declined, overridden, withdrawn)
    ]
    assert found == [None, ("good", 12.5), None, ("bad", None), None]

    live.decide(approvable("a"))  # a new quote does not make the same report a new one
    again = expect(live.post_outcomes(("a", "good", 12.5), ("b", "bad", -700)))
    assert again == {"stored": 1, "corrected": 1, "unchanged": 1, "warnings": []}
    assert outcome_of(live, overridden) == ("bad", -700)
    assert "negative" in expect(live.post_outcomes(("b", "bad", 700)))["warnings"][0]


def test_one_faulty_outcome_stops_them_all(live, database):
    live.decide(approvable("007"), declinable("declined"))
    response = live.post_outcomes(("007", "bad"), ("declined", "bad"), (7, "bad"), ("007", "good"))
    assert places(response) == [(row, "application_id") for row in (2, 3, 4)]
    assert places(live.post_outcomes(("007", "good"), ("007", "late"))) == [(2, "outcome")]
    refusal(live.post_outcomes(("007", "good"), model="other"), 404)
    assert count(database, tables.outcomes) == 0


@pytest.mark.postgres
def test_an_import_leaves_out_damaged_decisions_and_says_so(live, database):
    live.decide(*map(approvable, "abc"))
    expect(live.post_outcomes(("a", "good"), ("b", "good"), ("c", "bad")))
    change(database, "UPDATE decisions SET reply = '{}' WHERE application_id = 'a'")
    change(database, "UPDATE decisions SET application = '{}' WHERE application_id = 'b'")
    stored = expect(live.client.post("/datasets/next/outcomes", json={}), 201)
    assert [loan["application_id"] for loan in live.stored("next")] == ["c"]
    [left_out] = [notice for notice in stored["notices"] if notice["code"] == "damaged_loans"]
    assert left_out["text"].startswith("2 of the loans")
    change(database, "UPDATE decisions SET reply = '{}'")
    refused = refusal(live.client.post("/datasets/next/outcomes", json={}), 409)
    assert refused["code"] == "damaged_loans"


@pytest.mark.slow
@pytest.mark.postgres
def test_outcomes_feed_the_next_training(api):
    def feed(name, **body):
        return api.client.post(f"/datasets/{name}/outcomes", json=body)

    def branched(loans):
        return [x | {"features": x["features"] | {"branch": i % 3}} for i, x in enumerate(loans)]

    api.store(branched(book()), ignore="debt_ratio", category="branch")
    api.train()
    refusal(feed("loans"), 409)
    new = branched([*book(40, seed=1), applicant() | {"application_id": "costless"}])
    approved = {e["application_id"] for e in api.decide(*new) if e["decision"] == "approve"}
    ended = [loan for loan in new if loan["application_id"] in approved]
    expect(api.post_outcomes(*((x["application_id"], x.get("outcome", "bad"), 5) for x in ended)))
    for replaced in (0, len(ended)):
        stored = expect(feed("loans"), 201)
        assert (stored["stored"], stored["replaced"]) == (len(ended), replaced)
        assert stored["warnings"] == [
            "1 loans came without costs, and carry those that the model estimated."
        ]
    for sent, kept in zip(ended[:-1], api.stored()[400:-1], strict=True):
        features = sent["features"] | {"branch": str(sent["features"]["branch"])}
        del features["debt_ratio"]
        assert kept == sent | {"features": features, "realised_profit": 5}
    assert api.train()["data"]["rows"] == 400 + len(ended)

    expect(feed("fresh", ignore=["amount"]), 201)
    types = {feature["name"]: feature["type"] for feature in api.get("/datasets/fresh")["features"]}
    assert (types["branch"], "amount" in types) == ("category", False)
