"""The rates at which a version is expected to approve and refer, for the alerts to compare with."""

import math
from itertools import islice

import numpy as np

from service.data.snapshots import get_snapshot
from service.decisions.engine import decide
from service.decisions.inputs import Sent, read_feature, read_inputs
from service.models.artefacts import Artefact
from service.models.metrics import ActionRates, Metrics
from service.models.schemas import Version
from service.platform.db.engine import Database
from service.portfolio.backtests.sources import dataset_records
from service.portfolio.monitoring.drift import MAX_ROWS
from service.training.evaluation.actions import action_rates

# By version, the rates that had to be worked out. None if none of its test rows is left.
KeptBaselines = dict[int, ActionRates | None]


def baseline_rates(
    database: Database, version: Version, artefact: Artefact, kept: KeptBaselines
) -> ActionRates | None:
    """How the model that serves decides the version's test rows.

    An earlier release did not record that for a refitted model. Working it out reads the data set,
    so the result is added to `kept`.
    """
    metrics = version.metrics
    if "served" in metrics:
        return metrics["served"]
    if metrics["measured_on"] == "served_fit":
        return {
            "approval_rate": metrics["approval_rate"] or 0,
            "referral_rate": metrics.get("referral_rate") or 0,
            "doubt_rate": metrics.get("doubt_rate", 0),
        }
    if version.version not in kept:
        applications = _test_applications(database, version)
        kept[version.version] = _rates_on(applications, version, artefact)
    return kept[version.version]


def unseen_approval_rate(metrics: Metrics) -> float | None:
    """An estimate of the share that a refitted model would approve of test rows that it never saw.

    A flexible model remembers who repaid, and so treats its own rows otherwise than new applicants.
    """
    if "served" in metrics and "out_of_fold_approval_rate" in metrics["served"]:
        return metrics["served"]["out_of_fold_approval_rate"]
    # Random test rows are like the others, so the refit learned nothing new from them.
    return metrics["approval_rate"] if metrics["split"] == "random" else None


def _test_applications(database: Database, version: Version) -> list[Sent]:
    """At most MAX_ROWS of the latest rows. If the split was random, any rows will do as well."""
    since = version.metrics["since"]
    count = version.metrics["rows"] if since else version.data["rows"]
    with database.read() as connection:
        snapshot = get_snapshot(connection, version.data["dataset"], version.data["snapshot"])
        applications = (
            record.sent
            for record in dataset_records(connection, snapshot)
            if record.outcome and (record.applied_at or "") >= (since or "")
        )
        return list(islice(applications, 0, None, math.ceil(count / MAX_ROWS)))


def _rates_on(applications: list[Sent], version: Version, artefact: Artefact) -> ActionRates | None:
    if not applications:
        return None
    read = read_inputs(artefact, applications)
    decisions = decide(artefact, read.inputs)
    counts = np.ones(len(applications))
    if weight_feature := version.options.get("weight_feature"):
        counts = np.array(read_feature(artefact, weight_feature, applications), float)
    # /predict would refuse these rows, so live decisions have none like them.
    for fault in read.faults_with(decisions):
        counts[fault.row] = 0
    return action_rates(artefact, decisions, counts) if counts.any() else None
