"""Events reach a webhook: what they say, in which order, and whatever the receiver does."""

import logging
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import pairwise

import pytest
from sqlalchemy import event, update

from service.core.callers import BACKGROUND
from service.core.errors import InvalidInput
from service.platform.context import Context
from service.platform.db import tables
from service.platform.db.engine import Database
from service.platform.jobs import queue
from service.platform.migrate import open_database
from service.platform.webhooks import lease, outbox, sender
from service.settings import Settings
from tests.service.console.support import text
from tests.service.platform.test_logs_and_metrics import scraped
from tests.service.processes import free_port
from tests.service.receiver import SECRET, accept, hang, receiving, refuse
from tests.service.support import approvable, change, context_of, declinable, eventually, expect

PRIVATE = "Zq7private"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(lease, "FIRST_BACKOFF_SECONDS", 0.05)


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


def sending(database, url, **settings):
    settings = Settings(webhook_url=url, webhook_secret=SECRET, **settings)
    return sender.background_events(Context(database, BACKGROUND, settings))


def queue_job(database):
    subject = queue.JobSubject("default", None, None)
    with database.write() as connection:
        return queue.enqueue(connection, "training", {}, BACKGROUND, subject).job_id


def end_job(database):
    """The cheapest way to make an event."""
    job_id = queue_job(database)
    with database.write() as connection:
        queue.cancel(context_of(database), connection, job_id)
    return job_id


def job_ids(events):
    return [event["data"]["job_id"] for event in events]


def backlog(database):
    with database.read() as connection:
        return outbox.read_backlog(connection)


def failure(database):
    return eventually(lambda: backlog(database).last_failure)


@pytest.mark.postgres
def test_a_first_training_sends_its_ending_and_then_the_activation(
    idle_api, store_first_version, database, receiver
):
    with sending(database, receiver.url):
        store_first_version(idle_api)
        ended, activated = receiver.events(2)
    [job] = idle_api.everything("/jobs")
    assert ended["type"] == "job.ended"
    assert ended["data"] == {
        "job_id": job["job_id"],
        "kind": "training",
        "status": "succeeded",
        "model": "default",
        "version": 1,
        "blockers": [],
    }
    [logged] = idle_api.everything("/audit", action="version.activated")
    assert activated == {
        "type": "version.activated",
        "timestamp": logged["created_at"],
        "data": {"model": "default", "version": 1, "previous_version": None},
    }


@pytest.mark.postgres
def test_a_review_names_the_settled_action_and_no_person_even_after_an_erasure(
    live, database, receiver
):
    [decision] = live.decide(declinable(PRIVATE))
    receiver.answer = refuse
    with sending(database, receiver.url):
        expect(live.post_review(decision, "approve", f"Spoke to {PRIVATE}"))
        expect(live.post_review(decision, "decline", reasons=[f"{PRIVATE} withdrew"]))
        failure(database)
        live.erase(PRIVATE)
        receiver.answer = accept
        first, second = receiver.events(2)
    named = {"decision_id": decision["decision_id"], "model": "default", "version": 1}
    assert first["type"] == "decision.reviewed"
    assert first["data"] == named | {"decision": "approve", "was": "decline"}
    assert second["data"] == named | {"decision": "decline", "was": "approve"}
    assert receiver.posts[0].body == receiver.accepted[0].body
    assert PRIVATE not in str(receiver.posts)
    assert live.problems() == []


def test_a_job_ends_once_whether_it_fails_is_cancelled_or_loses_every_worker(database, receiver):
    with sending(database, receiver.url):
        failed = queue_job(database)
        with database.write() as connection:
            queue.fail(connection, queue.claim_job(connection, failed), InvalidInput(PRIVATE))
        abandoned = queue_job(database)
        for _ in range(queue.MAX_TAKEOVERS + 2):
            change(database, update(tables.jobs).values(lease_ends_at=tables.now()))
            with database.write() as connection:
                queue.claim_job(connection, abandoned)
        cancelled = end_job(database)
        events = receiver.events(3)
    assert job_ids(events) == [failed, abandoned, cancelled]
    assert [event["data"]["status"] for event in events] == ["failed", "failed", "cancelled"]
    assert PRIVATE not in str(receiver.posts)


@pytest.mark.slow
def test_revisions_back_tests_and_rollbacks_are_sent(trained, database, receiver):
    with sending(database, receiver.url):
        trained.revise(policy={"referral": {"fee": 1, "accuracy": 1}}, activate=True)
        trained.backtest(1, 2, dataset="loans")
        expect(trained.post_activate(1, reason=PRIVATE))
        revised, activated, tested, rolled_back = (event["data"] for event in receiver.events(4))
    assert (revised["kind"], revised["version"]) == ("revision", 2)
    assert (tested["kind"], tested["status"], tested["version"]) == ("backtest", "succeeded", None)
    assert activated == {"model": "default", "version": 2, "previous_version": 1}
    assert rolled_back == {"model": "default", "version": 1, "previous_version": 2}


