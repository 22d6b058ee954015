"""Two reviewers share the queue of referrals, each in a browser of their own."""

import pytest
from playwright.sync_api import expect

from service.platform.db import tables
from tests.service.console.support import press, type_key
from tests.service.decisions.test_desk import refer
from tests.service.support import bearer, count

pytestmark = [pytest.mark.browser, pytest.mark.postgres]


@pytest.fixture(params=["with keys", "without keys"])
def reviewers(request, new_page, server, database, store_first_version):
    """Two pages that show a queue of four."""
    store_first_version(server)
    refer(server, database, "A-1", "A-2", "A-3", "A-4")
    pages = []
    for name in ("first", "second"):
        key = request.param == "with keys" and bearer(database, name, "review")
        page = new_page()
        page.goto("/console/referrals")
        if key:
            type_key(page, key)
        pages.append(page)
    return pages


def check_holds(page, application_id):
    expect(page.get_by_role("heading", level=1)).to_contain_text(application_id)
    expect(page.get_by_text("It is yours")).to_be_visible()


def test_two_reviewers_open_skip_and_settle_without_meeting(reviewers, database):
    first, second = reviewers
    press(first, "A-1")
    check_holds(first, "A-1")
    press(second, "A-1")
    expect(second.get_by_text("is working on it")).to_be_visible()

    second.goto("/console/referrals")
    press(second, "Next referral")
    check_holds(second, "A-2")
    press(first, "Skip to the next referral")
    check_holds(first, "A-3")
    press(first, "Approve")
    expect(first.get_by_text("3 referrals wait")).to_be_visible()
    press(first, "Next referral")
    check_holds(first, "A-4")

    second.goto("/console/referrals")
    expect(second.get_by_role("row", name="A-2")).to_contain_text("with you")
    expect(second.get_by_role("row", name="A-4")).not_to_contain_text("with you")
    press(second, "A-1")
    check_holds(second, "A-1")
    assert count(database, tables.referral_claims) == 2
