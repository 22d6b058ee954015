"""A real server under load."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.platform.db import tables
from tests.service.support import applicant, book, count, eventually, expect


@pytest.mark.slow
@pytest.mark.postgres
def test_every_process_serves_a_new_activation_and_no_burst_loses_a_decision(commands, database):
    api = commands.serve("--workers", "2")
    eventually(lambda: commands.log.read_text().count("startup complete") == 2)
    api.store(book())
    api.train()
    api.train()
    with ThreadPoolExecutor(200) as pool:
        burst = list(pool.map(lambda _: api.post_predict(applicant()), range(200)))
        answered = [response for response in burst if response.status_code == 200]
        assert all(
            reply.status_code == 503 and reply.headers["Retry-After"]
            for reply in burst
            if reply not in answered
        )
        assert count(database, tables.decisions) == len(answered) > 0

        expect(api.client.post("/models/default/versions/2/activate"))
        replies = pool.map(lambda _: expect(api.post_predict(applicant())), range(50))
        assert {reply["version"] for reply in replies} == {2}
    counted = re.findall(r"^cssvm_decisions_total\S* (\S+)", api.client.get("/metrics").text, re.M)
    assert sum(map(float, counted)) == len(answered) + 50
    assert api.get("/audit/verify")["sealed_decisions"] == len(answered) + 50


def test_an_open_service_refuses_to_listen_beyond_loopback(commands):
    assert "cssvm keys create" in commands.run("serve", "--host", "0.0.0.0", succeeds=False).stderr


@pytest.mark.postgres
def test_an_exhausted_pool_gives_503_and_the_service_recovers(idle_api, monkeypatch):
    database = idle_api.client.app.state.database
    monkeypatch.setattr(database.engine.pool, "_timeout", 0.1)
    held = [database.read() for _ in range(20)]
    response = idle_api.client.get("/ready")
    assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
    assert idle_api.get("/health") == {"status": "alive"}
    for connection in held:
        connection.close()
    assert idle_api.get("/ready") == {"status": "ready"}


def test_the_examples_in_the_api_docs_work_in_order(api):
    paths = api.get("/openapi.json")["paths"]
    sent = 0
    for path, status in (
        ("/datasets/{name}/applications", 201),
        ("/train", 200),
        ("/predict", 200),
    ):
        operation = paths[path]["post"]
        target = path.format(name="demo") + ("?wait=120" if path == "/train" else "")
        for media_type, content in operation["requestBody"]["content"].items():
            for example in content.get("examples", {}).values():
                body = {"json" if "json" in media_type else "content": example["value"]}
                reply = expect(
                    api.client.post(target, headers={"Content-Type": media_type}, **body), status
                )
                assert not reply.get("error")
                assert not reply.get("warnings")
                sent += 1
    assert sent == 6


def test_every_reference_in_the_api_docs_resolves(idle_api):
    response = idle_api.client.get("/openapi.json")
    referenced = set(re.findall(r'"\$ref":"#/components/schemas/(.*?)"', response.text))
    assert "Application" in referenced <= response.json()["components"]["schemas"].keys()
