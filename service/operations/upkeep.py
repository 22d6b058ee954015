"""What every API process does in the background: sealing decisions and forgetting old replies."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from service.audit.sealing import seal
from service.database import Database
from service.idempotency import forget_old_replies

logger = logging.getLogger(__name__)


@contextmanager
def upkeep(database: Database, seconds: float) -> Iterator[None]:
    """Every so many seconds, and once more on leaving the block."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            _tidy(database)

    thread = threading.Thread(target=repeat, name="upkeep", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        _tidy(database)


def _tidy(database: Database) -> None:
    for chore in (seal, forget_old_replies):
        try:
            chore(database)
        except Exception:
            logger.warning("Upkeep failed, and will be tried again", exc_info=True)
