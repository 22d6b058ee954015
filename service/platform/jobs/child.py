"""The process in which one job runs, so that it can be killed without harm to the service."""

import logging
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from threadpoolctl import threadpool_limits

from service.core.errors import ServiceError
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.jobs.queue import ClaimedJob
from service.platform.processes.logs import log_to_stderr
from service.settings import Settings

logger = logging.getLogger(__name__)


class RunResult(NamedTuple):
    # The job's next status. "queued" means that it should be tried again.
    status: Literal["succeeded", "failed", "queued"]
    # What the job's function returned, or its `ServiceError`.
    value: Any = None


def run(
    function: str, claim: ClaimedJob, settings: Settings, progress: Any, pipe: Connection
) -> None:
    """Call a `JobKind.run`, and send a `RunResult` down the pipe. `progress` is a shared double."""
    log_to_stderr()

    def report(share: float) -> None:
        progress.value = share

    try:
        work = resolve_name(function)
        threadpool_limits(1)  # idle BLAS threads spin, on the cores that the solver needs
        database = Database(settings.database_url, settings.database_seconds)
        result = work(database, claim, report, settings)
        pipe.send(RunResult("succeeded", result))
    except OUTAGE_ERRORS:
        pipe.send(RunResult("queued"))
    except ServiceError as error:
        pipe.send(RunResult("failed", error))
    except Exception as error:
        logger.exception("Job %s failed", claim.job_id)
        message = f"{claim.kind.capitalize()} failed with {type(error).__name__}: {error}"
        pipe.send(RunResult("failed", ServiceError(message)))
