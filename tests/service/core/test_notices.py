"""Notices are data: each has a template and a place in the manual, and no code reads its text."""

import ast
import pickle
import re
from string import Formatter

from service.core import errors
from service.core.errors import Fault, invalid
from service.core.messages import MESSAGES
from service.core.notices import Wording, as_notice, notice
from service.privacy.redaction import Redaction
from tests.project import ROOT, page
from tests.service.support import applicant, book, codes, expect, refusal

SOURCES = [file for file in (ROOT / "service").rglob("*.py") if file.parent.name != "messages"]


def parameters_of(key):
    fields = (field for _, field, _, _ in Formatter().parse(MESSAGES[key]) if field)
    return {field.partition("[")[0] for field in fields if field[0] != "@"} - {"subject"}


def test_every_notice_is_given_the_parameters_of_its_template():
    calls = [
        node
        for file in SOURCES
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "notice"
        if isinstance(node.args[0], ast.Constant)
    ]
    assert len(calls) > 100
    for call in calls:
        key = call.args[0].value
        given = {keyword.arg for keyword in call.keywords}
        assert None in given or given == parameters_of(key), key


def test_every_template_is_used():
    source = "".join(file.read_text("utf-8") for file in SOURCES)

    def is_used(key):
        return f'"{key}"' in source or f'f"{key.partition(".")[0]}.{{' in source

    assert [key for key in MESSAGES if not is_used(key)] == []


def test_the_manual_lists_every_code_and_no_other():
    general = {error.general_code for error in errors.ServiceError.__subclasses__()}
    general |= {"internal_error", "invalid_value", "wrong_method", "other"}
    rows = re.findall(r"^\| (`.*?) \|", page("reference/notices"), re.MULTILINE)
    listed = {code for row in rows for code in re.findall(r"`(\w+)`", row)}
    assert listed == general | {key.partition(".")[0] for key in MESSAGES}


def test_notices_that_differ_only_in_their_subject_are_shown_as_one():
    codes_of = {"a": [-9], "b": [-9, -8], "c": [-9], "d": [-9]}
    found = [notice("looks_like_codes", name, codes=own) for name, own in codes_of.items()]
    old = [as_notice("An old warning."), as_notice("Another.")]
    stored = [warning.to_stored() for warning in found + old]
    assert Wording(labels={"d": "Debts"}).grouped_texts(stored) == [
        f"{found[0].text} The same goes for 'c', \u201cDebts\u201d.",
        found[1].text,
        "An old warning.",
        "Another.",
    ]


def test_an_error_crosses_processes_whole():
    error = invalid([Fault(2, "x", notice("required"))]).with_advice(notice("no_outcomes"))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.notices, copy.faults) == (type(error), error.notices, error.faults)


def test_erasure_does_not_depend_on_the_wording(monkeypatch):
    monkeypatch.setitem(MESSAGES, "application_refused", "{application_id}, {version}, {cause}")
    monkeypatch.setitem(MESSAGES, "looks_like_category", "{value:quoted}!")
    redaction = Redaction(["A-1"])
    redaction.add({"branch": 7})

    def skipped(key):
        refused = notice("application_refused", version=1, application_id=key, cause="x")
        return notice("applications_skipped", count=1, first=refused)

    assert redaction.notice(skipped("A-1")).code == "erased"
    assert redaction.notice(skipped("A-10")) == skipped("A-10")
    redacted = redaction.notice(notice("looks_like_category", "branch", value="007"))
    assert (redacted.text, redacted.parameters) == ("(erased)!", {"value": None})
    missed = notice("rule_misses_spelling", "rule", feature="branch", value=["007", "8"])
    assert redaction.notice(missed).parameters["value"] == [None, "8"]
    others = notice("looks_like_category", "branch", value="008")
    assert redaction.notice(others) == others


def test_replies_have_a_notice_for_each_warning_and_problems_a_code(live):
    plain, odd = live.decide(applicant(), applicant(purpose="boat"))
    assert "notices" not in plain
    [found] = odd["notices"]
    assert (found["code"], found["subject"]) == ("unknown_category", "purpose")
    assert [found["text"]] == odd["warnings"]
    assert live.get(f"/decisions/{odd['decision_id']}")["notices"] == odd["notices"]

    stored = live.store([loan | {"features": loan["features"] | {"x": 1}} for loan in book(3)])
    assert codes(stored["notices"]) == ["new_feature"]
    refused = refusal(live.post_predict(applicant(colour="red")))
    assert (refused["code"], codes(refused["errors"])) == ("invalid_fields", ["unknown_feature"])
    assert expect(live.client.get("/nowhere"), 404)["code"] == "not_found"
    assert expect(live.client.put("/predict"), 405)["code"] == "wrong_method"
