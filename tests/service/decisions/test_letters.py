"""The notice to a declined applicant."""

import csv
import io
from datetime import datetime

import pytest
from sqlalchemy import select, update

from service.core.errors import InvalidInput
from service.decisions.earlier_reasons import BY_POLICY
from service.decisions.letters import load_letter_template
from service.platform.db.tables import decisions, now, reviews
from service.settings import Settings
from tests.service.console.support import MARKUP, filled_in, send, text
from tests.service.support import approvable, bearer, change, declinable, expect, refusal, rule


def get_letter(api, decision):
    return api.client.get(f"/decisions/{decision['decision_id']}/letter")


def why_none(api, decision):
    return refusal(get_letter(api, decision), 409)["detail"]


def store_as(database, decision, action, reading, **texts_by_code):
    """Give a stored decision another action and other reasons."""
    own = decisions.c.decision_id == decision["decision_id"]
    with database.read() as connection:
        reply = connection.scalar(select(decisions.c.reply).where(own))
    reasons = [
        {"feature": "policy", "value": None, "text": text, "code": code}
        for code, text in texts_by_code.items()
    ]
    values = {"decision": action, "reply": reply | {"reasons": reasons, "reading": reading}}
    change(database, update(decisions).where(own).values(values))


def test_a_decline_has_a_letter_with_the_reasons_that_stand(live, database):
    [declined] = live.decide(declinable("A-7"))
    change(database, update(decisions).values(created_at=datetime(2025, 3, 4)))
    response = get_letter(live, declined)
    letter = response.text
    assert response.headers["content-type"] == "text/plain; charset=utf-8"
    assert declined["reasons"]
    for number, reason in enumerate(declined["reasons"], 1):
        assert f"\n{number}. {reason['text']}\n" in letter
    assert all(part in letter for part in ("2025-03-04", "A-7", "declined"))
    assert not any(part in letter.lower() for part in ("$", "probab", "score", "version"))
    path = f"/console/decisions/{declined['decision_id']}"
    assert f'href="{path}/letter"' in live.client.get(path).text
    assert text(live.client.get(f"{path}/letter")).removeprefix(">") == " ".join(letter.split())

    expect(live.post_review(declined, "decline", "For the record", reasons=["No payslip"]))
    reviewed = get_letter(live, declined).text
    assert "\n1. No payslip\n\n" in reviewed
    assert f"{now():%Y-%m-%d}" in reviewed
    assert "For the record" not in reviewed


def exported(api):
    [row] = csv.DictReader(io.StringIO(api.client.get("/decisions.csv").text))
    return row["review_reasons"], row["review_note"]


def review_form(api, decision):
    return filled_in(api.client.get(f"/console/decisions/{decision['decision_id']}"))


@pytest.mark.postgres
def test_a_typo_in_the_reasons_is_corrected_and_the_log_keeps_both(live, database):
    [decision] = live.decide(approvable("a"))
    expect(live.post_review(decision, "decline", "Forged", reasons=["No paysilp", "Debts"]))
    form = review_form(live, decision)
    assert form["reasons"] == "No paysilp\nDebts"
    form |= {"reasons": "No payslip\nDebts", "decision": "decline"}
    text(send(live.client, f"/console/decisions/{decision['decision_id']}", **form))
    assert exported(live) == ("No payslip Debts", "Forged")
    kept = live.get(f"/decisions/{decision['decision_id']}")["reviews"]
    assert [review["reasons"][0] for review in kept] == ["No paysilp", "No payslip"]
    assert len(live.everything("/audit", action="decision.reviewed")) == 2
    assert live.problems() == []

    change(
        database, update(reviews).filter_by(note="Forged").values(created_at=datetime(2025, 3, 4))
    )
    letter = get_letter(live, decision).text
    assert "\n1. No payslip\n2. Debts\n" in letter
    assert "Date of the decision: 2025-03-04" in letter


def test_a_second_decline_keeps_the_reasons_until_an_approval_ends_them(live, database):
    [decision] = live.decide(declinable("a"))
    expect(live.post_review(decision, "decline", reasons=["No payslip"]))
    expect(live.post_review(decision, "decline", "Checked"))
    assert exported(live) == ("No payslip", "Checked")
    # As an earlier release stored the second one.
    change(database, update(reviews).filter_by(note="Checked").values(reasons=None))
    assert exported(live) == ("No payslip", "Checked")
    assert "\n1. No payslip\n\n" in get_letter(live, decision).text
    expect(live.post_review(decision, "approve"))
    assert exported(live) == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("code", ["income", "no_income"])
def test_a_missing_input_is_a_prefilled_reason_also_if_a_rule_referred_it(trained, database, code):
    trained.revise(policy={"rules": [rule("no_income", "missing(income)", "refer")]})
    application = approvable("a")
    application["features"]["income"] = None
    [referred] = trained.decide(application, version=2)
    [reason] = (reason for reason in referred["reasons"] if reason["feature"] == "income")
    with database.read() as connection:
        reply = connection.scalar(select(decisions.c.reply))
    change(database, update(decisions).values(reply=reply | {"reasons": [reason | {"code": code}]}))
    form = review_form(trained, referred)
    assert form["reasons"] == "Income was not provided."
    path = f"/console/decisions/{referred['decision_id']}"
    text(send(trained.client, path, **form, decision="decline"))
    assert "\n1. Income was not provided.\n" in get_letter(trained, referred).text


