"""Containers of the image that `make test-image` built, and the services that Compose resolves."""

import json
import os
import shlex
import subprocess
import uuid

from tests.project import ROOT

IMAGE = "localhost/cssvm-test"
BUILDER = os.environ.get("CSSVM_TEST_BUILDER", "docker")
COMPOSE = shlex.split(os.environ.get("CSSVM_TEST_COMPOSE", "docker compose"))


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def compose_services(*options, **variables):
    """With only these variables set, whatever the developer's shell and `.env` hold."""
    environment = {name: os.environ[name] for name in ("HOME", "PATH")} | variables
    command = [*COMPOSE, "--env-file", os.devnull, *options, "config", "--format", "json"]
    return json.loads(output_of(*command, cwd=ROOT, env=environment))["services"]


def variables_of(service):
    """Compose does not pass on a variable that has no value."""
    return {name: value for name, value in service["environment"].items() if value is not None}


class Container:
    """An idle container on this machine's network, in which a test runs commands."""

    def __init__(self, variables, user=None):
        self.name = f"cssvm-test-{uuid.uuid4().hex}"
        self.options = [f"--env={name}={value}" for name, value in variables.items()]
        if user:
            self.options.append(f"--user={user}")
        self.entrypoint = self.image_config()["Entrypoint"]
        self.create()

    def run(self, *command):
        return output_of(*self.command_line(*command), timeout=900)

    def cssvm(self, *arguments):
        return self.run(*self.entrypoint, *arguments)


class DockerContainer(Container):
    """Podman takes the same commands."""

    def image_config(self):
        return json.loads(output_of(BUILDER, "image", "inspect", IMAGE))[0]["Config"]

    def create(self):
        read_only = ["--read-only", "--tmpfs=/tmp", "--volume=/home/cssvm"]
        idle = ["--entrypoint=sleep", IMAGE, "infinity"]
        start = ["run", "--detach", "--network=host", f"--name={self.name}"]
        output_of(BUILDER, *start, *read_only, *idle)

    def command_line(self, *command):
        return [BUILDER, "exec", *self.options, self.name, *command]

    def close(self):
        output_of(BUILDER, "rm", "--force", "--volumes", self.name)


class BuildahContainer(Container):
    def image_config(self):
        return json.loads(output_of(BUILDER, "inspect", "--type=image", IMAGE))["OCIv1"]["config"]

    def create(self):
        output_of(BUILDER, "from", "--pull-never", f"--name={self.name}", IMAGE)

    def command_line(self, *command):
        return [BUILDER, "run", "--network=host", *self.options, self.name, "--", *command]

    def close(self):
        output_of(BUILDER, "rm", self.name)


def new_container(variables, user=None):
    kind = BuildahContainer if BUILDER.endswith("buildah") else DockerContainer
    return kind(variables, user)
