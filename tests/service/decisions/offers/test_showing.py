"""Offers in the decision log, the notice, the console, the commands and /v2."""

import csv
import io
import json
from string import Template

import pytest
from sqlalchemy import select, update

from service.decisions.letters import write_letter
from service.platform.db import tables
from tests.service.console.support import MARKUP, filled_in, finished, text
from tests.service.decisions.offers.support import (
    FORMULA,
    OFFERS,
    with_offers,
)
from tests.service.privacy.planted import post_with_key
from tests.service.support import (
    as_csv,
    book,
    change,
    expect,
    new_applications,
    rule,
    stored_bytes,
)


@pytest.mark.postgres
def test_offers_are_stored_replayed_and_erased(offering, database, url):
    api = offering
    applications = new_applications(40)
    for application in applications:
        application["features"]["amount"] += 0.123456
    reply = expect(post_with_key(api, "/predict", "key", json={"applications": applications}))
    [(sent, decision), (_, other), *_] = with_offers(applications, reply["decisions"])
    planted = json.dumps(decision["offers"][0]["costs"]["gain"]).encode()
    path = f"/decisions/{decision['decision_id']}"
    assert api.get(path)["offers"] == decision["offers"]
    held = api.get("/subject-access", application_id=sent["application_id"])
    assert held["decisions"][0]["offers"] == decision["offers"]
    logged = csv.DictReader(io.StringIO(api.client.get("/decisions.csv").text))
    cells = {row["decision_id"]: row["offers"] for row in logged}
    assert json.loads(cells[decision["decision_id"]]) == decision["offers"]
    assert api.client.get("/decisions.xlsx").is_success
    assert api.replay(decision)["matches"]

    assert planted in stored_bytes(url)
    api.erase(sent["application_id"])
    assert planted not in stored_bytes(url)
    assert "offers" not in api.get(path)

    its_row = tables.decisions.c.decision_id == other["decision_id"]
    with database.read() as connection:
        reply = connection.scalar(select(tables.decisions.c.reply).where(its_row))
    reply["offers"][0]["costs"]["gain"] += 1
    change(database, update(tables.decisions).where(its_row).values(reply=reply))
    assert api.replay(other)["differences"] == ["offers"]


def test_trying_an_application_in_the_console_shows_its_offers(offering):
    applications = [{"features": sent["features"]} for sent in new_applications(20)]
    [(sent, decision), *_] = with_offers(applications, offering.decide(*applications))
    form = filled_in(offering.client.get("/console/try?model=default"))
    for place, name in enumerate(form["names"].split()):
        value = sent["features"][name]
        form[f"feature-{place}"] = "" if value is None else str(value).lower()
    shown = text(offering.client.post("/console/try?model=default", data=form))
    assert "would approve the application with any one of these changes" in shown
    assert all(f"{offer['probability_bad']:.1%}" in shown for offer in decision["offers"])


def test_the_inference_protocol_gives_offers(offering):
    applications = [{"features": sent["features"]} for sent in new_applications(20)]
    expected = [decision.get("offers", []) for decision in offering.decide(*applications)]
    inputs = [
        {
            "name": name,
            "datatype": "BYTES",
            "shape": [len(applications)],
            "data": [json.dumps(sent["features"][name]).strip('"') for sent in applications],
        }
        for name in applications[0]["features"]
    ]
    outputs = expect(offering.client.post("/v2/models/default/infer", json={"inputs": inputs}))
    [offers] = [output["data"] for output in outputs["outputs"] if output["name"] == "offers"]
    assert any(expected)
    assert list(map(json.loads, offers)) == expected
    assert "offers" in offering.client.get("/v2/models/default").text
    assert "offers" not in offering.client.get("/v2/models/default/versions/1").text


def test_the_notice_gives_the_terms_alone_until_somebody_reviews(api, database):
    loans = book()
    for loan in loans:
        loan["features"]["interest_rate"] = f"{100 * loan['features']['interest_rate']:.1f}%"
    api.store(as_csv(loans))
    rules = [rule("dear", "amount > 9000 or interest_rate < 0.11")]
    policy = {"offers": OFFERS, "rules": rules}
    api.train(cost_formula=FORMULA, policy=policy, labels={"amount": MARKUP})
    terms = {"amount": 10_001, "interest_rate": 0.1, "term_months": 36}
    sent = {"features": loans[0]["features"] | terms, "costs": {"gain": 4321, "loss": 17}}
    [decision] = api.decide(sent)
    path = f"/decisions/{decision['decision_id']}"
    offers = (
        "We could approve your application on other terms, if nothing else in it changes:\n\n"
        f"- {MARKUP}: 7500.75; Interest rate: 12%\n- {MARKUP}: 5000.5; Interest rate: 12%"
    )
    assert f".\n\n{offers}\n\nIf you have" in api.client.get(f"{path}/letter").text
    own_template = Template("$offers|$reasons")
    letter = write_letter(database, own_template, decision["decision_id"])
    assert letter.startswith(f"{offers}|1. ")
    assert letter.count("We could approve") == 1
    page = api.client.get(f"/console{path}")
    assert f"{MARKUP}: 7500.75; interest_rate: 0.12" in text(page)
    assert "<img" not in page.text

    expect(api.post_review(decision, "decline", reasons=["Income could not be confirmed"]))
    assert "other terms" not in api.client.get(f"{path}/letter").text
    assert "no longer in the notice" in text(api.client.get(f"/console{path}"))


@pytest.mark.slow
def test_the_console_and_the_commands_take_and_show_offers(trained, commands):
    flags = ["--gain", FORMULA["gain"], "--loss", FORMULA["loss"]]
    lines = [f"{name}={formula}" for name in OFFERS for formula in OFFERS[name]]
    for line in lines:
        flags += ["--offer", line]
    shown = commands.run("models", "revise", "default", "1", *flags).stdout
    assert "declined test rows get an offer" in shown
    expect(trained.post_activate(2))
    (commands.folder / "new.csv").write_text(as_csv(new_applications(30)))
    decided = list(csv.DictReader(io.StringIO(commands.run("predict", "new.csv").stdout)))
    assert {row["decision"] for row in decided if row["offers"]} == {"decline"}

    for path in ("/console/models/default/versions/2", "/models/default/versions/2/report"):
        shown = text(trained.client.get(path))
        assert "0.75 * amount" in shown
        assert shown.count("only seen the terms that borrowers chose") == 1

    path = "/console/models/default/versions/2/revise"
    form = filled_in(trained.client.get(path))
    assert sorted(form["offers"].splitlines()) == sorted(lines)
    assert "FEATURE=FORMULA" in text(trained.client.post(path, data=form | {"offers": "half"}), 422)
    refused = trained.client.post(path, data=form | {"offers": "amount=amount / 0"})
    assert "“Offers”" in text(refused, 422)
    finished(trained, trained.client.post(path, data=form | {"offers": "amount = 0.9 * amount"}))
    assert trained.get("/models/default/versions/3")["policy"]["offers"] == {
        "amount": ["0.9 * amount"]
    }
