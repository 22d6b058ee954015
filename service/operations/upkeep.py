"""What every API process does in the background: sealing decisions and forgetting old replies."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from service.audit.sealing import seal
from service.background import in_background
from service.database import Database
from service.idempotency import forget_old_replies

logger = logging.getLogger(__name__)


@contextmanager
def upkeep(database: Database, seconds: float) -> Iterator[None]:
    """Every so many seconds, and once more on leaving the block."""

    def repeat(stop: threading.Event) -> None:
        while not stop.wait(seconds):
            _tidy(database)

    try:
        with in_background("upkeep", repeat):
            yield
    finally:
        _tidy(database)


def _tidy(database: Database) -> None:
    for chore in (seal, forget_old_replies):
        try:
            chore(database)
        except Exception:
            logger.warning("Upkeep failed, and will be tried again", exc_info=True)
