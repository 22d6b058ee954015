"""The training flow, from a claimed job to the version to store. It runs in a child process."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from warnings import catch_warnings

from pydantic import ValidationError
from sklearn.exceptions import ConvergenceWarning
from sqlalchemy import Connection

from cssvm.tuned import Report, part_of
from service.datasets.snapshots import Snapshot, as_frame, get_snapshot, read_rows
from service.db.engine import Database
from service.domain.errors import InvalidInput, NotFound
from service.domain.training_data import TrainingData
from service.ingest.feature_warnings import CODES
from service.ingest.frames import as_record
from service.jobs.queue import Claim
from service.models.manifest import pack
from service.models.record import Provenance
from service.models.versions import NewVersion, find_model, get_version
from service.settings import Settings
from service.training.artefact import build_artefact
from service.training.data import read_training_data
from service.training.fairness import fairness_warnings
from service.training.inheritance import dropped_safeguards
from service.training.overlay_checks import check_overlay
from service.training.pipeline import train
from service.training.record import build_record
from service.training.schemas import TrainingOptions


def build_version(
    database: Database, claim: Claim, progress: Report, settings: Settings
) -> NewVersion:
    try:
        options = TrainingOptions(**claim.request)
    except ValidationError:
        raise InvalidInput("The worker is older than this job's options; upgrade it.") from None
    assert claim.dataset
    with database.read() as connection:
        snapshot = get_snapshot(connection, claim.dataset, claim.snapshot)
        data, provenance = _read(connection, snapshot, options)
        dropped = _dropped_options(connection, options)
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the record says so
        trained = train(data, options, part_of(progress, 0.02, 0.99), settings.dask_scheduler)
    artefact = build_artefact(trained, data, snapshot.summary, options)
    at_upload = {
        name: text
        for name, text in snapshot.summary.feature_warnings.items()
        if not (name in data.special and CODES in text)
    }
    warnings = [at_upload[name] for name in data.types if name in at_upload]
    of_policy = trained.policy_warnings + check_overlay(data, snapshot.summary) + dropped
    of_policy += fairness_warnings(trained.fairness, options, data)
    warnings += trained.warnings + of_policy
    record = build_record(trained, artefact, provenance, options, warnings, data.types)
    scores = trained.test_scores.pack()
    record["policy_warnings"] = of_policy
    record["test_scores_sha256"] = hashlib.sha256(scores).hexdigest()
    return NewVersion(snapshot.dataset_id, pack(artefact), trained.metrics, record, scores)


def _read(
    connection: Connection, snapshot: Snapshot, options: TrainingOptions
) -> tuple[TrainingData, Provenance]:
    digest = hashlib.sha256()

    def hashed_rows() -> Iterator[Sequence]:
        for _, row in read_rows(connection, snapshot, with_erased=True):
            digest.update(json.dumps(as_record(row), sort_keys=True).encode() + b"\n")
            yield row

    types = snapshot.summary.types
    data, counts = read_training_data(as_frame(hashed_rows(), snapshot.summary), types, options)
    return data, {
        "dataset": snapshot.name,
        "snapshot": snapshot.sequence,
        "sha256": digest.hexdigest(),
        "rows": len(data),
        "good": int(data.good.sum()),
        "bad": int((~data.good).sum()),
        "without_outcome": counts.without_outcome - snapshot.summary.erased,
        "cost_sources": counts.cost_sources,
    }


def _dropped_options(connection: Connection, options: TrainingOptions) -> list[str]:
    """A warning if the live version has safeguards that this request leaves out."""
    try:
        live = find_model(connection, options.model).active_version
    except NotFound:
        return []
    if live is None:
        return []
    lost = dropped_safeguards(get_version(connection, options.model, live).options, options)
    return [f"Version {live} was live with {lost}, which this training left out."] if lost else []
