"""The API, the command line and the console with a real provider: npm's oidc-provider."""

from contextlib import closing
from datetime import timedelta

import httpx2
import pytest
from sqlalchemy import select

from service.platform.db import tables
from tests.service.console.conftest import new_page
from tests.service.console.support import press, send, text
from tests.service.console.test_browser_slips import end_sessions
from tests.service.identity.providers import CLIENT_SECRET, RealProvider, as_bearer
from tests.service.processes import free_port
from tests.service.support import applicant, as_csv, bearer, book, expect, refusal

__all__ = ["new_page"]


@pytest.fixture
def provider(commands):
    return RealProvider(commands)


@pytest.fixture
def server(commands, provider):
    """It starts while the provider is not there yet."""
    return commands.serve()


@pytest.fixture
def browser(server):
    """Without JavaScript, and without a browser's rules."""
    with closing(httpx2.Client(base_url=address_of(server), follow_redirects=True)) as client:
        yield client


def address_of(server):
    return str(server.client.base_url).rstrip("/")


def log_in(browser, login_page, user):
    return browser.post(login_page.url, data={"user": user})


def log_in_as(page, user):
    page.get_by_label("User").fill(user)
    press(page, "Log in")


def way_back(browser, login_page, user):
    """The address to which the provider sends this user, which is not yet visited."""
    resume = browser.post(login_page.url, data={"user": user}, follow_redirects=False)
    return httpx2.URL(browser.send(resume.next_request, follow_redirects=False).headers["location"])


@pytest.mark.slow
def test_its_tokens_train_approve_and_decide_through_a_rotation_and_an_outage(commands, provider):
    commands.environment["CSSVM_GOVERNED"] = "true"
    provider.start()
    api = commands.serve()
    modeller = provider.token("modeller")
    api.client.headers.update(as_bearer(modeller))
    api.store(book())
    assert api.train()["created_by"] == "modeller"

    def activate(token, succeeds):
        commands.environment["CSSVM_KEY"] = token
        line = "models activate default 1 --reason Agreed --accept-warnings"
        return commands.run(*line.split(), succeeds=succeeds).stderr

    assert "You made version 1" in activate(modeller, False)
    assert "the role cssvm:approve" in activate(provider.token("visitor"), False)
    validator = provider.token("validator")
    provider.stop()
    activate(validator, True)
    events = expect(api.client.get("/audit?action=version.activated", headers=as_bearer(validator)))
    assert events["items"][0]["created_by"] == "validator"

    provider.start()
    loan_system = provider.token("loan-system")
    api.client.headers.update(as_bearer(loan_system))
    expect(api.post_predict(applicant()))
    refusal(api.client.get("/models", headers=as_bearer(modeller)), 401)
    logged = commands.log.read_text()
    assert not any(secret in logged for secret in (modeller, loan_system, CLIENT_SECRET))


@pytest.mark.slow
def test_a_person_signs_in_wherever_the_provider_puts_their_roles(server, provider, browser):
    for roles_in in ("access_token", "id_token", "userinfo"):
        provider.start(address_of(server), roles_in=roles_in)
        browser.cookies.clear()
        login_page = browser.get("/console/audit?action=key.created")
        arrived = log_in(browser, login_page, "validator")
        assert arrived.url == f"{address_of(server)}/console/audit?action=key.created", roles_in
        assert "the role cssvm:train" in text(browser.get("/console/train"), 403)


@pytest.mark.slow
def test_only_the_browser_that_began_a_sign_in_can_finish_it_and_only_once(
    server, provider, browser, commands, database
):
    provider.start(address_of(server))
    first_tab = browser.get("/console/sign-in?then=//elsewhere.example")
    browser.get("/console/audit")  # a second tab must not spoil the first
    first = way_back(browser, first_tab, "validator")
    assert "another browser" in text(server.client.get(first), 401)
    assert "another browser" in text(browser.get(first.copy_set_param("state", "other")), 401)
    assert browser.get(first).url == f"{address_of(server)}/"
    assert first.params["code"] not in commands.log.read_text()
    with database.read() as connection:
        ends_at = connection.scalar(select(tables.sessions.c.ends_at))
    assert ends_at - tables.now() < timedelta(hours=1)

    send(browser, "/console/sign-out")
    assert "already used" in text(browser.get(first), 401)
    again = browser.get("/console/sign-in/start")
    other_state = way_back(browser, again, "validator")
    used_code = other_state.copy_set_param("code", first.params["code"])
    assert "invalid_grant" in text(browser.get(used_code), 401)
    cancelled = log_in(browser, browser.get("/console/sign-in/start"), "")
    assert "access_denied" in text(cancelled, 401)


