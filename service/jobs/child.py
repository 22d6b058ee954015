"""The process in which one job is fitted, so that it can be killed without harm to the service."""

import logging
import warnings
from multiprocessing.connection import Connection
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from service.db.engine import OUTAGE_ERRORS, Database
from service.domain.errors import ServiceError
from service.jobs.queue import Claim
from service.operations.background import init_child_process
from service.operations.logs import log_to_stderr
from service.training.job import build_version

logger = logging.getLogger(__name__)


def run(url: str, scheduler: str | None, job: Claim, progress: Any, results: Connection) -> None:
    """Send back a NewVersion, the text of an error, or None if the job should be tried again.

    `progress` is a shared double.
    """
    init_child_process()
    log_to_stderr()
    threadpool_limits(1)  # idle BLAS threads spin, on the cores that the solver needs
    warnings.simplefilter("ignore", ConvergenceWarning)  # the version's record says so

    def report(share: float) -> None:
        progress.value = share

    try:
        results.send(build_version(Database(url), job, report, scheduler))
    except OUTAGE_ERRORS:
        results.send(None)
    except ServiceError as error:
        results.send(error.detail)
    except Exception as error:
        logger.exception("Job %s failed", job.job_id)
        results.send(f"Training failed with {type(error).__name__}: {error}")
