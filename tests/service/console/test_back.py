"""The browser's Back button, on every form of the console."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from service.core.callers import Scope
from service.platform.db import tables
from tests.service.console.support import press, type_key
from tests.service.support import approvable, as_csv, bearer, book, change, count, rule

SLOW = {"timeout": 60_000}
MODEL = "/console/models/default"
FIELDS = "main :is(select, textarea, input:not([type=hidden], [type=file], [type=password]))"
READ_FIELDS = "fields => fields.map(f => [f.name, f.type == 'checkbox' ? f.checked : f.value])"
OPEN_DETAILS = "document.querySelectorAll('details').forEach(details => details.open = true)"
CHANGE_FIELDS = """fields => fields.forEach((field, place) => {
    if (field.type == "checkbox") field.checked = !field.checked;
    else if (field.type == "date") field.value = "2024-05-06";
    else if (field.options) field.selectedIndex = (field.selectedIndex + 1) % field.length;
    else field.value = `typed ${place}`;
    field.dispatchEvent(new Event("input", {bubbles: true}));
})"""


def with_revision(server, database):
    server.revise(policy={"rules": [rule("large", "amount > 30000")]})


def with_challenger(server, database):
    with_revision(server, database)
    server.put_challenger(2, 0.5)


def with_scorecard(server, database):
    server.train(svm={"kernel": "scorecard", "pairs": 0})


def with_spare_data(server, database):
    server.store(book(20), "spare")


def with_decision(server, database):
    [decision] = server.decide(approvable("a"))
    return f"/console/decisions/{decision['decision_id']}"


def with_referral(server, database):
    address = with_decision(server, database)
    change(database, update(tables.decisions).values(decision="refer"))
    return address


def with_outcomes(server, database):
    server.decide(approvable("a"), approvable("b"))
    server.post_outcomes(("a", "good"), ("b", "bad"))


def with_running_job(server, database):
    server.store(book(5000), "large")
    return f"/console/jobs/{server.post_train(dataset='large', svm={}).json()['job_id']}"


@dataclass
class Sending:
    """What is typed, by each field's name, and what the next page says."""

    typed: dict[str, str]
    says: str


@dataclass
class PostedForm:
    template: str
    # None if `prepare` gives it.
    address: str | None
    button: str | re.Pattern
    first: Sending
    # After Back. None for a form without fields.
    second: Sending | None = None
    prepare: Callable = field(default=lambda server, database: None)
    file: str = ""
    # Whether the browser itself may remember its fields, for Back without JavaScript.
    names_no_applicant: bool = False


