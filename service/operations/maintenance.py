"""What every API process does in the background: sealing decisions and deleting old replies."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from service.audit.sealing import seal
from service.db.engine import Database
from service.db.idempotency import delete_old_replies
from service.operations.background import in_background

logger = logging.getLogger(__name__)


@contextmanager
def background_maintenance(database: Database, seconds: float) -> Iterator[None]:
    """Run the tasks at this interval, and once more on leaving the block."""

    def repeat(stop: threading.Event) -> None:
        while not stop.wait(seconds):
            _run_tasks(database)

    try:
        with in_background("maintenance", repeat):
            yield
    finally:
        _run_tasks(database)


def _run_tasks(database: Database) -> None:
    for task in (seal, delete_old_replies):
        try:
            task(database)
        except Exception:
            logger.warning("Maintenance failed, and will be tried again", exc_info=True)
