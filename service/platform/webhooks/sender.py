"""The thread in each API process that sends the waiting events, one at a time and in order."""

import itertools
import logging
import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import TYPE_CHECKING

from anyio.from_thread import BlockingPortal, start_blocking_portal
from sqlalchemy import Connection, Row, exc

from service.platform.audit.events import get_event
from service.platform.context import Context
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS
from service.platform.db.engine import Database
from service.platform.processes.background import in_background
from service.platform.webhooks import outbox
from service.platform.webhooks.lease import Lease, LeaseLost, is_free
from service.platform.webhooks.messages import Message, NotDelivered, message_of
from service.settings import Settings

if TYPE_CHECKING:
    from service.platform.webhooks.receiver import Receiver

POLL_SECONDS = 0.2
POLLS_PER_RENEWAL = 5
RETRY_SECONDS = 2
EVENTS_PER_LEASE = 100
DAMAGED = "The event cannot be read; run `cssvm audit verify`."

logger = logging.getLogger(__name__)


def load_receiver(settings: Settings) -> "Receiver | None":
    """None without a URL. A mistake in the URL or the secret raises InvalidInput."""
    if not settings.webhook_url:
        return None
    from service.platform.webhooks.receiver import Receiver  # only here, since it is slow to load

    return Receiver(settings)


@contextmanager
def background_events(context: Context) -> Iterator[None]:
    """Send events during the block, if a URL is set. Leaving it abandons a post under way."""
    receiver = load_receiver(context.settings)
    if receiver is None:
        yield
        return
    outbox.begin_events(context.database)
    # Posts run on an event loop of their own, where one can be cancelled at any point.
    with start_blocking_portal() as portal:
        try:
            with in_background("events", Sender(context.database, receiver, portal).run):
                yield
        finally:
            portal.call(receiver.close)


class Sender:
    def __init__(self, database: Database, receiver: "Receiver", portal: BlockingPortal) -> None:
        self._database = database
        self._receiver = receiver
        self._portal = portal

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if not self._take_turn(stop):
                    stop.wait(POLL_SECONDS)
            except LeaseLost:
                stop.wait(POLL_SECONDS)
            except Exception:
                logger.warning("Sending events failed, and will be tried again", exc_info=True)
                stop.wait(RETRY_SECONDS)

    def _take_turn(self, stop: threading.Event) -> bool:
        """Whether any event was due. An idle turn only reads."""
        with self._database.read() as connection:
            cursor = outbox.read_cursor(connection)
            event_ids = _due_events(connection, cursor) if cursor else []
        if cursor is None:  # after a reset
            outbox.begin_events(self._database)
        elif event_ids:
            self._send(event_ids, Lease(self._database, cursor), stop)
        return bool(event_ids)

    def _send(self, event_ids: list[int], lease: Lease, stop: threading.Event) -> None:
        for event_id in event_ids:
            try:
                self._post(self._message(event_id), lease, stop)
            except futures.CancelledError:
                break
            except NotDelivered as failure:
                logger.warning("Event %s will be sent again. %s", event_id, failure)
                lease.record_failure(str(failure))
                return
            lease.record_delivery(event_id)
            if stop.is_set():
                break
        lease.release()

    def _message(self, event_id: int) -> Message:
        with self._database.read() as connection:
            try:
                return message_of(connection, get_event(connection, event_id))
            except (*MALFORMED_ROW_ERRORS, exc.NoResultFound):
                raise NotDelivered(DAMAGED) from None

    def _post(self, message: Message, lease: Lease, stop: threading.Event) -> None:
        """Renew the lease until the receiver answers. A stop raises CancelledError."""
        post = self._portal.start_task_soon(self._receiver.post, message)
        try:
            for poll in itertools.count(1):
                if futures.wait([post], POLL_SECONDS).done or stop.is_set():
                    break
                if poll % POLLS_PER_RENEWAL == 0:
                    lease.renew()
        finally:
            post.cancel()  # which does nothing to one that has ended
        post.result()


def _due_events(connection: Connection, cursor: Row) -> list[int]:
    if not is_free(cursor):
        return []
    waiting, oldest = outbox.count_waiting(connection, cursor.sent_through)
    if oldest is None:
        return []
    return outbox.next_waiting(connection, oldest - 1, min(waiting, EVENTS_PER_LEASE))
