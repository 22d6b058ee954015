"""The console in Chromium, against a real server."""

import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from service.core.callers import Scope
from service.data.synthetic import with_bureau_codes
from tests.service.console.support import press, type_key
from tests.service.data.reading.saved_files import european
from tests.service.support import applicant, bearer, book, flat, new_applications, rule

pytestmark = pytest.mark.browser

LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text("utf-8")


@pytest.mark.parametrize("javascript", [True, False])
def test_a_file_leads_through_training_and_activation_to_a_decision_and_a_review(
    new_page, server, database, tmp_path, javascript
):
    page = new_page(java_script_enabled=javascript)
    key = bearer(database, "modeller", *Scope)
    server.client.headers.update(key)
    file = tmp_path / "book.csv"
    file.write_text(european(flat(book(600))).replace("outcome", "Status"))
    page.goto("/")
    type_key(page, key)

    press(page, "Upload a file")
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Data set").fill("book")
    press(page, "See how it is read")
    # The first upload waits for the fork server to start.
    expect(page.locator("#result")).to_contain_text("No column of outcomes", timeout=60_000)
    if javascript:
        page.get_by_text("have other names").press("Enter")
        page.get_by_label("Outcome column").fill("Status")
        expect(page.locator("#result")).to_be_empty()
    else:
        page.get_by_label("Outcome column").fill("Status")
        page.get_by_label("File", exact=True).set_input_files(file)
    press(page, "Store it")
    expect(page.get_by_role("status")).to_contain_text("600 applications went into", timeout=60_000)
    page.reload()
    assert server.get("/datasets/book")["last_import"]["id"] == 1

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
    expect(page.get_by_role("img")).to_have_count(6)
    expect(page.get_by_role("heading", name="owns_home (excluded")).to_be_visible()
    page.go_back()
    assert server.get("/models/default")["active_version"] is None
    page.get_by_label("Reason", exact=True).fill("Committee")
    press(page, "Make version 1 live")

    press(page, "Try an application")
    for name, value in applicant()["features"].items():
        if name == "purpose":
            page.get_by_label(name).select_option(value)
        elif name != "owns_home":
            page.get_by_label(name, exact=True).fill(str(value))
    page.get_by_label("Gain").fill("50,000")
    page.get_by_label("Loss").fill("400000")
    page.get_by_label("Application id").fill("<b>A-1</b>")
    press(page, "Try it")
    expect(page.get_by_role("status")).to_have_text("The model would refer it. Nothing was stored.")
    press(page, "Decide and store")
    expect(page.get_by_role("status")).to_contain_text("to refer was stored")
    page.reload()

    press(page, "Referrals")
    press(page, "Next referral")
    page.get_by_label("Note").fill("Income confirmed")
    press(page, "Approve")
    expect(page.get_by_text("No referral is waiting")).to_be_visible()
    [decision] = server.everything("/decisions")
    [review] = decision["reviews"]
    assert (decision["decision"], decision["final_decision"]) == ("refer", "approve")
    assert (review["note"], review["created_by"]) == ("Income confirmed", "modeller")
    assert server.everything("/models/default/activations")[0]["reason"] == "Committee"


def test_a_table_is_edited_by_keyboard_without_javascript(new_page, server):
    server.store(with_bureau_codes(book(600)))
    server.train(svm={"kernel": "scorecard", "pairs": 0}, bins={"debt_ratio": [0.1, 0.3, 0.6]})
    page = new_page(java_script_enabled=False)
    page.goto("/console/models/default/versions/1/scorecard")
    press(page, "Edit the table")
    page.get_by_label("-9 is a code").press("Space")
    page.get_by_label("Meaning of -9").fill("No bureau record")
    knot = page.get_by_label("Knot 0.3 of debt_ratio")
    knot.fill("a third")
    knot.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("debt_ratio: 'a third' is not a number")
    expect(knot).to_be_focused()
    expect(knot).to_have_accessible_description(re.compile("is not a number"))
    knot.fill("0.33")
    knot.press("Enter")
    tables = page.get_by_role("heading", name="Tables of points of versions 1 and 2")
    expect(tables).to_be_visible(timeout=180_000)
    expect(page.get_by_role("row", name="0.33").filter(has_text="added")).to_be_visible()
    expect(page.get_by_role("cell", name="-9: No bureau record")).to_be_visible()
    assert server.get("/models/default")["active_version"] == 1

    # axe is a script itself.
    checked = new_page(viewport={"width": 390, "height": 800})
    for address in (page.url, "/console/models/default/versions/2/scorecard/edit"):
        checked.goto(address)
        assert [
            fault["id"]
            for fault in Axe().run(checked).response["violations"]
            if fault["impact"] in ("serious", "critical")
        ] == []
        assert checked.evaluate("document.documentElement.scrollWidth") == 390


def test_every_page_is_accessible_and_readable_on_a_laptop_and_a_phone(page, server):
    long = "a_name_without_any_space_" * 4
    bureau_name = "NumberOfYearsWithTheSameEmployer"
    loans = book(600)
    for loan in loans:
        loan["features"][long] = loan["features"].pop("debt_ratio")
        loan["features"][bureau_name] = loan["features"].pop("years_employed")
    server.store(loans)
    server.train(svm={"kernel": "scorecard", "pairs": 1}, protected=["owns_home"])
    server.revise(policy={"rules": [rule("large", "amount > 3000", "refer")]})
    server.put_challenger(2, 0.5)
    sent = new_applications(120, prefix=long)
    for application in sent:
        application["features"][long] = 0.2 + application["features"].pop("debt_ratio")
        application["features"][bureau_name] = application["features"].pop("years_employed")
    decided = {decision["decision"]: decision for decision in server.decide(*sent)}
    server.post_outcomes((decided["approve"]["application_id"], "bad"))
    job = server.backtest(1, 2)["job_id"]
    model = "models/default"
    paths = [
        *("", "datasets", "datasets/loans", "upload", "train?dataset=loans", "jobs", "try"),
        *(f"jobs/{server.get('/jobs')['items'][0]['job_id']}", f"backtests/{job}", model),
        *(f"{model}/{subpage}" for subpage in ("monitoring", "outcomes", "backtest", "versions/2")),
        f"{model}/challenges/1",
        *(f"{model}/versions/2/{subpage}" for subpage in ("revise", "scorecard", "report")),
        f"{model}/versions/2/scorecard/edit",
        *("decisions", "referrals", f"decisions/{decided['refer']['decision_id']}?again=true"),
        f"decisions/{decided['decline']['decision_id']}/letter",
        *("audit", "privacy", "privacy/retire?model=default&version=2", "nowhere"),
    ]
    faults = []
    for path in paths:
        assert page.goto(f"/console/{path}").status == (404 if path == "nowhere" else 200), path
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            faults += [(path, width, fault) for fault in page.evaluate(LAYOUT_FAULTS)]
        # What is drawn inside a plot is hidden from assistive tools, and is slow to check.
        page.evaluate("document.querySelectorAll('.plot > *').forEach(part => part.remove())")
        found = Axe().run(page).response["violations"]
        faults += [(path, e["id"]) for e in found if e["impact"] in ("serious", "critical")]
    assert faults == []


def test_the_api_page_works_offline(page):
    page.goto("/docs")
    page.get_by_text("/health", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.get_by_text('"alive"')).to_be_visible()
