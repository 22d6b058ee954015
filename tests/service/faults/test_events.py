"""Every event arrives, although servers are killed and the receiver fails."""

import random
import time
from itertools import groupby

import pytest

from tests.service.faults.cluster import in_ci_on
from tests.service.faults.test_deployments import behind_pgbouncer
from tests.service.processes import kill
from tests.service.receiver import accept, hang, receiving, refuse
from tests.service.support import declinable, eventually, expect

pytestmark = pytest.mark.faults
ROUNDS = 4
REVIEWS_PER_ROUND = 10


def hang_up(handler):
    handler.close_connection = True


def answer_late(handler):
    """The event is taken, but the sender has stopped waiting."""
    time.sleep(1.2)
    accept(handler)


def at_random(seed):
    generator = random.Random(seed)
    answers = {accept: 14, refuse: 3, hang_up: 2, answer_late: 1}
    return lambda handler: generator.choices(list(answers), answers.values())[0](handler)


def review_some(servers, numbers):
    """Through each server in turn. Returns the decisions' ids."""
    decisions = servers[0].decide(*(declinable(f"a-{number}") for number in numbers))
    for place, decision in enumerate(decisions):
        expect(servers[place % len(servers)].post_review(decision, "approve"))
    return [decision["decision_id"] for decision in decisions]


def kill_during_a_post(servers, receiver):
    """All of them, so that the sender is sure to die with its lease."""
    held = []
    usual = receiver.answer

    def hold(handler):
        held.append(handler)
        hang(handler)

    receiver.answer = hold
    eventually(lambda: held)
    for server in servers:
        kill(server.process)
    receiver.answer = usual


def decision_ids(posts):
    """This verifies every signature. So many declines may also raise an alert."""
    events = [post.event for post in posts]
    return [event["data"]["decision_id"] for event in events if event["type"] != "alert.raised"]


def check_delivery(commands, live):
    with receiving() as receiver:
        receiver.answer = at_random(seed=0)
        commands.environment |= receiver.environment | {"CSSVM_WEBHOOK_SECONDS": "1"}
        servers = [commands.serve("--no-trainer") for _ in range(2)]
        reviewed = []
        for turn in range(ROUNDS):
            reviewed += review_some(
                servers, range(len(reviewed), len(reviewed) + REVIEWS_PER_ROUND)
            )
            if turn == 1:
                kill_during_a_post(servers, receiver)
                servers = [commands.serve("--no-trainer") for _ in range(2)]
            else:
                kill(servers.pop(0).process)
                servers.append(commands.serve("--no-trainer"))
        eventually(lambda: set(decision_ids(receiver.accepted)) == set(reviewed), 180)

    # Only the retries of one event may follow each other.
    assert [key for key, _ in groupby(decision_ids(receiver.posts))] == reviewed
    bodies = {post.id: post.body for post in receiver.posts}
    assert all(post.body == bodies[post.id] for post in receiver.posts)
    assert len(set(bodies.values())) == len(bodies)
    assert len(receiver.posts) > len(bodies) + 5, "many had to be sent again"
    assert live.problems() == []


@in_ci_on("sqlite")
def test_every_event_arrives_in_order_and_verifies(commands, live):
    check_delivery(commands, live)


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_so_it_does_behind_pgbouncer(commands, live, cluster, url):
    with behind_pgbouncer(cluster, url, "session") as pooled:
        commands.environment["CSSVM_DATABASE_URL"] = pooled
        check_delivery(commands, live)