@pytest.mark.slow
def test_another_process_finishes_a_sign_in_behind_a_root_path(commands, provider):
    commands.environment["CSSVM_ROOT_PATH"] = "/credit"
    first, second = (commands.serve("--no-trainer") for _ in range(2))
    public = f"http://127.0.0.1:{free_port()}"
    as_proxied = {"Host": public.removeprefix("http://")}
    provider.start(f"{public}/credit")
    leaving = first.client.get("/console/sign-in?then=/console/audit", headers=as_proxied)
    cookie, *attributes = leaving.headers.get_list("set-cookie")[0].split("; ")
    assert "Path=/credit/console/sign-in/callback" in attributes
    with closing(httpx2.Client(follow_redirects=True)) as browser:
        back = way_back(browser, browser.get(leaving.headers["location"]), "validator")
    stripped = str(back).removeprefix(f"{public}/credit")
    arriving = second.client.get(stripped, headers=as_proxied | {"Cookie": cookie})
    assert arriving.headers["location"] == "/credit/console/audit"
    session = {"Cookie": f"cssvm_session={arriving.cookies['cssvm_session']}"}
    assert first.client.get("/console/audit", headers=session).status_code == 200


@pytest.mark.slow
def test_while_the_provider_is_down_the_console_says_so_and_takes_a_key(browser, database):
    assert "cannot be reached" in text(browser.get("/console/audit"), 503)
    key = bearer(database, "auditor", "audit")["Authorization"].split()[1]
    assert (
        send(browser, "/console/sign-in?then=/console/audit", key=key).url.path == "/console/audit"
    )


@pytest.mark.browser
def test_a_form_and_a_chosen_file_outlast_the_session(
    server, provider, new_page, database, tmp_path
):
    def sign_in_in_another_tab():
        with page.context.expect_page() as opened:
            press(page, "Sign in again in another tab")
        opened.value.get_by_role("button", name="Sign out").wait_for()

    provider.start(address_of(server))
    page = new_page(provider=provider.issuer)
    page.goto("/console/upload?dataset=loans")
    log_in_as(page, "modeller")
    (tmp_path / "loans.csv").write_text(as_csv(book()))
    page.locator("[type=file]").set_input_files(tmp_path / "loans.csv")
    end_sessions(database)
    press(page, "Store it")
    sign_in_in_another_tab()
    press(page, "Store it")
    page.get_by_text("applications went").wait_for(timeout=120_000)

    page.goto("/console/train?dataset=loans")
    end_sessions(database)
    press(page, "Start training")
    page.get_by_text("What you typed is kept").wait_for()
    assert page.get_by_label("API key").count() == 0
    sign_in_in_another_tab()
    press(page, "Then send it again")
    page.get_by_role("heading", name="Send it again").wait_for()
    press(page, "Send it again")
    page.get_by_text("by modeller").wait_for()


@pytest.mark.browser
@pytest.mark.ci
def test_staff_sign_in_and_out_in_a_browser(server, provider, new_page, database):
    provider.start(address_of(server))
    page = new_page(provider=provider.issuer)
    page.goto("/console/audit")
    log_in_as(page, "visitor")
    page.get_by_text("knows you as visitor, but gives you no role").wait_for()
    assert page.get_by_label("API key").count() == 0
    page.set_viewport_size({"width": 390, "height": 500})
    press(page, "Sign in with your work account")
    log_in_as(page, "validator")
    page.wait_for_url("**/console/audit")
    assert "validator" in page.locator("header").inner_text()

    # A form leads through the provider and back, which its `form-action` alone would forbid.
    end_sessions(database)
    page.get_by_label("By", exact=True).fill("nobody")
    page.keyboard.press("Enter")
    page.wait_for_url("**/console/audit?*created_by=nobody*")
    page.get_by_role("button", name="Sign out").wait_for()

    press(page, "Sign out")
    page.get_by_role("link", name="Sign in with your work account").wait_for()
    page.goto("/console/audit")
    press(page, "Sign in with your work account")
    page.get_by_label("User").wait_for()  # although the provider still knows the validator