FORMS = {
    "train": PostedForm(
        "train.html",
        "/console/train?dataset=loans",
        "Start training",
        Sending({"model": "first", "bad_approved": "30"}, "Training of first"),
        Sending({"model": "second"}, "Training of second.*bad approved 30%"),
        names_no_applicant=True,
    ),
    "edit the table": PostedForm(
        "table_editor.html",
        f"{MODEL}/versions/2/scorecard/edit",
        "Train the edited table",
        Sending({"special_values": "income"}, "Write the special value"),
        Sending({"special_values": "income:-1=Refused"}, "Refused"),
        with_scorecard,
        names_no_applicant=True,
    ),
    "revise": PostedForm(
        "revise.html",
        f"{MODEL}/versions/1/revise",
        "Make the revision",
        Sending({"rule-name-0": "big", "rule-when-0": "amount > 9000"}, "Version 2 is ready"),
        Sending({"rule-when-0": "amount > 8000"}, "Version 3 is ready"),
        names_no_applicant=True,
    ),
    "back-test": PostedForm(
        "backtest_form.html",
        f"{MODEL}/backtest",
        "Start the back-test",
        Sending({"dataset": "loans", "groups": "purpose"}, "By purpose"),
        Sending({"groups": "owns_home"}, "By owns_home"),
        with_revision,
        names_no_applicant=True,
    ),
    "cancel a job": PostedForm(
        "job.html", None, "Cancel the", Sending({}, "was cancelled"), prepare=with_running_job
    ),
    "upload": PostedForm(
        "upload.html",
        "/console/upload",
        "Store it",
        Sending({"dataset": "first", "ignore": "purpose"}, "went into first"),
        Sending({"dataset": "second"}, "went into second.*not features: purpose"),
        file=as_csv(book(20)),
        names_no_applicant=True,
    ),
    "report outcomes": PostedForm(
        "outcomes.html",
        f"{MODEL}/outcomes",
        "Store it",
        Sending({"good": "paid"}, "1 new, 0 corrected"),
        Sending({"good": "", "bad": "paid"}, "0 new, 1 corrected"),
        with_decision,
        file="application_id,outcome\na,paid\n",
        names_no_applicant=True,
    ),
    "import loans": PostedForm(
        "dataset.html",
        "/console/datasets/loans",
        "Import them",
        Sending({"ignore": "purpose"}, "went into loans"),
        Sending({"ignore": "income"}, "went into loans, replacing 2"),
        with_outcomes,
    ),
    "withdraw an upload": PostedForm(
        "dataset.html",
        "/console/datasets/spare",
        "Withdraw it",
        Sending({}, "was withdrawn"),
        prepare=with_spare_data,
    ),
    "delete a data set": PostedForm(
        "dataset.html",
        "/console/datasets/spare",
        "Delete it",
        Sending({"confirm": "spar"}, "type its name"),
        Sending({"confirm": "spare"}, "spare was deleted"),
        with_spare_data,
    ),
    "activate": PostedForm(
        "version.html",
        f"{MODEL}/versions/2",
        "Make version 2 live",
        Sending({"reason": "long " * 5000}, "Reason”: "),
        Sending({"reason": "Agreed"}, "Version 2 went live"),
        with_revision,
        names_no_applicant=True,
    ),
    "challenge": PostedForm(
        "version.html",
        f"{MODEL}/versions/2",
        re.compile("Make it the challenger|Change its share"),
        Sending({"share": "10", "why": "A trial"}, r"decides 10\.0%"),
        Sending({"share": "20"}, r"decides 20\.0%"),
        with_revision,
        names_no_applicant=True,
    ),
    "end a challenge": PostedForm(
        "model.html", MODEL, "End", Sending({}, "was ended"), prepare=with_challenger
    ),
    "withdraw an outcome": PostedForm(
        "monitoring.html",
        f"{MODEL}/monitoring",
        "Withdraw",
        Sending({"application_id": "c"}, "has no outcome"),
        Sending({"application_id": "b"}, "was withdrawn"),
        with_outcomes,
    ),
    "try": PostedForm(
        "try.html",
        "/console/try",
        "Try it",
        Sending({"feature-0": "5000", "gain": "900", "loss": "1000"}, "The model would"),
        Sending({"gain": "1", "loss": "900000"}, "would decline"),
    ),
    "replay": PostedForm(
        "decision.html",
        None,
        "Replay the decision",
        Sending({"note": "Payslip\nseen"}, "comes out the same"),
        Sending({"note": "Payslip forged"}, "comes out the same"),
        with_decision,
    ),
    "next referral": PostedForm(
        "controls.html",
        "/console/referrals",
        "Next referral",
        Sending({}, "It is yours"),
        prepare=with_referral,
    ),
    "open a referral": PostedForm(
        "referrals.html",
        "/console/referrals",
        re.compile("^a$"),
        Sending({}, "It is yours"),
        prepare=with_referral,
    ),
    "claim a referral": PostedForm(
        "decision.html", None, "Claim it", Sending({}, "It is yours"), prepare=with_referral
    ),
    "verify the log": PostedForm(
        "audit.html",
        "/console/audit",
        "Verify the log",
        Sending({"head": "abc"}, "not a head"),
        Sending({"head": ""}, "The log is intact"),
    ),
    "look a person up": PostedForm(
        "privacy.html",
        "/console/privacy",
        "Look up",
        Sending({"application_id": "b"}, "Nothing is held on this id"),
        Sending({"application_id": "a"}, "Decision: approve"),
        with_decision,
    ),
    "erase": PostedForm(
        "privacy.html",
        "/console/privacy",
        "Count what would go",
        Sending({"ids": "a", "reason": "Asked"}, "would erase.* 1 decision"),
        Sending({"ids": "a\nb"}, "would erase.* 2 decisions"),
        with_outcomes,
    ),
    "retire": PostedForm(
        "retire.html",
        "/console/privacy/retire?model=default&version=2",
        "Retire it for good",
        Sending({"reason": "long " * 5000}, "Reason”: "),
        Sending({"reason": "Old"}, "is retired"),
        with_revision,
    ),
}
# Back must bring back no key, and nothing from before the sign-in. The last two tests have these.
SESSION_FORMS = ["base.html", "error.html", "sign_in.html"]


