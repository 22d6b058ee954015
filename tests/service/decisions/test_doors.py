"""Every way of asking for a decision gives the same answer."""

import csv
import io
import json
import random
import re
from collections import Counter

import pytest

from service.core.iteration import no_progress
from service.data.reading.options import UploadOptions
from service.decisions.files import FileDecider
from tests.service.console.support import send, text
from tests.service.support import QUICK, as_csv, book, context_of, expect, flat, rule

ROWS = 500
ODD_ROWS = 100
POLICY = {
    "rules": [
        rule("business", "purpose in ('small_business', 'casino') and amount > 9000"),
        rule("stretched", "amount / income > 0.6", "refer"),
        rule("new_job", "years_employed < 0.3", if_unknown="fire"),
        rule("tenant", "owns_home == 'no' and probability_bad > 0.5", if_unknown="pass"),
    ],
    "adjust": {"gain": "0.9 * gain"},
    "limits": {"bad_approved": 0.3},
}


def made_odd(loan, rng):
    """With one of the slips that callers make."""
    features = loan["features"]
    name = rng.choice(list(features))
    changes = [
        {name: None},
        dict.fromkeys(rng.sample(list(features), rng.randint(5, 8))),
        {"purpose": rng.choice([features["purpose"].upper(), "Casino", " Small_Business "])},
        {"income": 0},
        {"term_months": 36_000},
    ]
    loan["features"] = features | rng.choice(changes)
    if rng.random() < 0.1:
        loan["costs"]["loss"] = 0


def by_predict(api, sent):
    return [(decision["decision"], decision["rule"]) for decision in api.decide(*sent)]


def by_inference(api, sent):
    rows = flat(sent)
    inputs = [
        {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": [r[name] for r in rows]}
        for name in rows[0]
    ]
    reply = expect(api.client.post("/v2/models/default/infer", json={"inputs": inputs}))
    outputs = {output["name"]: output["data"] for output in reply["outputs"]}
    assert any(map(json.loads, outputs["notices"]))
    return list(zip(outputs["decision"], outputs["rule"], strict=True))


def by_file(database, sent):
    decider = FileDecider(context_of(database), "default", None, dry_run=True)
    batch = decider.read(as_csv(sent).encode(), UploadOptions(), no_progress)
    [answer] = decider.decide(batch, no_progress)
    return [(decision.decision, decision.rule) for decision in answer.decisions]


def by_console(api, sent):
    keys = re.findall(r'for="(feature-\d+)">(\w+)', api.client.get("/console/try").text)

    def action(application):
        values = {key: application["features"][name] for key, name in keys}
        form = {key: "" if value is None else value for key, value in values.items()}
        page = text(send(api.client, "/console/try", **form, **application["costs"]))
        return re.search(r"The model would (\w+) it", page)[1]

    return list(map(action, sent))


def by_backtest(api):
    """Version 2 declines everybody, so the swaps are all that version 1 does not decline."""
    api.revise(policy={"rules": [rule("all", "probability_bad >= 0")]})
    job = api.backtest(1, 2, dataset="odd")
    swaps = csv.DictReader(io.StringIO(api.client.get(f"/jobs/{job['job_id']}/swaps.csv").text))
    return {swap["application_id"]: swap["first_decision"] for swap in swaps}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "svm"), list(enumerate([QUICK, {"kernel": "scorecard"}, {}])))
def test_all_doors_give_one_answer(api, database, seed, svm):
    rng = random.Random(seed)
    loans = book(ROWS, seed)
    for place, loan in enumerate(loans):
        loan["applied_at"] = "2020-01-01" if place < ROWS - ODD_ROWS else "2021-01-01"
    test_rows = loans[-ODD_ROWS:]
    for loan in test_rows[::2] + test_rows[1::4]:
        made_odd(loan, rng)
    api.store(loans)
    api.store(test_rows, "odd")
    metrics = api.train(svm=svm, policy=POLICY, refit=False)["metrics"]
    sent = [
        {key: test_row[key] for key in ("application_id", "features", "costs")}
        for test_row in test_rows
    ]

    answers = by_predict(api, sent)
    actions = [action for action, _ in answers]
    assert {("refer", "out_of_range"), ("refer", "policy_rule")} <= set(answers)
    assert {("decline", "policy_rule"), ("approve", "expected_cost")} <= set(answers)
    assert all(api.replay(decision)["matches"] for decision in api.everything("/decisions"))
    assert by_inference(api, sent) == answers
    assert by_file(database, sent) == answers
    assert by_console(api, sent) == actions
    swapped = by_backtest(api)
    assert [
        swapped.get(application["application_id"], "decline") for application in sent
    ] == actions

    counts = Counter(actions)
    assert metrics["rows"] == ODD_ROWS
    assert metrics["approval_rate"] == pytest.approx(counts["approve"] / ODD_ROWS)
    assert metrics["referral_rate"] == pytest.approx(counts["refer"] / ODD_ROWS)
