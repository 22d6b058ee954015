"""Using the console over HTTP, as a browser without JavaScript does."""

import html
import re
from html.parser import HTMLParser

from tests.service.support import bearer

MARKUP = "<img src=x onerror=\"alert('1')\">"


def token(client):
    page = client.get("/console/sign-in", follow_redirects=True)
    if 'name="csrf"' not in page.text:  # without keys, the overview has no form
        page = client.get("/console/upload")
    return re.search(r'name="csrf" value="(\w+)"', page.text)[1]


def send(client, path, files=None, **fields):
    return client.post(path, data={"csrf": token(client), **fields}, files=files)


def sign_in(client, database, name, *scopes, then="/"):
    client.cookies.clear()
    key = bearer(database, name, *scopes)["Authorization"].split()[1]
    send(client, f"/console/sign-in?then={then}", key=key)
    return key


def text(response, status=200):
    assert (response.status_code, response.headers["content-type"][:9]) == (status, "text/html")
    body = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found = {}
        self.open = None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("select", "textarea"):
            self.open = tag, given["name"]
        elif tag == "option" and self.open:
            value = given.get("value")
            if "selected" in given or self.open[1] not in self.found:
                self.found[self.open[1]] = value
        elif tag == "input" and given.get("type") == "checkbox":
            if "checked" in given:
                self.found.setdefault(given["name"], []).append(given["value"])
        elif tag == "input":
            self.found[given["name"]] = given.get("value", "")

    def handle_data(self, data):
        if self.open and (self.open[0] == "textarea" or self.found.get(self.open[1], "") is None):
            self.found[self.open[1]] = data

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.open = None


def filled_in(response):
    """What a browser would send from the page's forms."""
    fields = _Fields()
    fields.feed(response.text.partition("<main")[2])
    return fields.found


def press(page, name):
    """In a browser, by keyboard."""
    found = page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name))
    found.first.press("Enter")


def type_key(page, key):
    page.get_by_label("API key").fill(key["Authorization"].split()[1])
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


def finished(api, response):
    api.job_when({"job_id": response.url.path.split("/")[-1]}, lambda job: job["ended_at"])
    return api.client.get(response.url)