def test_every_posted_form_is_in_the_list():
    posted = Counter()
    for template in (files("service.console") / "templates").rglob("*.html"):
        posted[template.name] += len(re.findall('<form[^>]* method="post"', template.read_text()))
    assert +posted == Counter([form.template for form in FORMS.values()] + SESSION_FORMS)


def shown(page):
    return page.locator(FIELDS).evaluate_all(READ_FIELDS)


def expect_shown(page, fields):
    """A draft is decrypted just after the page has loaded."""
    for _ in range(50):
        if shown(page) == fields:
            break
        page.wait_for_timeout(100)
    assert shown(page) == fields


def expect_draft(page):
    """Encrypting takes a moment, and a test can leave sooner than a person."""
    page.wait_for_function("() => history.state.entry in sessionStorage")


def leave_and_come_back(page):
    page.goto("/console/jobs")
    page.go_back()


def send(page, form, sending):
    """Returns the fields as they were sent."""
    page.evaluate(OPEN_DETAILS)
    for name, text in sending.typed.items():
        control = page.locator(f"main [name='{name}']")
        if control.evaluate("field => 'options' in field"):
            control.select_option(text)
        else:
            control.fill(text)
    fields = shown(page)
    with page.expect_navigation(**SLOW):
        page.get_by_role("button", name=form.button).click()
    expect(page.locator("main")).to_contain_text(re.compile(sending.says, re.DOTALL), **SLOW)
    return fields


@pytest.mark.browser
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_back_shows_what_was_typed_and_it_can_be_sent_changed(
    new_page, server, database, store_first_version, tmp_path, form
):
    store_first_version(server)
    prepared = form.prepare(server, database)
    address = form.address or prepared
    for javascript in (False, True):
        page = new_page(java_script_enabled=javascript)
        page.goto(address)
        untouched = shown(page)
        page.locator(FIELDS).evaluate_all(CHANGE_FIELDS)
        typed = shown(page)
        if javascript and typed:
            expect_draft(page)
        leave_and_come_back(page)
        expect_shown(page, typed if javascript or form.names_no_applicant else untouched)

    page = new_page()
    page.goto(address)
    if form.file:
        file = tmp_path / "file.csv"
        file.write_text(form.file)
        page.get_by_label("File", exact=True).set_input_files(file)
    sent = send(page, form, form.first)
    answered = shown(page)
    leave_and_come_back(page)
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    if form.second:
        expect_shown(page, answered)
    page.go_back()
    assert page.url.endswith(address)
    if form.second:
        expect_shown(page, sent)
        send(page, form, form.second)


@pytest.mark.browser
def test_back_keeps_the_rows_that_a_form_has_gained(page, server):
    server.store(book())
    page.goto("/console/train?dataset=loans")
    page.get_by_label("Derived features").fill("burden = amount / income")
    page.get_by_label("Rule 3: name").fill("big")
    press(page, "Show them in the table")
    page.get_by_label("Reason label of burden").fill("Loan to pay")
    page.get_by_label("Rule 6: name").fill("small")
    typed = shown(page)
    for _ in range(2):
        leave_and_come_back(page)
        expect_shown(page, typed)


@pytest.mark.browser
def test_a_form_sent_again_after_back_is_a_repeat_until_another_is_sent(page, server, database):
    def start():
        with page.expect_navigation(**SLOW):
            press(page, "Start training")

    server.store(book(5000))
    page.goto("/console/train?dataset=loans")
    start()
    page.go_back()
    start()
    assert count(database, tables.jobs) == 1
    press(page, "Cancel the training")
    expect(page.get_by_role("alert")).to_contain_text("was cancelled")
    while "/train" not in page.url:
        page.go_back()
    start()
    assert count(database, tables.jobs) == 2