@pytest.mark.postgres
def test_no_history_is_sent_but_all_that_happens_between_two_starts_is(database, receiver):
    end_job(database)
    with sending(database, receiver.url):
        at_once = end_job(database)
        eventually(lambda: not backlog(database).waiting)
    meanwhile = end_job(database)
    with sending(database, receiver.url):
        assert job_ids(receiver.events(2)) == [at_once, meanwhile]


@pytest.mark.postgres
def test_several_senders_and_writers_keep_the_order_and_repeat_nothing(
    idle_api, database, migrated_url, receiver
):
    with ExitStack() as stack:
        for _ in range(3):
            own = stack.enter_context(closing(Database(migrated_url)))
            stack.enter_context(sending(own, receiver.url))
        with ThreadPoolExecutor(4) as writers:
            list(writers.map(end_job, [database] * 40))
        eventually(lambda: not backlog(database).waiting)
    logged = idle_api.everything("/audit", action="training.cancelled")
    assert job_ids(receiver.events(40)) == [event["details"]["job_id"] for event in logged]


@pytest.mark.postgres
def test_a_slow_answer_keeps_the_lease_and_locks_nothing(database, receiver, monkeypatch):
    monkeypatch.setattr(lease, "LEASE", timedelta(seconds=1))
    receiver.answer = hang
    with sending(database, receiver.url), sending(database, receiver.url):
        end_job(database)
        eventually(lambda: receiver.posts)
        time.sleep(1.5)
        change(database, update(tables.webhook_cursor).values(failures=0))  # waits for no lock
        end_job(database)
        assert len(receiver.posts) == 1


def test_a_failed_event_is_repeated_ever_more_slowly_and_the_next_waits(database, receiver):
    receiver.answer = lambda handler: (refuse if len(receiver.posts) <= 4 else accept)(handler)
    with sending(database, receiver.url):
        jobs = [end_job(database), end_job(database)]
        assert job_ids(receiver.events(2)) == jobs
    *tries, following = receiver.posts
    assert len({(post.id, post.body) for post in tries}) == 1
    assert following.id != tries[0].id
    waits = [later.arrived_at - earlier.arrived_at for earlier, later in pairwise(tries)]
    assert all(wait >= least for wait, least in zip(waits, (0.05, 0.1, 0.2, 0.4), strict=True))
    assert lease.backoff(100_000) == timedelta(minutes=1)


def test_another_database_gives_its_events_other_ids(database, receiver, tmp_path):
    other = open_database(f"sqlite:///{tmp_path}/other.db")
    with closing(other), sending(database, receiver.url), sending(other, receiver.url):
        end_job(database)
        end_job(other)
        receiver.events(2)
    assert receiver.posts[0].id != receiver.posts[1].id


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_a_failure_and_is_not_followed(database, receiver, status):
    receiver.answer = lambda handler: handler.reply(status, location="/elsewhere")
    with sending(database, receiver.url):
        end_job(database)
        assert "no redirect is followed" in failure(database)
    assert {post.path for post in receiver.posts} == {"/events"}


def test_an_answer_that_trickles_is_given_up_in_time(database, receiver):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nslow: ")
        while not receiver.closing.wait(0.02):
            handler.wfile.write(b".")

    receiver.answer = trickle
    with sending(database, receiver.url, webhook_seconds=0.2):
        end_job(database)
        assert failure(database) == "The receiver gave no answer in 0.2 seconds."


def test_an_endless_body_is_not_read_and_its_status_counts(database, receiver):
    written = []

    def flood(handler):
        handler.reply(200, **{"content-length": 10**12})
        while True:
            written.append(handler.wfile.write(bytes(100_000)))

    receiver.answer = flood
    with sending(database, receiver.url):
        end_job(database)
        eventually(lambda: not backlog(database).waiting)
    assert len(receiver.posts) == 1
    assert sum(written) < 20_000_000  # the sockets' buffers take a few megabytes


def test_stopping_does_not_wait_for_the_receiver_and_loses_nothing(database, receiver):
    receiver.answer = hang
    with sending(database, receiver.url):
        job_id = end_job(database)
        eventually(lambda: receiver.posts)
        stopped_at = time.monotonic()
    receiver.answer = accept
    with sending(database, receiver.url):
        assert job_ids(receiver.events(1)) == [job_id]
    assert time.monotonic() - stopped_at < 3, "nor for the lease to end"


