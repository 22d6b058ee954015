import json
import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from service.platform.db import tables
from tests.project import ROOT
from tests.service.support import applicant, book, change, declinable, expect, refusal

PRIVATE = "Zq7private"
RULES = ROOT / "docs/reference/prometheus-rules.yml"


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
    named = set(re.findall(r"cssvm_\w+", RULES.read_text()))
    assert "cssvm_alerts" in named
    assert named <= set(re.findall(r"^cssvm_\w+", live.client.get("/metrics").text, re.MULTILINE))


def failing_slowly(route, alerts):
    """A case for promtool, in which every request to the route fails after two seconds."""
    bucket = "cssvm_request_duration_seconds_bucket"
    rises = {
        f'cssvm_requests_total{{route="{route}", status="503"}}': 60,
        f'{bucket}{{route="{route}", le="1.0"}}': 0,
        f'{bucket}{{route="{route}", le="2.5"}}': 60,
        f'{bucket}{{route="{route}", le="+Inf"}}': 60,
    }
    firing = 'count(ALERTS{alertname=~"CssvmDecisions.*", alertstate="firing"}) or vector(0)'
    expected = [{"labels": "{}", "value": alerts}]
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"0+{n}x20"} for name, n in rises.items()],
        "promql_expr_test": [{"expr": firing, "eval_time": "20m", "exp_samples": expected}],
    }


@pytest.mark.slow
def test_the_prometheus_rules_watch_every_route_that_decides(idle_api, tmp_path):
    for path in ("/predict", "/v2/models/a/infer", "/v2/models/a/versions/1/infer"):
        idle_api.client.post(path)
    routes = re.findall(r'route="(/predict|[^"]*/infer)"', idle_api.client.get("/metrics").text)
    assert len(set(routes)) == 3
    cases = [failing_slowly(route, alerts=2) for route in set(routes)]
    cases.append(failing_slowly("/train", alerts=0))
    file = tmp_path / "cases.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    result = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
