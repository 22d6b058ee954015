"""Starting the cssvm command in a real process that has its imports done already.

Importing takes a new interpreter one or two seconds, and the tests start some two hundred. So they
are forked from multiprocessing's fork server instead, as the workers' jobs are.
"""

import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import sys

from service import cli
from service.__main__ import main
from service.cli.worker import JOB_KINDS
from service.data.reading.formats.detection import SLOW_TO_LOAD

CONTEXT = multiprocessing.get_context("forkserver")


def start_fork_server():
    """A process has only one, and the first list of modules counts."""
    commands = [module.name for module in pkgutil.iter_modules(cli.__path__, "service.cli.")]
    jobs = ["tests.service.quick_training", *(kind.run.partition(":")[0] for kind in JOB_KINDS)]
    CONTEXT.set_forkserver_preload([__name__, "service.app", *jobs, *commands, *SLOW_TO_LOAD])
    multiprocessing.forkserver.ensure_running()


class WarmProcess(CONTEXT.Process):
    """With the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, folder, environment, stdout, stderr):
        super().__init__(target=_run, args=(arguments, folder, environment, stdout, stderr))
        self.start()

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None, f"The process is still running after {timeout} seconds."
        return self.exitcode


def _run(arguments, folder, environment, stdout, stderr):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with open(path, "a") as file:
            os.dup2(file.fileno(), stream.fileno())
        stream.reconfigure(line_buffering=True)
    sys.argv = ["cssvm", *map(str, arguments)]
    main()
