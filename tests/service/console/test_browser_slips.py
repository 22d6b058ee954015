"""Slips in a real browser: repeats, an ended sign-in, a lost reply, and two reviewers at once."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from service.core.callers import Scope
from service.platform.db import tables
from tests.service.console.support import press, type_key
from tests.service.processes import kill
from tests.service.support import approvable, as_csv, bearer, book, change, count

pytestmark = pytest.mark.browser

SLOW = {"timeout": 60_000}


def end_sessions(database):
    change(database, update(tables.sessions).values(ends_at=tables.now()))


@contextmanager
def losing_proxy(port):
    """Cuts the connection in place of any redirect, while `loses` is set."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if proxy.loses and data.startswith(b"HTTP/1.1 303"):
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=copy, args=(self.request, server), daemon=True).start()
                copy(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        proxy.loses = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_a_large_upload_whose_reply_is_lost_is_stored_once(new_page, server, database, tmp_path):
    loans = [loan | {"application_id": None} for loan in book(30_000)]
    file = tmp_path / "book.csv"
    file.write_text(as_csv(loans))
    assert file.stat().st_size > 2 * 2**20
    with losing_proxy(server.client.base_url.port) as proxy:
        page = new_page(f"http://127.0.0.1:{proxy.server_address[1]}")
        page.goto("/console/upload?dataset=book")
        page.get_by_label("File", exact=True).set_input_files(file)
        press(page, "Store it")
        expect(page.locator("#result")).to_contain_text("may or may not be stored", **SLOW)
        assert count(database, tables.applications) == 30_000
        proxy.loses = False
        press(page, "Store it")
        expect(page.get_by_role("status")).to_contain_text("30,000 applications went", **SLOW)
    assert count(database, tables.applications) == 30_000


def test_a_double_click_trains_once_and_the_job_says_when_the_server_is_gone(
    page, server, database
):
    server.store(book(3000))
    page.goto("/console/train?dataset=loans")
    # As a double click does, when its first request is already on its way.
    page.evaluate(
        """() => { const form = document.querySelector("main form");
        fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))}); }"""
    )
    page.get_by_role("button", name="Start training").dblclick()
    expect(page.get_by_role("progressbar")).to_be_visible(**SLOW)
    kill(server.process)
    expect(page.get_by_role("alert")).to_contain_text("not answering", **SLOW)
    assert count(database, tables.jobs) == 1


def test_what_was_typed_outlives_the_sign_in(page, server, database, store_first_version, tmp_path):
    store_first_version(server)
    [decision] = server.decide(approvable("a"))
    key = bearer(database, "desk", *Scope)
    server.client.headers.update(key)
    page.goto(f"/console/decisions/{decision['decision_id']}")
    type_key(page, key)
    page.get_by_label("Note").fill("Payslip\nis forged")
    page.get_by_label("Reasons for the applicant").fill("Income is unconfirmed.")
    end_sessions(database)
    press(page, "Decline")
    page.get_by_label("API key").fill("wrong")
    press(page, "Sign in and go on")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    type_key(page, key)
    expect(page.get_by_role("status")).to_contain_text("review was stored")
    [review] = server.everything("/decisions")[0]["reviews"]
    assert review["note"].split() == ["Payslip", "is", "forged"]

    file = tmp_path / "book.csv"
    file.write_text(as_csv(book(5)))
    page.goto("/console/upload?dataset=more")
    page.get_by_label("File", exact=True).set_input_files(file)
    end_sessions(database)
    press(page, "Store it")
    with page.context.expect_page() as tab:
        press(page, "Sign in again")
    type_key(tab.value, key)
    press(page, "Store it")
    expect(page.get_by_role("status")).to_contain_text("5 applications went", **SLOW)


@pytest.mark.postgres
def test_two_reviewers_get_two_referrals_and_neither_overturns_the_other(
    new_page, server, database, store_first_version
):
    store_first_version(server)
    server.decide(approvable("a"), approvable("b"))
    change(database, update(tables.decisions).values(decision="refer"))
    pages = {name: new_page() for name in ("first", "second")}
    for name, page in pages.items():
        key = bearer(database, name, "review")
        page.goto("/console/referrals")
        type_key(page, key)
    for page in pages.values():
        page.get_by_role("button", name="Next referral").click(no_wait_after=True)
    for page in pages.values():
        expect(page.get_by_text("It is yours")).to_be_visible()
    first, second = pages.values()
    assert first.url != second.url
    second.goto(first.url)
    expect(second.get_by_text("first is working on it")).to_be_visible()
    second.get_by_label("Note").fill("Mine")
    press(first, "Approve")
    expect(first.get_by_text("1 referral waits")).to_be_visible()
    press(second, "Decline")
    expect(second.get_by_role("alert")).to_contain_text("meanwhile")
    expect(second.get_by_label("Note")).to_have_value("Mine")
    assert count(database, tables.reviews) == 1
