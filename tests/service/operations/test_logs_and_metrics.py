import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from service.db import tables
from tests.project import ROOT
from tests.service.support import applicant, book, change, declinable, expect, refusal

PRIVATE = "Zq7private"


def scraped(api):
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


@pytest.mark.slow
def test_logs_are_json_with_request_ids_and_no_applicants_data(live, commands, database):
    api = commands.serve()
    api.store([loan | {"application_id": f"{PRIVATE}{i}"} for i, loan in enumerate(book(100))])
    api.train()
    [decision] = api.decide(
        declinable(PRIVATE) | {"features": applicant(purpose=PRIVATE)["features"]}
    )
    expect(api.post_review(decision, "approve", PRIVATE))
    refusal(api.post_predict(applicant(amount=PRIVATE)))
    refusal(api.client.get(f"/{PRIVATE}"), 404)
    named = api.client.get(f"/decisions?application_id={PRIVATE}", headers={"X-Request-ID": "r-1"})
    assert named.headers["X-Request-ID"] == "r-1"
    assert (
        api.client.get("/health", headers={"X-Request-ID": '"}'}).headers["X-Request-ID"].isalnum()
    )
    # Reading these rows fails with a message that quotes them.
    change(database, update(tables.decisions).values(decision=PRIVATE))
    assert decision["decision_id"] in api.get("/decisions")["damaged"]
    change(database, update(tables.jobs).values(status=PRIVATE))
    broken = api.client.get("/jobs")
    assert broken.headers["X-Request-ID"] in refusal(broken, 500)["detail"]
    api.process.terminate()
    api.process.wait()

    assert PRIVATE not in commands.log.read_text()
    lines = [json.loads(line) for line in commands.log.read_text().splitlines()]
    [own] = [line for line in lines if line.get("request_id") == "r-1"]
    assert own.items() >= {"route": "/decisions", "status": 200, "caller": "(no key)"}.items()
    [failure] = [line for line in lines if line["level"] == "error"]
    assert failure["request_id"] == broken.headers["X-Request-ID"]
    assert failure["error"] == "ValidationError"
    assert any("list_jobs" in place for place in failure["stack"])


@pytest.mark.postgres
def test_metrics_count_requests_decisions_and_jobs(live):
    before = scraped(live)
    live.decide(declinable("a"), declinable("b"))
    refusal(live.client.get("/decisions/none"), 404)
    expect(live.post_train(), 202)
    after = scraped(live)

    def rise(*key):
        return after[key] - before.get(key, 0)

    assert rise("cssvm_decisions_total", "decline") == 2
    assert rise("cssvm_requests_total", "/decisions/{decision_id}", "404", "GET") == 1
    assert rise("cssvm_request_duration_seconds_count", "/predict", "POST") == 1
    assert (after["cssvm_jobs", "queued"], after["cssvm_database_up",]) == (1, 1)


def test_the_prometheus_rules_name_only_metrics_that_exist(live):
    live.decide(applicant())
    named = set(
        re.findall(r"cssvm_\w+", (ROOT / "docs/reference/prometheus-rules.yml").read_text())
    )
    assert "cssvm_alerts" in named
    assert named <= set(re.findall(r"^cssvm_\w+", live.client.get("/metrics").text, re.MULTILINE))
