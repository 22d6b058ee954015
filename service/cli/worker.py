"""cssvm worker, which `cssvm serve` also runs in the background."""

import logging
import threading
from contextlib import AbstractContextManager

from service.cli.common import connect
from service.data.imports import delete_discarded_imports
from service.platform.db.engine import Database
from service.platform.jobs.worker import Worker
from service.platform.processes.background import in_background
from service.platform.processes.children import start_fork_server
from service.platform.processes.logs import log_to_stderr
from service.portfolio.backtests.job import BACKTEST
from service.training.job import REVISION, TRAINING

JOB_KINDS = [TRAINING, REVISION, BACKTEST]


def worker() -> None:
    log_to_stderr()
    with background_worker(connect()):
        logging.getLogger(__name__).info("Waiting for jobs")
        threading.Event().wait()


def background_worker(database: Database) -> AbstractContextManager[None]:
    """Run jobs in a thread. Leaving the block puts a job under way back in the queue."""
    worker = Worker(database, JOB_KINDS, delete_discarded_imports)
    start_fork_server()
    return in_background("worker", worker.work)
