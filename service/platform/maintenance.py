"""What every API process does in the background: sealing decisions, and tidying up."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from service.platform.audit.sealing import newest_decision, seal, sealed_through
from service.platform.context import Context
from service.platform.db.idempotency import delete_old_replies
from service.platform.processes.background import in_background
from service.platform.processes.limited import run_limited
from service.platform.processes.temporary_folders import remove_abandoned_folders
from service.platform.processes.work import Work

# More decisions than this are hashed in a child process.
SEALED_IN_PROCESS = 2000

logger = logging.getLogger(__name__)


@contextmanager
def background_maintenance(context: Context) -> Iterator[None]:
    """Run the tasks at the interval for sealing, and once more on leaving the block."""
    database = context.database

    def seal_beside_decisions(stop: threading.Event) -> None:
        with database.read() as connection:
            unsealed = newest_decision(connection) - sealed_through(connection)
        if unsealed > SEALED_IN_PROCESS:
            run_limited(Work(_seal), context, stop)
        else:
            seal(database)

    def repeat(stop: threading.Event) -> None:
        while not stop.wait(context.settings.seal_seconds):
            _run(
                lambda: seal_beside_decisions(stop),
                lambda: delete_old_replies(database),
                remove_abandoned_folders,
            )

    _run(remove_abandoned_folders)
    try:
        with in_background("maintenance", repeat):
            yield
    finally:
        _run(lambda: seal(database), lambda: delete_old_replies(database))


def _seal(context: Context) -> None:
    seal(context.database)


def _run(*tasks: Callable[[], None]) -> None:
    for task in tasks:
        try:
            task()
        except Exception:
            logger.warning("Maintenance failed, and will be tried again", exc_info=True)
