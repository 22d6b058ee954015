"""The decoder of stored decisions."""

import json

import pytest
from sqlalchemy import select, text

from service.decisions.rows import APPLICATION, REPLY, salvaged_features, salvaged_reply
from tests.service.support import applicant, change, refusal

COSTS = {"approve_good": -1, "approve_bad": 2.5, "decline_good": 0, "decline_bad": 0}
EARLY_REPLY = {
    "rule": "expected_cost",
    "expected_costs": {"approve": 1.0, "decline": 0.0},
    "costs": COSTS,
    "cost_source": "request",
    "reasons": [{"feature": "income", "value": 5, "text": "Income (5) is too low."}],
    "warnings": ["A warning."],
}
DAMAGED = [
    ("reply", []),
    ("reply", {}),
    ("reply", EARLY_REPLY | {"costs": {"approve_good": 1}}),
    ("reply", EARLY_REPLY | {"costs_before_adjust": COSTS | {"approve_bad": "much"}}),
    ("reply", EARLY_REPLY | {"reasons": ["income"]}),
    ("application", None),
    ("application", {"features": {"amount": [1]}}),
    ("application", {"features": {}, "costs": None}),
    ("application", {"features": {}, "costs": {"gain": 1}}),
]


@pytest.fixture
def decision(live):
    return live.decide(applicant())[0]


def overwrite(database, column, value):
    kind = "TEXT" if database.is_sqlite else "JSON"
    statement = text(f"UPDATE decisions SET {column} = CAST(:value AS {kind})")
    change(database, statement.bindparams(value=json.dumps(value)))


def decoded(database):
    with database.read() as connection:
        return connection.execute(select(REPLY, APPLICATION)).mappings().one()


def test_an_early_reply_comes_in_todays_form_and_keeps_unknown_keys(decision, database):
    overwrite(database, "reply", EARLY_REPLY | {"later": [1]})
    reply = decoded(database)["reply"]
    assert (reply["reading"], reply["split"], reply["later"]) == (1, False, [1])
    assert reply["reasons"][0]["code"] == "income"
    assert [(notice["code"], notice["text"]) for notice in reply["notices"]] == [
        ("other", "A warning.")
    ]


@pytest.mark.postgres
def test_a_column_that_is_out_of_shape_is_none_and_its_decision_a_409(live, decision, database):
    whole = decoded(database)
    for column, value in DAMAGED:
        overwrite(database, column, value)
        assert decoded(database) == {**whole, column: None}, value
        refusal(live.client.get(f"/decisions/{decision['decision_id']}"), 409)
        overwrite(database, column, whole[column])


def test_all_that_the_standard_encoder_writes_is_read(decision, database):
    application = {"features": {"purpose": "\ud800", "amount": 10**30}}
    overwrite(database, "application", application)
    assert decoded(database)["application"] == application


def test_what_is_left_of_a_damaged_row_can_be_found_for_erasing():
    assert salvaged_features({"features": {"name": ["Ada"]}, "costs": 1}) == {"name": ["Ada"]}
    assert salvaged_features(None) == salvaged_features({"features": 1}) == salvaged_reply([]) == {}
