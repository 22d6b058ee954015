"""The programs of docs/how-to/integrate.md, run as they stand but for their ports."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from standardwebhooks import Webhook

from tests.project import examples
from tests.service.processes import free_port
from tests.service.support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.ci]

PAGE = "how-to/integrate"
GSON = os.environ.get("CSSVM_TEST_GSON", "/usr/share/java/gson.jar")
RUNNERS = {"python": [sys.executable], "java": ["java", "-cp", GSON]}
FILES = {"python": ("client.py", "receiver.py"), "java": ("Client.java", "Receiver.java")}


@pytest.mark.parametrize("language", RUNNERS)
def test_the_client_and_the_receiver_handle_every_kind_of_reply(commands, language):
    receiver_port = free_port()
    set_up(commands, receiver_port)
    auditor = commands.run("keys", "create", "auditor", "--scope", "audit").stdout.strip()
    api = commands.serve("--no-trainer")
    api.client.headers["Authorization"] = f"Bearer {auditor}"
    [application] = map(json.loads, examples(PAGE, "json"))

    with unreliable_proxy(api.client.base_url) as proxy_port:
        client, receiver = write_programs(commands, language, proxy_port, receiver_port)
        result = ask(commands, client, application)
        assert result.returncode == 0, result.stderr
        declined = result.stdout.splitlines()
        assert declined[0].startswith("decline ")
        assert declined[1] == "notice unknown_category"
        assert declined[2].startswith("reason ")
        assert declined[-1] == "offer approve"
        stored = [decision["decision"] for decision in api.everything("/decisions")]
        assert stored == ["decline", "approve"], "the retries stored nothing"

        application["features"] |= {"amount": 26_000, "income": 200_000}
        action, decision_id = ask(commands, client, application).stdout.split()[:2]
        assert action == "refer"

        del application["features"]["income"]
        assert "invalid_fields: Correct this" in ask(commands, client, application).stderr

    commands.start(program=receiver)
    commands.run("referrals", "review", decision_id, "approve")
    eventually(lambda: f"approve {decision_id}\n" in commands.log.read_text(), 60)
    check_forged_and_repeated_events(commands)


def set_up(commands, receiver_port):
    """Run the page's first block, and keep the variables that it exports."""
    [script] = examples(PAGE, "sh")
    script = script.replace("9000", str(receiver_port))
    names = ("KEY", "CSSVM_WEBHOOK_URL", "CSSVM_WEBHOOK_SECRET")
    output = commands.shell(f"{script}\nprintenv {' '.join(names)}")
    commands.environment.update(zip(names, output.split()[-len(names) :], strict=True))


def write_programs(commands, language, service_port, receiver_port):
    """The command lines of the client and the receiver."""
    for name, source in zip(FILES[language], examples(PAGE, language), strict=True):
        source = source.replace(":8000", f":{service_port}")
        source = source.replace(", 9000)", f", {receiver_port})")
        (commands.folder / name).write_text(source)
    return [[*RUNNERS[language], name] for name in FILES[language]]


def ask(commands, client, application):
    return subprocess.run(
        client,
        input=json.dumps(application),
        cwd=commands.folder,
        env=commands.environment,
        capture_output=True,
        text=True,
        timeout=120,
    )


@contextmanager
def unreliable_proxy(service_url):
    """Passes every request on. It loses the first reply, and gives a 503 for the second."""
    faults = ["lose the reply", "answer 503"]

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            url = service_url.join(self.path)
            reply = httpx2.post(url, content=body, headers=dict(self.headers), timeout=60)
            fault = faults.pop(0) if faults else None
            if fault == "answer 503":
                self.send_error(503)
            elif fault is None:
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
    assert faults == []


def check_forged_and_repeated_events(commands):
    url = commands.environment["CSSVM_WEBHOOK_URL"]
    now = datetime.now(UTC)
    data = {"decision": "decline", "decision_id": "repeated"}
    body = json.dumps({"type": "decision.reviewed", "data": data})
    signature = Webhook(commands.environment["CSSVM_WEBHOOK_SECRET"]).sign("one", now, body)
    headers = {
        "webhook-id": "one",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signature,
    }
    forged = body.replace("decline", "approve")
    replies = [httpx2.post(url, content=sent, headers=headers) for sent in (forged, body, body)]
    assert [reply.status_code for reply in replies] == [401, 204, 204]
    assert commands.log.read_text().count(" repeated\n") == 1
