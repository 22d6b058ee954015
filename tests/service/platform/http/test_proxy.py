"""The service under a prefix, behind nginx with TLS."""

import re
import ssl
import subprocess
from contextlib import suppress

import httpx2
import pytest
import yaml

from service.platform.jobs.schemas import Waiting
from tests.project import ROOT, examples
from tests.service.processes import free_port
from tests.service.support import bearer, eventually, refusal

pytestmark = pytest.mark.slow

# The manual's settings, without its first two lines and its last.
DOCUMENTED = "\n".join(examples("how-to/deploy", "nginx")[0].splitlines()[2:-1])
# It calls from another address than 127.0.0.1, as Docker's gateway does.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path t; proxy_temp_path t;
  fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /credit/ {{
      proxy_pass {service}/; proxy_bind 127.0.0.2;
      {settings}
    }}
  }}
}}
"""
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
    "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)


def start_nginx(commands, service, settings):
    """Its address, and the TLS context that trusts it."""
    folder = commands.folder
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, service=service, settings=settings))
    subprocess.run(CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    commands.start(
        program=["/usr/sbin/nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]
    )
    return f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=folder / "cert.pem")


def test_the_documented_timeout_outlasts_the_longest_wait():
    [hours] = re.findall(r"proxy_read_timeout (\d+)h;", DOCUMENTED)
    assert 3600 * int(hours) > Waiting.model_json_schema()["properties"]["wait"]["maximum"]


@pytest.mark.parametrize("settings", ["", DOCUMENTED], ids=["bare", "documented"])
def test_an_open_service_does_not_answer_through_nginx(commands, settings):
    site, tls = start_nginx(commands, commands.serve("--no-trainer").client.base_url, settings)

    def answered():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{site}/credit/decisions", verify=tls)

    assert "through a proxy" in refusal(eventually(answered), 403)["detail"]


def test_the_console_and_the_api_work_under_a_prefix_with_a_secure_cookie(live, commands, database):
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["api"]
    trusted = re.fullmatch(r"\${\w+:-(.*)}", compose["environment"]["FORWARDED_ALLOW_IPS"])[1]
    commands.environment |= {"FORWARDED_ALLOW_IPS": trusted, "CSSVM_ROOT_PATH": "/credit"}
    key = bearer(database, "modeller", "train")
    service = commands.serve("--no-trainer").client.base_url
    site, tls = start_nginx(commands, service, DOCUMENTED)

    with httpx2.Client(base_url=site, verify=tls, follow_redirects=True, timeout=60) as client:

        def opened():
            with suppress(httpx2.TransportError):
                return client.get("/credit/console/models/default")

        form = eventually(opened)
        csrf = re.search(r'name="csrf" value="(\w+)"', form.text)[1]
        page = client.post(form.url, data={"csrf": csrf, "key": key["Authorization"].split()[1]})
        assert page.url == f"{site}/credit/console/models/default"
        assert {(cookie.secure, cookie.path) for cookie in client.cookies.jar} == {
            (True, "/credit")
        }
        addresses = set(re.findall(r'(?:href|src)="(/[^"]*)"', page.text))
        assert len(addresses) > 8
        statuses = {address: client.get(address).status_code for address in addresses}
        assert {address: status for address, status in statuses.items() if status != 200} == {}
        assert 'action="/credit/console/sign-out"' in page.text

        assert client.get("/credit/models/", headers=key).url == f"{site}/credit/models"
        assert client.get("/credit/openapi.json").json()["servers"] == [{"url": "/credit"}]
        job = client.post("/credit/train", json={"dataset": "loans"}, headers=key)
        assert client.get(job.headers["location"], headers=key).json()["status"] == "queued"
