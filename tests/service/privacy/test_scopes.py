"""Each scope calls every route and page, and must not find what it may not read."""

import html
import itertools
import re

import pytest
from sqlalchemy import select, update

from service.core.callers import Scope
from service.models.upgrade import rounded_range
from service.platform.db import tables
from service.portfolio.backtests.withholding import without_small_sums
from tests.service.console.support import sign_in, token
from tests.service.console.test_pages import ALLOWED as PAGES
from tests.service.identity.test_keys import ALLOWED as ROUTES
from tests.service.support import (
    applicant,
    approvable,
    bearer,
    book,
    change,
    codes,
    expect,
    refusal,
    rule,
)

SUBJECT = {"erase", "audit"}
DATA = {"train", "audit"}
DECISIONS = {"review", "audit"}
# Each planted value, and the scopes that may read it.
READERS = {
    "TRAINED-41": DATA | SUBJECT,
    r"987,?654": DATA | SUBJECT,  # that applicant's income, which is the highest
    "DECIDED-52": DECISIONS | SUBJECT,
    r"876,?543": DECISIONS | SUBJECT,  # that one's, who alone swaps in the back-test
    r"2,?700\.68": DECISIONS | SUBJECT,  # an amount that was offered to somebody
    "PLANTED-NOTE": DECISIONS | SUBJECT,
    "SKIPPED-63": DECISIONS,  # whom the back-test leaves out
    "PLANTED-FAITH": DECISIONS | SUBJECT,  # of a loan whose outcome the modeller invents
}
OFFERING = {
    "cost_formula": {"gain": "1000", "loss": "amount ** 3 / 1e9"},
    "policy": {"offers": {"amount": ["amount / 16"]}},
}
BACKTEST = {"versions": [1, 3], "amount": "income", "groups": ["income", "religion"]}
FAR_OUT = applicant(income="2000000", amount="500%")
# What to send. A route that is not listed gets no query and no body.
QUERIES = {
    "GET /subject-access": [
        {"application_id": key} for key in ("TRAINED-41", "DECIDED-52", "OFFERED-74", "ENDED-1")
    ],
    "POST /models/{name}/backtest": [{"wait": 60}],
    "GET /console/decisions/export": [{"format": "csv"}],
}
BODIES = {
    "POST /predict": [
        {"applications": [application], "dry_run": dry_run, "explain": True}
        for application in (applicant(income=2e6), FAR_OUT)
        for dry_run in (False, True)
    ],
    "POST /models/{name}/backtest": [BACKTEST, BACKTEST | {"versions": [1, 2]}],
    "POST /outcomes": [{"outcomes": [{"application_id": "ENDED-1", "outcome": "good"}]}],
    "POST /datasets/{name}/outcomes": [{"model": "default"}],
    "POST /erasures": [{"application_ids": ["ENDED-1"], "reason": "x", "dry_run": True}],
}
# These would take away what the later scopes look for, so they get no real target.
DESTRUCTIVE = re.compile(r"^DELETE|/(retire|activate)$")


def person(key, **features):
    application = approvable(key)
    application["features"] |= {"religion": "other"} | features
    return application


@pytest.fixture
def targets(api):
    """The values for each parameter of a path."""
    loans = book(300)
    for place, loan in enumerate(loans):
        loan["features"]["religion"] = ("one", "other")[place % 2]
    loans[5]["application_id"] = "TRAINED-41"
    loans[5]["features"]["income"] = 987654.321
    api.store(loans)
    api.train(exclude=["late_payments"], groups=["income"], **OFFERING)
    api.train(activate=False)
    api.revise(1, policy={"rules": [rule("rich", "income > 800000")]})
    skipped = person("SKIPPED-63")
    del skipped["features"]["late_payments"]
    others = [person(f"ENDED-{n}", religion=f"PLANTED-FAITH-{n}") for n in range(1, 30)]
    decided = api.decide(person("DECIDED-52", income=876543.219), skipped, *others)
    too_large = person("OFFERED-74", amount=43210.88) | {"costs": {"gain": 1000, "loss": 1e6}}
    [offered] = api.decide(too_large)
    expect(api.post_review(decided[0], "approve", "PLANTED-NOTE"))
    jobs = [api.backtest(1, 3, amount="income"), api.backtest(1, 2)]
    return {
        "name": ["default", "loans", "fed"],
        "version": [1, 2],
        "job_id": [job["job_id"] for job in jobs],
        "decision_id": [decided[0]["decision_id"], offered["decision_id"]],
    }


