"""The commands of docker-compose.yml, run as plain processes."""

import pytest

from tests.project import COMPOSE_SERVICES
from tests.service.support import applicant, book, refusal


@pytest.mark.slow
def test_the_compose_commands_start_a_locked_service_that_trains_and_decides(commands):
    commands.environment["CSSVM_BOOTSTRAP_KEY"] = ""  # as Compose passes it when it is not set
    [key] = commands.run(*COMPOSE_SERVICES["setup"]["command"]).stdout.split()
    assert commands.run(*COMPOSE_SERVICES["setup"]["command"]).stdout == ""
    commands.start(*COMPOSE_SERVICES["worker"]["command"])
    command, *arguments = COMPOSE_SERVICES["api"]["command"]
    api = commands.serve(*arguments, "--host", "127.0.0.1", command=command)

    refusal(api.post_data(book()), 401)
    api.client.headers["Authorization"] = f"Bearer {key}"
    api.store(book())
    assert api.train()["created_by"] == "bootstrap"
    assert api.decide(applicant())


def test_a_chosen_first_key_must_be_long_and_is_not_printed(commands, idle_api):
    commands.environment["CSSVM_BOOTSTRAP_KEY"] = "short"
    assert "at least 32" in commands.run("keys", "bootstrap", succeeds=False).stderr
    commands.environment["CSSVM_BOOTSTRAP_KEY"] = key = "k" * 32
    assert commands.run("keys", "bootstrap").stdout == ""
    refusal(idle_api.client.get("/models"), 401)
    idle_api.client.headers["Authorization"] = f"Bearer {key}"
    assert idle_api.everything("/models") == []
