"""Feeding uvicorn's HTTP parser, which by itself has no limits and loses some bodies."""

from contextlib import suppress
from typing import Any

import httptools
from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.core.errors import TooLarge
from service.platform.http.problems import error_reply

# Of a request line with its headers, and of a chunk's size line or the trailers.
MAX_HEAD_BYTES = 64 * 2**10
# Requests that wait on one connection for the reply to an earlier one.
MAX_PIPELINED = 100
TOO_LONG = (
    f"A request's address and headers may have at most {MAX_HEAD_BYTES // 2**10} kB together, "
    "and so may its trailers; send data in the body."
)


class HeadTooLarge(TooLarge):
    status = 431


class ParsingProtocol(HttpToolsProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # The bytes since the last end of a head, piece of a body or end of a request.
        self._head_bytes = 0
        self._offers_upgrade = False
        # False once the connection is to close. What still arrives is then thrown away.
        self.takes_requests = True

    def data_received(self, data: bytes) -> None:
        """The parser keeps a header until it is whole, so it gets no more than the limit allows."""
        self._unset_keepalive_if_required()
        rest = memoryview(data)
        while rest and self.takes_requests:
            parsed = self._parse(rest[: MAX_HEAD_BYTES - self._head_bytes])
            rest = rest[parsed:]
            if self._head_bytes >= MAX_HEAD_BYTES and self.takes_requests:
                self._refuse_head()

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            self._close_after_replies()
            raise httptools.HttpParserError("A callback can stop the parser only by raising.")
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        # The parser takes every CONNECT for an upgrade, whatever its headers say.
        self._offers_upgrade = (
            self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"
        )
        if not self._offers_upgrade:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if not self._offers_upgrade:
            self.on_request_complete()

    def on_request_complete(self) -> None:
        """The whole of a request has arrived."""
        super().on_message_complete()

    def _parse(self, piece: memoryview) -> int:
        """Returns how many of the bytes were used."""
        self._head_bytes += len(piece)
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserUpgrade as upgrade:
            if self._offers_upgrade:
                self._parse_again_without_upgrade()
            return upgrade.args[0]
        except httptools.HttpParserError:
            if self.takes_requests:
                self._refuse_malformed()
        return len(piece)

    def _parse_again_without_upgrade(self) -> None:
        """Java's client and `curl --http2` offer HTTP/2, and a server may ignore the offer.

        But the parser then skips the body, which it takes for the start of the other protocol.
        """
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b:%b" % header for header in self.headers if header[0] != b"upgrade"]
        # The old parser would ignore it, if the request said `Connection: close`.
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self._parse(memoryview(b"\r\n".join([*lines, b"", b""])))

    def _refuse_malformed(self) -> None:
        self.takes_requests = False
        message = "Invalid HTTP request received."
        self.logger.warning(message)
        self.send_400_response(message)

    def _refuse_head(self) -> None:
        self.logger.warning("A request's headers were too long.")
        self.takes_requests = False
        if self.cycle and not self.cycle.response_complete:
            if not self.cycle.more_body:  # it is an earlier request, and has a right to its reply
                self._close_after_replies()
                return
            if self.pipeline or self.cycle.response_started:
                self.transport.abort()
                return
            self._abandon_request()
        self._send_last_reply(error_reply(self._path(), HeadTooLarge(TOO_LONG)))

    def _close_after_replies(self) -> None:
        """HTTP has a client send the requests that got no reply again."""
        self.takes_requests = False
        self.cycle.keep_alive = False

    def _abandon_request(self) -> None:
        """The route that waits for the body's end hears that its client has left."""
        self.cycle.disconnected = True
        self.cycle.waiting_for_100_continue = False
        self.cycle.message_event.set()

    def _path(self) -> str:
        """As far as it has arrived. Before the first request, there is no `url`."""
        return getattr(self, "url", b"").partition(b"?")[0].decode("latin-1")

    def _send_last_reply(self, reply: Response) -> None:
        """Closing with unread data would reset the connection, and the reply could be lost."""
        headers = [*self.server_state.default_headers, *reply.raw_headers]
        lines = [b"%b: %b\r\n" % header for header in (*headers, (b"connection", b"close"))]
        self.transport.write(
            b"".join([STATUS_LINE[reply.status_code], *lines, b"\r\n", reply.body])
        )
        with suppress(OSError):  # the client has left
            self.transport.write_eof()
        self.flow.resume_reading()