@pytest.mark.browser
def test_back_after_try_shows_the_form_on_plain_http_too(
    new_page, server, database, store_first_version
):
    store_first_version(server)
    key = bearer(database, "desk", *Scope)
    page = new_page(f"http://plain.test:{server.client.base_url.port}")
    page.goto("/console/try")
    assert not page.evaluate("isSecureContext")
    type_key(page, key)
    page.get_by_label("amount", exact=True).fill("5000")
    press(page, "Try it")
    expect(page.get_by_role("status")).to_contain_text("The model would", **SLOW)
    leave_and_come_back(page)
    expect(page.get_by_role("button", name="Try it")).to_be_visible()


@pytest.mark.browser
def test_no_tab_keeps_an_applicants_inputs_after_signing_out(
    page, server, database, store_first_version
):
    store_first_version(server)
    key = bearer(database, "desk", *Scope)
    page.goto("/console/try")
    type_key(page, key)
    page.get_by_label("amount", exact=True).fill("5000")
    page.get_by_label("Application id").fill("applicant-4711")
    press(page, "Try it")
    expect(page.get_by_role("status")).to_contain_text("The model would", **SLOW)
    leave_and_come_back(page)
    expect(page.get_by_label("Application id")).to_have_value("applicant-4711")
    kept = page.evaluate("JSON.stringify([sessionStorage, localStorage, history.state, location])")
    assert "cssvm-draft" in kept
    assert "applicant-4711" not in kept
    page.goto("/console/jobs")

    other_tab = page.context.new_page()
    other_tab.goto("/")
    press(other_tab, "Sign out")
    other_tab.get_by_label("API key").wait_for()
    other_tab.go_back()
    type_key(other_tab, key)
    page.go_back()
    page.wait_for_load_state("networkidle")
    expect(page.get_by_label("Application id")).to_have_value("")


@pytest.mark.browser
@pytest.mark.parametrize("signs_out", [True, False])
def test_without_javascript_the_history_resends_an_applicants_inputs_only_until_signing_out(
    new_page, server, database, store_first_version, signs_out
):
    store_first_version(server)
    page = new_page(java_script_enabled=False)
    key = bearer(database, "desk", *Scope)
    page.goto("/console/try")
    type_key(page, key)
    page.get_by_label("amount", exact=True).fill("5000")
    page.get_by_label("Application id").fill("applicant-4711")
    press(page, "Try it")
    expect(page.get_by_role("status")).to_contain_text("The model would", **SLOW)

    other_tab = page.context.new_page()
    other_tab.goto("/")
    if signs_out:
        press(other_tab, "Sign out")
    else:
        change(database, update(tables.sessions).values(ends_at=tables.now()))
        other_tab.reload()
    type_key(other_tab, key)
    assert page.reload().status == 403
    is_kept = "applicant-4711" in page.content()
    assert is_kept != signs_out


@pytest.mark.browser
def test_a_note_on_the_screen_outlasts_signing_out_but_one_in_the_history_does_not(
    page, server, database, store_first_version
):
    store_first_version(server)
    address = with_referral(server, database)
    key = bearer(database, "desk", *Scope)
    page.goto(address)
    type_key(page, key)
    page.get_by_label("Note").fill("payslips seen")
    other_tab = page.context.new_page()
    other_tab.goto("/")
    press(other_tab, "Sign out")
    type_key(other_tab, bearer(database, "auditor", "audit"))
    press(page, "Approve")
    expect(page.locator("#kept [name=note]")).to_have_value("payslips seen")

    press(other_tab, "Sign out")
    other_tab.get_by_label("API key").wait_for()
    page.reload()
    assert "payslips seen" not in page.content()


@pytest.mark.browser
def test_back_after_signing_in_again_leads_to_the_form(page, server, database):
    key = bearer(database, "auditor", "audit")
    page.goto("/console/audit")
    type_key(page, key)
    change(database, update(tables.sessions).values(ends_at=tables.now()))
    press(page, "Verify the log")
    expect(page.get_by_text("What you typed is kept")).to_be_visible()
    page.reload()
    type_key(page, key)
    expect(page.get_by_role("status")).to_contain_text("The log is intact", **SLOW)
    page.go_back()
    expect(page.get_by_role("button", name="Verify the log")).to_be_visible()
