"""Running an operation in a child process, with limits on its memory and time.

In the server's own process, the work would hold the GIL against decisions and could not be
stopped. Running out of memory there would end the server.
"""

import gc
import io
import logging
import math
import re
import signal
import sys
import threading
import time
from collections import deque
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from service.core.callers import Caller
from service.core.errors import ServiceError, TooLarge, Unreadable
from service.platform.context import Context
from service.platform.db.engine import OUTAGE_ERRORS, Database, outage
from service.platform.processes.children import PROCESSES, child_process
from service.platform.processes.logs import log_to_stderr, request_id
from service.platform.processes.work import Result, Work
from service.settings import Settings

POLL_SECONDS = 0.1
# For a child that is told to stop, to discard what it has staged.
GRACE_SECONDS = 2
ABANDONED = "The connection closed before the answer was ready."


logger = logging.getLogger(__name__)


def run_limited(
    work: Work[Result], context: Context, stop: threading.Event, has_time_limit: bool = True
) -> Result:
    """Do the work in a child process, and return or raise what it does. `stop` ends the child."""
    if stop.is_set():
        raise Unreadable(ABANDONED)
    settings = context.settings
    seconds = settings.request_seconds if has_time_limit else math.inf
    ours, theirs = PROCESSES.Pipe()
    # Pickling a body would copy it whole, so it goes through the pipe instead.
    arguments = work.with_empty_body(), context.caller, settings, request_id.get(), theirs
    with ours, theirs, child_process(_run_in_child, *arguments) as child:
        theirs.close()
        try:
            _send(ours, work.body.parts)
            _wait_for(ours, seconds, stop)
            result = ours.recv()
        except (EOFError, OSError):
            result = _out_of_memory(settings)
        except ServiceError:
            child.terminate()
            child.join(GRACE_SECONDS)
            raise
    if isinstance(result, Exception):
        raise result
    return result


def _send(pipe: Connection, parts: deque[bytes]) -> None:
    """Each part is freed once it is sent. An empty message marks the end."""
    while parts:
        if part := parts.popleft():
            pipe.send_bytes(part)
    pipe.send_bytes(b"")


def _wait_for(pipe: Connection, seconds: float, stop: threading.Event) -> None:
    deadline = time.monotonic() + seconds
    while not pipe.poll(POLL_SECONDS):
        if stop.is_set():
            raise Unreadable(ABANDONED)
        if time.monotonic() > deadline:
            raise TooLarge(
                f"The request took more than {seconds:g} seconds; send less at once, "
                "or raise CSSVM_REQUEST_SECONDS."
            )


def _out_of_memory(settings: Settings) -> TooLarge:
    return TooLarge(
        "The request was stopped, most likely for needing more than its "
        f"{settings.request_megabytes:,} MB of memory; send less at once, or raise "
        "CSSVM_REQUEST_MEGABYTES."
    )


def _run_in_child(
    work: Work[Any], caller: Caller, settings: Settings, request: str | None, pipe: Connection
) -> None:
    log_to_stderr()
    request_id.set(request)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threadpool_limits(1)
    gc.set_threshold(100_000)  # parsing makes many objects, and no cycles
    _limit_memory(settings.request_megabytes)
    try:
        with closing(Database(settings.database_url, settings.database_seconds)) as database:
            work.body.parts.append(_receive(pipe))
            result = work.run(Context(database, caller, settings))
    except ServiceError as error:
        result = error
    except MemoryError:
        result = _out_of_memory(settings)
    except OUTAGE_ERRORS as error:
        result = outage(error)
    except Exception:
        logger.exception("The request failed in its child process")
        result = RuntimeError()
    with suppress(OSError):
        pipe.send(result)


def _receive(pipe: Connection) -> bytes:
    body = io.BytesIO()
    body.writelines(iter(pipe.recv_bytes, b""))
    return body.getvalue()


def _limit_memory(megabytes: int) -> None:
    """Counted on top of what the libraries have reserved, which grows with the number of cores."""
    if sys.platform == "linux":
        import resource

        status = Path("/proc/self/status").read_text()
        [reserved_kilobytes] = re.findall(r"VmData:\s*(\d+) kB", status)
        soft_limit = 1024 * int(reserved_kilobytes) + 2**20 * megabytes
        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if hard_limit != resource.RLIM_INFINITY:
            soft_limit = min(soft_limit, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold applicants' data
