"""Prometheus metrics. They name no model, key or applicant, so scraping them needs no key."""

import os
from collections.abc import Iterable, Iterator
from functools import cache

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from service.platform.audit.sealing import newest_decision, sealed_through
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.tables import jobs, monitoring, now
from service.platform.webhooks.outbox import Backlog, read_backlog

# Names a folder in which several processes pool their counts.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MEDIA_TYPE = prometheus.CONTENT_TYPE_LATEST
ALERT_KINDS = (
    "drift",
    "bad_rate",
    "approval_rate",
    "adverse_impact",
    "rule_input",
    "doubt_rate",
    "cost_drift",
)
SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

_requests = prometheus.Counter(
    "cssvm_requests", "Requests answered.", ["method", "route", "status"]
)
_durations = prometheus.Histogram(
    "cssvm_request_duration_seconds", "Time to answer.", ["method", "route"], buckets=SECONDS
)
_decisions = prometheus.Counter(
    "cssvm_decisions", "Decisions stored by /predict and /v2.", ["decision"]
)
_by_action = {action: _decisions.labels(action) for action in ("approve", "decline", "refer")}
_request_counter = cache(_requests.labels)
_duration_histogram = cache(_durations.labels)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    _request_counter(method, route, status).inc()
    _duration_histogram(method, route).observe(seconds)


def count_decisions(actions: Iterable[str]) -> None:
    for action in actions:
        _by_action[action].inc()


def exposition(database: Database) -> bytes:
    counts = MultiProcessCollector(None) if SHARED_FOLDER in os.environ else prometheus.REGISTRY
    return prometheus.generate_latest(counts) + prometheus.generate_latest(_State(database))


class _State(Collector):
    """What the database says now, which is the same for every process."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        try:
            gauges = self._read()
        except OUTAGE_ERRORS:
            gauges = []
        yield GaugeMetricFamily("cssvm_database_up", "Whether it answers.", bool(gauges))
        yield from gauges

    def _read(self) -> list[Metric]:
        queue = GaugeMetricFamily("cssvm_jobs", "Jobs of all kinds.", labels=["status"])
        with self._database.read() as connection:
            for status in ("queued", "running", "failed"):
                count = connection.scalar(select(func.count()).where(jobs.c.status == status))
                queue.add_metric([status], count or 0)
            lag = max(0, newest_decision(connection) - sealed_through(connection))
            checked = connection.execute(select(*monitoring.c["checked_at", "alerts"])).all()
            backlog = read_backlog(connection) or Backlog()
        raised = GaugeMetricFamily("cssvm_alerts", "Alerts of all models.", labels=["kind"])
        kinds = [alert["kind"] for row in checked for alert in row.alerts]
        for kind in ALERT_KINDS:
            raised.add_metric([kind], kinds.count(kind))
        age = max(((now() - row.checked_at).total_seconds() for row in checked), default=0)
        return [
            queue,
            GaugeMetricFamily("cssvm_unsealed_decisions", "Not yet in the log.", lag),
            raised,
            GaugeMetricFamily("cssvm_alerts_age_seconds", "Since the oldest check.", age),
            *_of_events(backlog),
        ]


def _of_events(backlog: Backlog) -> list[Metric]:
    age = backlog.age.total_seconds()
    return [
        GaugeMetricFamily("cssvm_events_waiting", "Not yet delivered.", backlog.waiting),
        GaugeMetricFamily("cssvm_events_age_seconds", "Of the oldest that waits.", age),
        CounterMetricFamily("cssvm_event_failures", "Posts that failed.", backlog.failures),
    ]