def test_an_idle_sender_only_reads(database, receiver):
    statements = []
    with sending(database, receiver.url):
        queue_job(database)  # which is logged, but not sent
        event.listen(database.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
        eventually(lambda: len(statements) > 10)
    assert {statement.split()[0] for statement in statements} == {"SELECT"}


@pytest.mark.postgres
def test_a_dead_receiver_shows_in_the_metrics_and_the_console_of_any_process(live, database):
    with sending(database, f"http://127.0.0.1:{free_port()}"):
        assert "webhook" not in text(live.client.get("/"))
        end_job(database)
        end_job(database)
        failure(database)
        assert live.decide(approvable("a"))
    metrics = scraped(live)
    assert metrics["cssvm_events_waiting",] == 2
    assert 0 < metrics["cssvm_events_age_seconds",] < 60
    assert metrics["cssvm_event_failures_total",] >= 1
    page = text(live.client.get("/"))
    assert "2 events wait for the webhook" in page
    assert "The receiver cannot be reached." in page


def test_late_events_say_whether_any_server_sends_them(database, receiver, monkeypatch):
    outbox.begin_events(database)
    end_job(database)
    assert backlog(database).problem is None
    monkeypatch.setattr(outbox, "LATE", timedelta(0))
    assert "No server is sending" in backlog(database).problem
    receiver.answer = hang
    with sending(database, receiver.url):
        eventually(lambda: receiver.posts)
        assert "being sent" in backlog(database).problem


@pytest.mark.slow
def test_https_needs_a_trusted_certificate(database, tmp_path, monkeypatch):
    certificate = tmp_path / "certificate.pem"
    key = tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    names = ["-subj", "/CN=receiver", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request, *names, *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with receiving(tls) as receiver:
        with sending(database, receiver.url):
            job_id = end_job(database)
            assert failure(database) == "The receiver's certificate is not trusted."
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with sending(database, receiver.url):
            assert job_ids(receiver.events(1)) == [job_id]


def test_credentials_in_the_url_are_sent_and_never_shown(idle_api, database, receiver, caplog):
    caplog.set_level(logging.INFO)
    receiver.answer = lambda handler: handler.wfile.write(f"{handler.path}\r\n\r\n".encode())
    url = receiver.url.replace("//", f"//loans:{PRIVATE}@") + f"?token={PRIVATE}"
    with sending(database, url):
        end_job(database)
        cause = failure(database)
    assert receiver.posts[0].headers["authorization"].startswith("Basic ")
    assert PRIVATE in receiver.posts[0].path
    assert cause in caplog.text
    assert PRIVATE not in caplog.text + idle_api.client.get("/").text


@pytest.mark.parametrize(
    ("url", "secret", "named"),
    [
        ("https://127.0.0.1/", "", "needs CSSVM_WEBHOOK_SECRET"),
        ("https://127.0.0.1/", PRIVATE * 4, "SECRET must be whsec_"),
        ("https://127.0.0.1/", f"whsec_{PRIVATE}", "SECRET must be whsec_"),
        ("https://127.0.0.1/", f"whsec_{PRIVATE * 4}!", "SECRET must be whsec_"),
        ("https://127.0.0.1/", f"whsec_{PRIVATE * 4}a", "SECRET must be whsec_"),
        (f"127.0.0.1/{PRIVATE}", SECRET, "URL must look like"),
        (f"ftp://127.0.0.1/{PRIVATE}", SECRET, "URL must look like"),
        (f"https://127.0.0.1:{PRIVATE}/", SECRET, "URL must look like"),
        ("https://127.0.0.1:99999/", SECRET, "URL must look like"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(url, secret, named):
    with pytest.raises(InvalidInput, match=named) as refused:
        sender.load_receiver(Settings(webhook_url=url, webhook_secret=secret))
    assert PRIVATE not in str(refused.value)


def test_empty_settings_are_unset(database, monkeypatch):
    monkeypatch.setenv("CSSVM_WEBHOOK_URL", "")
    monkeypatch.setenv("CSSVM_WEBHOOK_SECRET", "")
    with sender.background_events(context_of(database)):
        assert backlog(database) is None


def test_a_damaged_event_says_so_and_can_be_skipped(database, context, receiver):
    outbox.begin_events(database)
    end_job(database)
    change(database, update(tables.audit_events).values(details={}))
    intact = end_job(database)
    with sending(database, receiver.url):
        assert failure(database) == sender.DAMAGED
        outbox.skip_event(context, backlog(database).oldest.id)
        assert job_ids(receiver.events(1)) == [intact]


@pytest.mark.slow
@pytest.mark.postgres
def test_an_operator_sees_skips_and_drops_waiting_events(commands, database, receiver):
    assert "No events are sent" in commands.run("events", "status").stdout
    receiver.answer = refuse
    with sending(database, receiver.url):
        for _ in range(3):
            end_job(database)
        failure(database)
    shown = commands.run("events", "status", succeeds=False).stdout
    assert "Events waiting: 3\nOldest: event 2, job.ended" in shown
    assert "answered 503" in shown
    assert "not the oldest" in commands.run("events", "skip", "4", succeeds=False).stderr
    commands.run("events", "skip", "2")
    assert "Oldest: event 4" in commands.run("events", "status").stdout
    assert "dropped: 2" in commands.run("events", "reset").stderr
    assert backlog(database) is None
    commands.run("audit", "verify")


@pytest.mark.slow
def test_a_server_sends_what_a_command_did_before_it_started(live, commands, receiver):
    [decision] = live.decide(declinable("a"))
    commands.environment["CSSVM_WEBHOOK_URL"] = receiver.url
    assert "needs CSSVM_WEBHOOK_SECRET" in commands.run("serve", succeeds=False).stderr
    commands.run("referrals", "review", decision["decision_id"], "approve")
    commands.environment |= receiver.environment
    commands.serve("--no-trainer")
    assert receiver.events(1)[0]["data"]["decision_id"] == decision["decision_id"]
