"""Chromium, against a real server."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# A name for this machine that the browser does not trust as it does localhost.
PLAIN_HOST = "--host-resolver-rules=MAP plain.test 127.0.0.1"


@pytest.fixture
def server(commands):
    return commands.serve()


@pytest.fixture
def new_page(server):
    """Afterwards, no page must have asked another host for anything, or had a script fail."""
    program = os.environ.get("CSSVM_TEST_CHROMIUM") or shutil.which("chromium")
    assert program, "Install Chromium, or name it in CSSVM_TEST_CHROMIUM."
    asked = []
    errors = []

    def open_page(address=str(server.client.base_url), provider=None, **options):
        hosts = (address, provider or address)
        page = browser.new_context(base_url=address, **options).new_page()
        page.on("request", lambda request: asked.append((request.url, hosts)))
        page.on("pageerror", errors.append)
        page.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[PLAIN_HOST])
        yield open_page
        browser.close()
    assert asked
    assert [url for url, own in asked if not url.startswith((*own, "data:"))] == errors == []


@pytest.fixture
def page(new_page):
    return new_page()