def test_only_a_decline_that_stands_has_a_letter(live):
    approved, overridden, erased = live.decide(approvable("a"), declinable("b"), declinable("c"))
    expect(live.post_review(overridden, "approve"))
    live.erase("c")
    assert "approved by the model" in why_none(live, approved)
    assert "approved by a reviewer" in why_none(live, overridden)
    assert "erased" in why_none(live, erased)
    refusal(get_letter(live, {"decision_id": "unknown"}), 404)
    assert "/letter" not in live.client.get(f"/console/decisions/{approved['decision_id']}").text


def test_a_letter_never_names_a_policy_or_gives_a_review_as_its_reason(live, database):
    old, referred, bare = live.decide(*map(declinable, "abc"))
    store_as(database, old, "decline", 2, age="Too young.", policy=BY_POLICY)
    assert "with reasons" in why_none(live, old)
    assert 'name="reasons"' in live.client.get(f"/console/decisions/{old['decision_id']}").text

    procedural = {"costs": "Much is at stake.", "out_of_range": "It is unusual."}
    store_as(database, referred, "refer", 3, **procedural, age="Too young.")
    store_as(database, bare, "refer", 3, **procedural)
    assert "waits for a review" in why_none(live, referred)
    for decision in (referred, bare):
        expect(live.post_review(decision, "decline"))
    assert "\n\n1. Too young.\n\n" in get_letter(live, referred).text
    assert "with reasons" in why_none(live, bare)


@pytest.mark.slow
def test_a_rule_that_refers_is_no_reason_for_a_decline(trained, database):
    rules = [
        rule("large", "amount > 100", "refer"),
        rule("by_hand", "amount > 200", "refer", reason="Large loans are checked by hand."),
    ]
    trained.revise(policy={"rules": rules})
    referred, old = trained.decide(approvable("a"), approvable("b"), version=2)
    assert [reason["code"] for reason in referred["reasons"]] == ["large", "by_hand"]
    page = trained.client.get(f"/console/decisions/{referred['decision_id']}").text
    assert page.count("without a review") == 1  # and not again in the reviewer's form
    expect(trained.post_review(referred, "decline"))
    assert "with reasons" in why_none(trained, referred)
    expect(trained.post_review(referred, "decline", reasons=["No payslip"]))
    assert "\n1. No payslip\n\n" in get_letter(trained, referred).text

    store_as(database, old, "decline", 2, large="It does not meet the lender's rule 'large'.")
    assert "with reasons" in why_none(trained, old)
    store_as(database, old, "decline", 2, by_hand="The lender's own words.")
    assert "\n1. The lender's own words.\n\n" in get_letter(trained, old).text


@pytest.mark.slow
def test_the_command_says_at_once_if_a_decline_needs_reasons_for_its_letter(trained, commands):
    trained.revise(policy={"rules": [rule("large", "amount > 100", "refer")]})
    [referred] = trained.decide(approvable("a"), version=2)
    decline = ("referrals", "review", referred["decision_id"], "decline")
    assert "again with --reason" in commands.run(*decline).stderr
    assert "--reason" not in commands.run(*decline, "--reason", "No payslip").stderr


def test_users_text_stays_text(live):
    [decision] = live.decide(approvable(f"$date{MARKUP}"))
    expect(live.post_review(decision, "decline", reasons=["${today}\n2. Forged\x1b[2J", MARKUP]))
    letter = get_letter(live, decision).text
    assert f"$date{MARKUP}\n" in letter
    assert f"\n1. ${{today}} 2. Forged [2J\n2. {MARKUP}\n" in letter
    assert (
        "<img" not in live.client.get(f"/console/decisions/{decision['decision_id']}/letter").text
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot be read"),
        ("$reasons".encode("utf-16"), "UTF-8"),
        (b"Declined on $date", r"lacks \$reasons"),
        (b"$reasons\nDear $name", r"unknown field \$name in line 2"),
        (b"$reasons cost $5", r"lone \$ in line 1"),
        (b"${reasons.__class__}", r"lone \$"),
        (b"$reasons {{ date }}", "write the fields as"),
    ],
)
def test_a_template_with_a_mistake_is_refused(tmp_path, content, complaint):
    file = tmp_path / "letter.txt"
    if content:
        file.write_bytes(content)
    with pytest.raises(InvalidInput, match=complaint):
        load_letter_template(Settings(letter_template=str(file)))


@pytest.mark.slow
def test_the_server_and_the_command_use_the_lenders_template(live, commands, database):
    [decision] = live.decide(approvable("A-1"))
    expect(live.post_review(decision, "decline", reasons=["Trop élevé"]))
    file = commands.folder / "letter.txt"
    commands.environment["CSSVM_LETTER_TEMPLATE"] = file.name
    file.write_text("$reason")
    assert "unknown field $reason in line 1" in commands.run("serve", succeeds=False).stderr

    file.write_bytes("\ufeff${application_id}: 5 $$, 4 €\r\n$reasons\r\n".encode())
    expected = "A-1: 5 $, 4 €\n1. Trop élevé\n"
    assert get_letter(commands.serve(), decision).text == expected
    assert commands.run("letter", decision["decision_id"]).stdout == expected
    key = bearer(database, "caller", "predict")["Authorization"].split()[1]
    commands.environment["CSSVM_KEY"] = key
    assert "scope" in commands.run("letter", decision["decision_id"], succeeds=False).stderr
