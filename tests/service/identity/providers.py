"""Identity providers on loopback: a small one that only publishes keys, and npm's oidc-provider."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
from joserfc import jws, jwt
from joserfc.jwk import ECKey, RSAKey

from tests.service.processes import free_port, kill
from tests.service.support import eventually

AUDIENCE = "credit-api"
CLIENT_SECRET = "synthetic-secret-of-the-console"
REAL_PROVIDER = Path(__file__).parent / "provider"
ROLES = {
    "modeller": ["cssvm:train", "cssvm:approve"],
    "validator": ["cssvm:approve", "cssvm:audit"],
    "loan-system": ["cssvm:predict"],
    "visitor": ["canteen"],
}


def new_key(key_id):
    return ECKey.generate_key("P-256", {"kid": key_id} if key_id else None)


def as_bearer(token):
    return {"Authorization": f"Bearer {token}"}


class KeyPublisher(ThreadingHTTPServer):
    """Its `state` is "up", "down" or "hanging". The tests sign their own tokens with its keys."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Documents)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.metadata = {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/keys"}
        self.keys = [new_key("first")]
        self.state = "up"
        self.fetches = 0
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def token(self, key=None, header=None, **changes):
        """A claim that is None is left out."""
        key = key or self.keys[0]
        claims = {"iss": self.issuer, "aud": AUDIENCE, "exp": int(time.time()) + 600}
        claims |= {"sub": "validator", "roles": ["cssvm:audit"], **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        header = header or {"alg": "ES256", "kid": key.kid}
        registry = jws.JWSRegistry(algorithms=[header["alg"]], strict_check_header=False)
        return jwt.encode(header, claims, key, registry=registry, default_type=None)


class _Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        publisher = self.server
        document = publisher.metadata
        if self.path == "/keys":
            document = {"keys": [key.as_dict(private=False) for key in publisher.keys]}
        else:
            publisher.fetches += 1
        if publisher.state == "hanging":
            publisher.released.wait()
        with suppress(OSError):  # the service has given up
            self.send_response(200 if publisher.state == "up" else 502)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


class RealProvider:
    """It is called localhost, which to a browser is another site than the service's 127.0.0.1."""

    def __init__(self, commands):
        assert (REAL_PROVIDER / "node_modules").exists(), "Run `make test-provider` first."
        self.commands = commands
        self.port = free_port()
        self.issuer = f"http://localhost:{self.port}"
        self.process = None
        commands.environment |= {
            "CSSVM_OIDC_ISSUER": self.issuer,
            "CSSVM_OIDC_AUDIENCE": AUDIENCE,
            "CSSVM_OIDC_CLIENT_ID": "console",
            "CSSVM_OIDC_CLIENT_SECRET": CLIENT_SECRET,
        }

    def start(self, *consoles, roles_in="access_token"):
        """With a new signing key. `consoles` are the addresses that people may return to."""
        self.stop()
        key = RSAKey.generate_key(2048, auto_kid=True)
        returns = [f"{address}/console/sign-in/callback" for address in consoles]
        clients = [{"client_id": "console", "redirect_uris": returns}]
        machine = {"grant_types": ["client_credentials"], "response_types": [], "redirect_uris": []}
        clients += [{"client_id": name, **machine} for name in ROLES]
        options = {
            "issuer": self.issuer,
            "audience": AUDIENCE,
            "keys": [key.as_dict(private=True)],
            "clients": [client | {"client_secret": CLIENT_SECRET} for client in clients],
            "roles": ROLES,
            "rolesIn": roles_in,
        }
        file = self.commands.folder / "provider.json"
        file.write_text(json.dumps(options))
        self.process = self.commands.start(file, program=["node", REAL_PROVIDER / "server.js"])
        eventually(self._listens)

    def stop(self):
        if self.process:
            kill(self.process)
            self.process = None

    def token(self, client):
        form = {"grant_type": "client_credentials"}
        reply = httpx2.post(f"{self.issuer}/token", data=form, auth=(client, CLIENT_SECRET))
        return reply.raise_for_status().json()["access_token"]

    def _listens(self):
        assert self.process.poll() is None, self.commands.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
