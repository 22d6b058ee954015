"""How every child process is started."""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from service.platform.processes.temporary_folders import remove_folder, temporary_folder

# A fork server starts each child with the libraries loaded, but without this process's threads.
PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_preloaded: list[str] = []


def preload(*modules: str) -> None:
    """The fork server imports these once, unless it has already started."""
    _preloaded.extend(name for name in modules if name not in _preloaded)
    PROCESSES.set_forkserver_preload(_preloaded)


def start_fork_server() -> None:
    """Unless it is running. Started early, it has done its imports before the first child."""
    if PROCESSES.get_start_method() != "forkserver":
        return
    resource_tracker.ensure_running()  # first, since starting it unblocks SIGINT
    # The server inherits this mask. Otherwise a Ctrl-C during its imports would show a traceback.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def child_process(function: Callable[..., None], *arguments: object) -> Iterator[BaseProcess]:
    """Run a function in a child. On leaving, the child is killed and its temporary files go."""
    start_fork_server()
    with temporary_folder() as folder:
        child = PROCESSES.Process(target=_run, args=(folder, function, arguments), daemon=True)
        child.start()
        try:
            yield child
        finally:
            child.kill()
            child.join()


def _run(folder: Path, function: Callable[..., None], arguments: tuple) -> None:
    """A child runs at low priority, and ends with its parent."""
    gc.freeze()  # or the collector would visit, and so copy, all that the fork server loaded
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    os.environ["TMPDIR"] = str(folder)
    tempfile.tempdir = str(folder)
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()
    if sys.platform != "win32":
        os.nice(10)
    function(*arguments)


def _end_with_parent(folder: Path) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        remove_folder(folder)
        os._exit(1)
