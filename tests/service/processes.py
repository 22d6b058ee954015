"""The real command line and server, as separate processes."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx2

from tests.service.support import Api, eventually
from tests.service.warm_start import WarmProcess

CSSVM = [sys.executable, "-m", "service"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Commands(ExitStack):
    def __init__(self, url, folder):
        super().__init__()
        self.folder = folder
        self.log = folder / "output.log"
        self.environment = os.environ | {"CSSVM_DATABASE_URL": url, "PYTHONUNBUFFERED": "1"}
        self.log.touch()
        # Set this where it matters what a process imports.
        self.new_interpreters = False

    def run(self, *arguments, succeeds=True):
        outputs = self.folder / "stdout.txt", self.folder / "stderr.txt"
        for file in outputs:
            file.write_text("")
        code = self._start(arguments, None, *outputs).wait(120)
        result = subprocess.CompletedProcess(arguments, code, *(f.read_text() for f in outputs))
        assert (result.returncode == 0) == succeeds, result.stderr
        assert "Traceback" not in result.stderr
        return result

    def shell(self, script):
        """The output of a script in which `cssvm` and `python` are this environment's."""
        path = f"{Path(sys.executable).parent}:{self.environment['PATH']}"
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, (script, result.stdout, result.stderr)
        return result.stdout

    def start(self, *arguments, program=None):
        return self._start(arguments, program, self.log, self.log)

    def _start(self, arguments, program, stdout, stderr):
        # uvicorn's own worker processes do not start from a forked one.
        if program or self.new_interpreters or "--workers" in arguments:
            with stdout.open("a") as out, stderr.open("a") as err:
                process = subprocess.Popen(
                    [*(program or CSSVM), *arguments],
                    cwd=self.folder,
                    env=self.environment,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
        else:
            process = WarmProcess(arguments, self.folder, self.environment, stdout, stderr)
        self.callback(kill, process)
        return process

    def serve(self, *arguments, command="serve", port=None, program=None):
        """The server's process is the result's `process`."""
        port = port or free_port()
        process = self.start(command, "--port", str(port), *arguments, program=program)
        # Every request gets a new connection, so that they spread over the server's processes.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, limits=limits)

        def ready():
            assert process.poll() is None, self.log.read_text()
            with suppress(httpx2.TransportError):
                return client.get("/ready").status_code == 200

        eventually(ready, 180)
        api = Api(self.enter_context(closing(client)))
        api.process = process
        return api


def kill(process):
    """With its children, and no chance to tidy up."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()  # it may not have its own group yet
    process.wait()
