"""The training flow, from a claimed job to the version to store. It runs in a child process."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from warnings import catch_warnings, simplefilter

from pydantic import ValidationError
from sklearn.exceptions import ConvergenceWarning
from sqlalchemy import Connection

from cssvm.tuned import Report, UnseenLevelWarning, part_of
from service.core.application import ENDED
from service.core.errors import InvalidInput
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.data.reading.frames import as_record
from service.data.reading.summary import Summary
from service.data.snapshots import Snapshot, as_frame, get_snapshot, read_rows
from service.models.record import Provenance, VersionRecord
from service.models.versions import NewVersion, get_version
from service.platform.db.engine import Database
from service.platform.jobs.queue import ClaimedJob
from service.settings import Settings
from service.training.artefact import build_artefact
from service.training.book_reading import Reading, read_book
from service.training.checks import check_split
from service.training.evaluation.grades import grade_warnings
from service.training.evaluation.offers import stale_feature_warnings
from service.training.evaluation.served import served_warnings
from service.training.fairness import fairness_warnings
from service.training.inheritance import options_of_job
from service.training.kept_table import NOTHING_KEPT, kept_table
from service.training.pipeline import train
from service.training.policy_checks import check_policy
from service.training.protection import protected_by_name, with_protected_names
from service.training.recent_applications import add_recent_applications
from service.training.record import (
    checked_version,
    dropped_options,
    fit_record,
    policy_record,
    set_warnings,
)
from service.training.schemas import TrainingOptions
from service.training.selection import Selection, selection_warnings


def build_version(
    database: Database, claim: ClaimedJob, progress: Report, settings: Settings
) -> NewVersion:
    asked = _options_of(claim)
    assert claim.dataset
    with database.read() as connection:
        snapshot = get_snapshot(connection, claim.dataset, claim.snapshot)
        summary = snapshot.summary
        options = with_protected_names(asked, summary.types)
        reading, provenance, selection = _read(connection, snapshot, options)
    book, own_approvals = selection.apply(reading.book)
    if own_approvals:
        check_split(book, options)
    data = book.endings
    edit_of = claim.request.get("edit_of")
    kept = NOTHING_KEPT
    if edit_of:
        with database.read() as connection:
            earlier = get_version(connection, options.model, edit_of).model_dump()
        kept = kept_table(earlier, options, book.loans, claim.request["bins_from_data"])

    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the record says so
        simplefilter("ignore", UnseenLevelWarning)  # only the test rows have such a level
        report = part_of(progress, 0.02, 0.99)
        trained = train(book, options, report, settings.dask_scheduler, kept)

    artefact = build_artefact(trained, book, summary, options)
    scores = trained.scores.pack()
    by_name = protected_by_name(asked, summary.types)
    record: VersionRecord = {
        **fit_record(trained, artefact, data, provenance, by_name),
        **policy_record(artefact, options, trained.evidence, trained.fairness),
        "test_scores_sha256": hashlib.sha256(scores).hexdigest(),
    }
    if like := claim.request.get("like"):
        record["like"] = like
    if edit_of:
        record["edit_of"] = edit_of
    if reading.ages:
        record["loan_ages"] = reading.ages
    if trained.default_curve:
        record["loan_ages"]["default_curve"] = trained.default_curve.shares
    if own_approvals:
        record["own_approvals"] = own_approvals
    add_recent_applications(database, options.model, artefact, record)

    of_fit = reading.warnings + [notice("protected_by_name", name) for name in by_name]
    of_fit += _warnings_at_upload(summary, data) + trained.warnings
    of_fit += selection_warnings(own_approvals, len(book.loans))
    of_policy = served_warnings(trained.metrics) + trained.policy_warnings
    of_policy += check_policy(book.loans, summary, options)
    of_policy += stale_feature_warnings(artefact, book.loans)
    of_policy += grade_warnings(trained.evidence)
    with database.read() as connection:
        of_policy += dropped_options(connection, options.model, record, like)
    of_policy += fairness_warnings(trained.fairness, options, data)
    set_warnings(record, of_fit, of_policy)
    return checked_version(snapshot.dataset_id, artefact, trained.metrics, record, scores)


def _options_of(claim: ClaimedJob) -> TrainingOptions:
    try:
        return options_of_job(claim.request)
    except ValidationError:
        raise InvalidInput("The worker is older than this job's options; upgrade it.") from None


def _warnings_at_upload(summary: Summary, data: TrainingData) -> list[Notice]:
    """Those of the model's features. Codes that were given their meanings are no doubt any more."""
    warnings = []
    for name, warning in summary.feature_warnings.items():
        is_settled = warning.code == "looks_like_codes" and name in data.special
        if name in data.types and not is_settled:
            warnings.append(warning)
    return warnings


def _read(
    connection: Connection, snapshot: Snapshot, options: TrainingOptions
) -> tuple[Reading, Provenance, Selection]:
    """Read the rows, and hash them as they pass."""
    digest = hashlib.sha256()

    def hashed_rows() -> Iterator[Sequence]:
        for _, row in read_rows(connection, snapshot, with_erased=True):
            digest.update(json.dumps(as_record(row), sort_keys=True).encode() + b"\n")
            yield row

    summary = snapshot.summary
    frame = as_frame(hashed_rows(), summary)
    reading = read_book(frame, summary, options)
    endings = reading.book.endings
    provenance: Provenance = {
        "dataset": snapshot.name,
        "snapshot": snapshot.sequence,
        "sha256": digest.hexdigest(),
        "rows": len(reading.book.loans),
        "good": int(endings.good.sum()),
        "bad": int((~endings.good).sum()),
        "without_outcome": summary.outcomes.get("unknown", 0),
        "cost_sources": reading.cost_sources,
    }
    with_outcome = sum(summary.outcomes.get(outcome, 0) for outcome in ENDED)
    if reading.ages or with_outcome != provenance["rows"]:
        provenance["with_outcome"] = with_outcome
    return reading, provenance, Selection.read(connection, options.model, snapshot, frame)
