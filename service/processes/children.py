"""How every child process is started."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from typing import Any

# A fork server starts each child with the libraries loaded, but without this process's threads.
PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_preloaded: list[str] = []


def preload(*modules: str) -> None:
    """The fork server imports these once, unless the first child has already started it."""
    _preloaded.extend(name for name in modules if name not in _preloaded)
    PROCESSES.set_forkserver_preload(_preloaded)


def init_child_process() -> None:
    """Call first in a child process. It then runs at low priority, and ends with its parent."""
    gc.freeze()  # or the collector would visit, and so copy, all that the fork server loaded
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform != "win32":
        os.nice(10)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
