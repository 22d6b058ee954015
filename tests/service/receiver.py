"""A webhook's receiver on loopback, which checks each post with the Standard Webhooks library."""

import base64
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from service.platform.processes.background import in_background
from tests.service.support import eventually

SECRET = "whsec_" + base64.b64encode(b"synthetic secret of the receiver").decode()


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    arrived_at: float

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def event(self):
        """Raises if the signature is wrong."""
        return Webhook(SECRET).verify(self.body, self.headers)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # the sender was killed
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.post = Post(self.path, headers, body, time.monotonic())
        self.server.posts.append(self.post)
        self.server.answer(self)

    do_GET = do_POST

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def reply(self, status, **headers):
        self.send_response(status)
        for name, value in ({"content-length": 0} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def accept(handler):
    handler.server.accepted.append(handler.post)
    handler.reply(204)


def refuse(handler):
    handler.reply(503)


def hang(handler):
    handler.server.closing.wait()


class Receiver(ThreadingHTTPServer):
    """Set `answer` to a function like those above."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        scheme = "https" if tls else "http"
        self.url = f"{scheme}://127.0.0.1:{self.server_port}/events"
        self.environment = {"CSSVM_WEBHOOK_URL": self.url, "CSSVM_WEBHOOK_SECRET": SECRET}
        self.answer = accept
        self.posts = []
        self.accepted = []
        self.closing = threading.Event()

    def events(self, count):
        """The accepted events, once there are so many."""
        eventually(lambda: len(self.accepted) >= count)
        return [post.event for post in self.accepted]


@contextmanager
def receiving(tls=None):
    receiver = Receiver(tls)
    with receiver, in_background("receiver", lambda _: receiver.serve_forever(0.02)):
        try:
            yield receiver
        finally:
            receiver.closing.set()
            receiver.shutdown()