def paths_of(route, targets):
    path = route.split()[1]
    names = re.findall(r"{(.+?)}", path)
    real = {} if DESTRUCTIVE.search(route) else targets
    for values in itertools.product(*(real.get(name, [999]) for name in names)):
        yield re.sub(r"{.+?}", "{}", path).format(*values)


def replies_of(client, route, targets, **request):
    method = route.split()[0]
    variants = paths_of(route, targets), QUERIES.get(route, [{}]), BODIES.get(route, [None])
    for path, query, body in itertools.product(*variants):
        response = client.request(method, path, params=query, json=body, **request)
        assert response.status_code < 500, (route, response.text)
        yield response.text


@pytest.mark.slow
@pytest.mark.ci
def test_no_scope_finds_a_planted_value_that_it_may_not_read(api, database, targets):
    client = api.client
    # Changes come first, so that the reading routes show what they made.
    routes = sorted(ROUTES, key=lambda route: (route.startswith("GET"), route != "POST /outcomes"))
    found = {planted: {} for planted in READERS}
    for scope in Scope:
        key = {"Authorization": f"Bearer {sign_in(client, database, scope, scope)}"}
        form = {"csrf": token(client)}
        for route in (*routes, *PAGES):
            request = {"headers": key} if route in ROUTES else {"data": form}
            if route in PAGES and route.startswith("GET"):
                request = {}
            replies = "\n".join(replies_of(client, route, targets, **request))
            for planted in READERS:
                if re.search(planted, replies):
                    found[planted].setdefault(scope, []).append(route)
    for planted, allowed in READERS.items():
        assert found[planted].keys() == allowed, (planted, found[planted])
    fed = client.get("/datasets/fed/applications", headers=bearer(database, "a", "audit")).json()
    assert [loan["application_id"] for loan in fed["items"]] == ["ENDED-1"]


@pytest.mark.slow
def test_an_import_of_outcomes_is_audited_and_says_what_it_withheld(api, database, targets):
    expect(api.post_outcomes(("ENDED-1", "good")))
    modeller = bearer(database, "modeller", "train")
    api.client.headers.update(bearer(database, "both", "train", "audit"))
    stored = expect(api.client.post("/datasets/narrow/outcomes", json={}, headers=modeller), 201)
    assert "protected_left_out" in codes(stored["notices"])
    expect(api.client.post("/datasets/whole/outcomes", json={}), 201)
    narrow, whole = (api.stored(name)[0]["features"] for name in ("narrow", "whole"))
    assert whole.keys() - narrow.keys() == {"religion"}
    expect(api.client.post("/datasets/whole/outcomes", json={}, headers=modeller), 201)
    assert api.stored("whole")[0]["features"] == whole
    protecting = api.train(protected=["religion"], activate=False)["version"]
    refused = refusal(api.post_train(like=protecting, dataset="narrow"))
    assert refused["code"] == "protected_left_out"
    events = api.everything("/audit", action="outcomes.imported")
    assert [(event["created_by"], event["details"]["withheld"]) for event in events] == [
        ("modeller", ["religion"]),
        ("both", []),
        ("modeller", ["religion"]),
    ]


