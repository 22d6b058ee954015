"""The console in Chromium, against a real server."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from service.access.keys import Scope
from tests.service.ingest.saved_files import european
from tests.service.support import applicant, bearer, book, flat

pytestmark = pytest.mark.browser


@pytest.fixture
def server(commands):
    return commands.serve()


@pytest.fixture
def page(server):
    """Afterwards, it must have asked no other host for anything, and had no script fail."""
    program = os.environ.get("CSSVM_TEST_CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, or name it in CSSVM_TEST_CHROMIUM."
    address, asked, errors = str(server.client.base_url), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(base_url=address)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        yield page
        browser.close()
    assert asked
    assert [url for url in asked if not url.startswith((address, "data:"))] == errors == []


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first.press(
        "Enter"
    )


def test_a_file_leads_through_training_and_activation_to_a_decision_and_a_review(
    page, server, database, tmp_path
):
    server.client.headers.update(key := bearer(database, "modeller", *Scope))
    (file := tmp_path / "book.csv").write_text(
        european(flat(book(600))).replace("outcome", "Status")
    )
    page.goto("/")
    page.keyboard.type(key["Authorization"].split()[1] + "\n")

    press(page, "Upload a file")
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Data set").fill("book")
    press(page, "See how it is read")
    # The first upload waits for the fork server to start.
    expect(page.locator("#result")).to_contain_text("No column of outcomes", timeout=60_000)
    page.get_by_text("have other names").press("Enter")
    page.get_by_label("Outcome column").fill("Status")
    press(page, "Store it")  # with the file still chosen
    expect(page.locator("#result")).to_contain_text("600 applications went into book")

    press(page, "Train on it")
    page.get_by_label("Exclude owns_home").press("Space")
    page.get_by_label("Report by owns_home").press("Space")
    page.get_by_label("Referral fee").fill("100")
    page.get_by_label("Referral accuracy").fill("95")
    press(page, "Start training")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("Version 1 is ready.", timeout=180_000)

    press(page, "See version 1")
    press(page, "Validation report")
    expect(page.get_by_role("img")).to_have_count(5)
    expect(page.get_by_role("heading", name="owns_home (excluded")).to_be_visible()
    page.go_back()
    assert server.get("/models/default")["active_version"] is None
    page.get_by_label("Reason").fill("Committee")
    press(page, "Make version 1 live")

    press(page, "Try an application")
    for name, value in applicant()["features"].items():
        if name != "owns_home":
            page.get_by_label(name, exact=True).fill(str(value))
    page.get_by_label("Gain").fill("50000")
    page.get_by_label("Loss").fill("400000")
    page.get_by_label("Application id").fill("<b>A-1</b>")
    press(page, "Decide")
    expect(page.get_by_role("status")).to_contain_text("refer")

    press(page, "Referrals")
    press(page, "<b>A-1</b>")
    page.get_by_label("Note").fill("Income confirmed")
    press(page, "Approve")
    expect(page.get_by_text("No referral is waiting")).to_be_visible()
    [decision] = server.everything("/decisions")
    [review] = decision["reviews"]
    assert (decision["decision"], decision["final_decision"]) == ("refer", "approve")
    assert (review["note"], review["created_by"]) == ("Income confirmed", "modeller")
    assert server.everything("/models/default/activations")[0]["reason"] == "Committee"


def test_the_api_page_works_offline(page):
    page.goto("/docs")
    page.get_by_text("/health", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.get_by_text('"alive"')).to_be_visible()