def figures(swapped, **named):
    version = {"approval_rate": 0.5, "referral_rate": 0, "expected_profit": 1, "profit": None}
    swap = {"first": "approve", "second": "decline", "rows": swapped, "with_outcome": 0}
    return named | {
        "rows": 100,
        "with_outcome": 0,
        "versions": [version | {"realised_profit": None}],
        "swap_set": [swap | {"amount": 1, "gain": 1, "loss": 1}],
        "expected_profit_change": {"money": 1},
        "profit_change": None,
    }


@pytest.mark.parametrize(
    ("swapped", "shown"),
    [
        ((5, 5), [1, 1, 1]),
        ((9, 1), [1, None, None]),
        ((9, 1, 1), [1, None, None, None]),
        ((9, 3, 3), [1, 1, None, None]),
    ],
)
def test_a_small_sum_is_withheld_and_is_no_remainder_of_the_others(swapped, shown):
    groups = [figures(rows, feature="f", group="g") for rows in swapped]
    result = without_small_sums(figures(sum(swapped), groups=groups, notes=[]))
    parts = [result, *result["groups"]]
    assert [part["swap_set"][0]["amount"] for part in parts] == shown
    assert [part["versions"][0]["expected_profit"] for part in parts] == shown
    assert codes(result.get("notices", [])) == ["sums_withheld"] * (None in shown)
    assert without_small_sums(result) == result


@pytest.mark.slow
def test_an_amount_that_few_of_many_have_is_withheld(trained, database):
    trained.revise(policy={"rules": [rule("all", "amount > 0")]})
    for debt in (0.4321, 0, 0, None, None, None):
        trained.decide(applicant({"gain": 1000, "loss": 10}, debt_ratio=debt))
    job = trained.backtest(1, 2, amount="debt_ratio")
    assert job["result"]["swap_set"][0]["amount"] == 0.4321
    trained.client.headers.update(bearer(database, "modeller", "train"))
    [swap] = trained.get(f"/jobs/{job['job_id']}")["result"]["swap_set"]
    assert (swap["rows"], swap["amount"], swap["gain"]) == (6, None, 6000)


def test_the_commands_export_only_what_the_key_may_read(live, database, commands):
    commands.environment["CSSVM_KEY"] = bearer(database, "desk", "predict")["Authorization"][7:]
    for export in (["decisions"], ["applications", "--dataset", "loans"]):
        assert "needs the scope" in commands.run("export", *export, succeeds=False).stderr


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("51234 to 987654", "51200 to 988000"),
        ("-12.345 to 0.12345", "-12.4 to 0.124"),
        *((same, same) for same in ("18 to 25", "2005 to 2011", "36", "a to b")),
    ],
)
def test_a_training_range_is_shown_rounded_outwards(stored, shown):
    assert rounded_range(stored) == shown


@pytest.mark.slow
def test_a_report_rounds_the_ranges_that_an_earlier_release_stored(live, database):
    with database.read() as connection:
        record = connection.scalar(select(tables.versions.c.record))
    effects = record["evidence"]["effects"]["features"]
    [income] = [effect for effect in effects if effect["feature"] == "income"]
    income["bands"][-1]["value"] = "51234 to 987654"
    change(database, update(tables.versions).values(record=record))
    report = live.client.get("/models/default/versions/1/report").text
    assert "51200 to 988000" in report
    assert "987654" not in report


@pytest.mark.parametrize(
    ("query", "exported"),
    [
        ("application_id=A-1", ["A-1"]),
        ("search=A-1", ["A-1"]),
        ("search=A-1&part=yes", ["A-1", "A-10"]),
        ("search=A-", ["A-1", "A-10"]),
    ],
)
def test_the_console_exports_the_decisions_that_it_lists(live, query, exported):
    live.decide(approvable("A-1"), approvable("A-10"))
    page = live.client.get(f"/console/decisions?{query}").text
    assert ("A-10" in page) == ("A-10" in exported)
    link = re.search(r'href="([^"]*format=csv)"', page)[1]
    rows = live.client.get(html.unescape(link)).text.splitlines()[1:]
    assert [row.split(",")[0].strip('"') for row in rows] == exported
